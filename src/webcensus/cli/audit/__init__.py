"""The `audit` command: a CSV out to a person, and their labels back in."""
