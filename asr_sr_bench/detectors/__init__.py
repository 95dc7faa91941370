"""Detectors: they score a clip, and may refuse it."""
