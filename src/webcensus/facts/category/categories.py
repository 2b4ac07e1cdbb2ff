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


# How often the categories are wrong, as measured on real pages. docs/method/accuracy.md has the method.

# Of the kinds of placeholder that neither the rules nor the model had seen, the share that was taken for content.
MISSED_TEMPLATES = 0.1
