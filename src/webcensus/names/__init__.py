"""Host lists to clean names, families and domains."""
