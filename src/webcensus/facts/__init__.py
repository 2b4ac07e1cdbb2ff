"""What we say about a site: one module or folder for each fact, with its rules beside it."""
