"""Resolving, visiting and reading archives: what came back for each name."""
