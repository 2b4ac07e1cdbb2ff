"""The network and country of a site's address."""
