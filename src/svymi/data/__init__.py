"""A user's frames, expressions and formulas, turned into typed arrays."""
