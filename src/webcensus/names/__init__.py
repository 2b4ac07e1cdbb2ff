"""Reads host lists, cleans their names, and finds each name's domain."""
