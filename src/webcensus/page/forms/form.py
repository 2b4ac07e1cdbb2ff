"""A form as a survey keeps it."""

import json
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Literal, Self

from webcensus.page.words import Lexicon

BUTTONS = frozenset({"submit", "image", "button", "reset"})
TYPED = frozenset({"text", "search"})

Method = Literal["get", "post"]

concepts_of = Lexicon(Path(__file__).with_name("lexicon.tsv")).concepts_of


class FormKind(StrEnum):
    DATABASE = "database"
    SITE_SEARCH = "site_search"
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class Field:
    """An enabled control. Each radio button and each checkbox is one field."""

    name: str
    """Empty if it has none: a browser then does not submit it."""
    type: str
    """An input's or a button's type, `select` or `textarea`."""
    value: str = ""
    """Its default; for a select, the value of the option shown at first."""
    label: str = ""
    options: tuple[tuple[str, str], ...] = ()
    """A select's (value, text) pairs."""
    checked: bool = False
    """Whether a checkbox or radio button is checked, or a select has an option selected, by default."""

    @property
    def is_entered(self) -> bool:
        """Whether a person types or picks it."""
        return self.type != "hidden" and self.type not in BUTTONS


@dataclass(frozen=True, slots=True)
class Form:
    action: str | None
    """The absolute URL it is sent to; None where only a script knows."""
    method: Method
    fields: tuple[Field, ...]
    kind: FormKind
    score: float
    """The probability of `database`."""
    identity: str
    """Equal for the same form on many pages of a site."""
    database: str
    """Equal for forms that query the same thing."""
    charset: str = "utf-8"
    """The encoding in which a browser sends the values: that of `accept-charset`, or else the page's."""

    def to_json(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Self:
        record = json.loads(text)
        fields = tuple(
            Field(**field | {"options": tuple(map(tuple, field["options"]))}) for field in record["fields"]
        )
        return cls(**record | {"fields": fields, "kind": FormKind(record["kind"])})
