"""Speaker models and speech recognisers, in plain PyTorch."""
