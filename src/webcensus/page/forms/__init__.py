"""A page's forms, and whether each searches a database."""
