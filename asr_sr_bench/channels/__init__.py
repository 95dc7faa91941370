"""What the world does to sound between a speaker and a system."""
