"""Bridges to statsmodels' own chain and to samplics' estimators."""
