"""The one estimator: the figures of any group of names. docs/method/estimates.md has its formulas."""
