"""What kind of front page a name has."""

from enum import StrEnum


class Category(StrEnum):
    CONTENT = "content"
    PARKED = "parked"
    DEFAULT = "default"
    CONSTRUCTION = "construction"
    SUSPENDED = "suspended"
    LISTING = "listing"
    BLANK = "blank"
    REDIRECT = "redirect"
    ERROR = "error"
    BLOCKED = "blocked"


def category_of_status(status: int) -> Category:
    """The category that the status line alone shows."""
    if 200 <= status < 300:
        return Category.CONTENT
    return Category.REDIRECT if 300 <= status < 400 else Category.ERROR
