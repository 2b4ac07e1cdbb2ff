"""What kind of front page a site has."""
