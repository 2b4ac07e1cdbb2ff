"""Asking a person for labels, and keeping them. The estimators that use them are in `estimators`."""
