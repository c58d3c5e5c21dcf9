"""Finding what in a raw file would give a wrong number."""
