"""What kind of front page a name has."""

from enum import StrEnum

NOT_FOLLOWED = "not_followed"  # in tables, the destination of a page that only a person saw to be a redirect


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
