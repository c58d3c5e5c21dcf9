"""Chained equations with nested random intercepts."""
