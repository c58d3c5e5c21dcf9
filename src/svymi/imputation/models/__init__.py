"""Column models: each draws one variable given the others."""
