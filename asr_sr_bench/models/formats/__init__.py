"""Reading other programs' models from their files."""
