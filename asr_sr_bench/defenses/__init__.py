"""Transformations that act on the waveform or on a feature stage."""
