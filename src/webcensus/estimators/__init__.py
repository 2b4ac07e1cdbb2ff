"""Sample designs, estimators and comparisons. It gives figures, and knows nothing of how they are shown."""
