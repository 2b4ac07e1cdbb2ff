"""Figures as tables and sentences for people."""
