"""Measurements of webcensus. They are no part of the installed package."""
