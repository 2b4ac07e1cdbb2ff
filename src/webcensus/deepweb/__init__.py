"""The deep-web survey: a second sample of a finished run, crawled for search forms."""
