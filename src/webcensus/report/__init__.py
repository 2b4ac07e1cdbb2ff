"""Figures from a survey's tables."""
