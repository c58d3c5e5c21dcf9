"""Combining imputations: pure functions on arrays."""
