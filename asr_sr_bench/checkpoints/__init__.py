"""What training leaves, and how each release's is read."""
