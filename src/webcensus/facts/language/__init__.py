"""The language that a site is written in."""
