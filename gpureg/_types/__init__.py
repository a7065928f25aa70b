"""Windows, regressors and results."""
