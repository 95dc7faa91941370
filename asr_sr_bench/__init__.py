"""Robustness benchmarks for speaker recognition and speech recognition."""
