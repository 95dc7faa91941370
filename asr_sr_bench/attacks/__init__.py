"""Searches for audio that meets a goal."""
