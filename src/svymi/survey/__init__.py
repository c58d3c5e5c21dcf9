"""The imputed survey, and the steps from a request to its result."""
