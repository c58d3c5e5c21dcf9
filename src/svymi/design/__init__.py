"""Sample designs: each turns an estimator into a covariance and degrees of freedom."""
