"""Crawling the drawn sites for their forms."""
