"""Corpora: their layouts, their checks, and which utterance plays which role."""
