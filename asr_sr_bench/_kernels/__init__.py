"""Fused and compiled code, each beside the plain formula that tests hold it to. numba is imported on first use."""
