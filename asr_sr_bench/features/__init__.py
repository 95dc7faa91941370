"""Differentiable front ends."""
