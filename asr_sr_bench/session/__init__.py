"""What surrounds the work of either command: its folder, devices, corpus and models."""
