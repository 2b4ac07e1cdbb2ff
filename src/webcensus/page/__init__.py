"""Bytes to facts about a page. No I/O."""
