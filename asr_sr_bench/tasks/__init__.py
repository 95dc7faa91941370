"""What a system is asked to decide, and what an attacker wants it to decide."""
