"""Default options, one file a component, and presets."""
