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


# Of the kinds of placeholder that neither the rules nor the model had seen, the share that was taken for content.
# It was measured on real pages: docs/method/accuracy.md has the method.
MISSED_TEMPLATES = 0.1
