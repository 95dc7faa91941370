"""Measures of success and of distortion."""
