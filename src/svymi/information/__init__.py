"""What missingness costs, after He, Kim and Graham."""
