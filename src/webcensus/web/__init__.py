"""The explorer: pages and a JSON API over a folder of surveys."""
