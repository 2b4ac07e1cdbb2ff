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
