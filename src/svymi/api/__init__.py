"""The calls that start from a frame with missing values."""
