"""Figures as plain text."""
