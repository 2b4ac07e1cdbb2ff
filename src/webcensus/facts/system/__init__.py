"""The operating system of a site's address."""
