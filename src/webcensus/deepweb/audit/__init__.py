"""A person's labels for the crawled sites."""
