"""Sample designs, estimators and intervals."""
