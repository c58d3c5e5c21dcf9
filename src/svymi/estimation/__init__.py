"""Estimators: each turns arrays and weights into estimates and influence values."""
