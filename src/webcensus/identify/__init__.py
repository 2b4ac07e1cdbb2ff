"""What a server runs, from what it showed. No network."""
