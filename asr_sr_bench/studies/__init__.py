"""Grids, audits, generated tests and ASDF. Each plans jobs for the one runner."""
