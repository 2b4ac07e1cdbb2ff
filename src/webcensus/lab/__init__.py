"""A simulated web on loopback that knows its own truth."""
