"""The software that a site runs, from its headers."""
