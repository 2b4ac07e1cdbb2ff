"""The survey folder: tables, manifest and commits."""
