"""What a registered domain is used for, in the classes that registries report."""

from enum import StrEnum

from webcensus.facts.core.declaration import Base, Column, Declaration, Need, ValueType
from webcensus.facts.core.fact import Fact


class UseClass(StrEnum):
    HIGH = "High content"
    LOW = "Low content"
    ERROR = "Errors"
    REDIRECT = "Redirects"
    MAIL = "Mail only"
    INCONCLUSIVE = "Could not tell"


ROWS = {
    "content": (UseClass.HIGH, "Content of its own"),
    "parked": (UseClass.LOW, "Parked or for sale"),
    "default": (UseClass.LOW, "Default page"),
    "construction": (UseClass.LOW, "Under construction"),
    "suspended": (UseClass.LOW, "Suspended"),
    "listing": (UseClass.LOW, "Directory listing"),
    "blank": (UseClass.LOW, "Blank page"),
    "no_address": (UseClass.ERROR, "No address"),
    "no_server": (UseClass.ERROR, "No web server"),
    "error": (UseClass.ERROR, "Error page"),
    "redirect": (UseClass.REDIRECT, "Redirect to another site"),
    "mail_only": (UseClass.MAIL, "Mail, and no site"),
    "blocked": (UseClass.INCONCLUSIVE, "Blocked"),
    "inconclusive": (UseClass.INCONCLUSIVE, "Other reasons"),
}
_IN_PLAIN_WORDS: dict[str, str] = {
    UseClass.HIGH: "Content of its own",
    UseClass.LOW: "Placeholder",
    UseClass.ERROR: "Error or no site",
    UseClass.REDIRECT: "Redirect",
}
_COLUMNS = tuple(Column(name, name, ValueType.TEXT) for name in ("use", "use_detail", "use_template"))

# It rests on the other facts of several names, so `with_uses` in `store/hosts.py` works it out in SQL.
use = Fact(
    Declaration("use", Need.DOMAIN, _COLUMNS, "2", among=Base.REGISTRATIONS),
    None,
    titles={"use": "Use"},
    labels={"use": _IN_PLAIN_WORDS, "use_detail": {key: label for key, (_, label) in ROWS.items()}},
)
