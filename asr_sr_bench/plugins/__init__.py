"""Finding, building and fingerprinting parts by name, users' own included."""
