"""What a fact is, what it may look at, and the registry of all facts."""
