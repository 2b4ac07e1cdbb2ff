"""Counting the records behind a search form."""
