"""One site, looked up now."""
