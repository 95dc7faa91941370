"""What one step of each kind of study does."""
