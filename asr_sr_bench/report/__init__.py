"""The views: the terminal, the report, the card, the gate's files, a notebook and W&B. They compute nothing."""
