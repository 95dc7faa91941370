"""What a grid is made of: its subjects and their utterances, the values along its axes, and its cells."""
