"""From YAML, the command line and keywords to typed specs."""
