"""Running tasks in rounds, on processes or on a cluster."""
