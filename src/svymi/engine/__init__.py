"""Running an estimator in every domain of every imputation."""
