"""Clips to listen to, each of which shows the failure that it is chosen for."""
