"""Estimators, one to a file: each turns arrays and weights into estimates and influence values."""
