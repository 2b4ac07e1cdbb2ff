"""Figures for people: sections turn them into blocks, which a terminal or a page shows."""
