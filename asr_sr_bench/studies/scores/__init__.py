"""What a score file holds: its rows, and the systems whose scores they are."""
