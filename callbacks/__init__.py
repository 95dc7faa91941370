"""Callbacks that install attacks and defenses and stream results."""
