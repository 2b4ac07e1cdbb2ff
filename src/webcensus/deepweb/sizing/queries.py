"""The URLs that a GET form sends a browser to."""

import re
from collections.abc import Iterator
from urllib.parse import urlencode

from webcensus.deepweb.sizing.results import words_of
from webcensus.page.forms.form import TYPED, Field, Form
from webcensus.page.urls import encode, output_encoding

_KEYWORD_NAME = re.compile(r"^(?:q|s|k|kw|text)$|query|search|key|term|word|title|name", re.IGNORECASE)
_RANGE_NAME = re.compile(r"(?:from|to|min|max)\W*$|^(?:min|max)|date|year|price|zip", re.IGNORECASE)
_ANY = re.compile(
    r"\W*(?:any|all|все|всё|люб\w+|не важно|alle|beliebig|tou[st]e?s?|tod[oa]s|tutt[ie])\b", re.I
)
# These arrange the matches or say where to look for the word, and leave no record out.
_ARRANGES = re.compile(r"sort|order|limit|page|rows|view|lang|field|operator|mode", re.IGNORECASE)


class Queries:
    """A form filled in as widely as it allows. It is `narrowed` where some field has no choice for "any"."""

    def __init__(self, form: Form, action: str) -> None:
        self.narrowed = False
        self._action, self._charset = action.partition("?")[0], output_encoding(form.charset)
        self._fields = [field for field in form.fields if field.name]
        typed = [f for f in self._fields if f.type in TYPED and not _RANGE_NAME.search(f.name)]
        self.keyword = next(
            (f.name for f in (*(f for f in typed if _KEYWORD_NAME.search(f.name)), *typed)), None
        )
        button = next((field for field in self._fields if field.type == "submit"), None)
        self._values = [
            (field.name, value)
            for field in self._fields
            if (value := field.value if field is button else self._widest(field)) is not None
        ]

    def url(self, name: str | None = None, value: str = "") -> str:
        pairs = [(each, value if each == name else default) for each, default in self._values]
        encoded = [(encode(each, self._charset), encode(text, self._charset)) for each, text in pairs]
        return f"{self._action}?{urlencode(encoded)}"

    def by_option(self) -> Iterator[str]:
        """A query for each choice of each list."""
        for field in self._fields:
            if not _ARRANGES.search(field.name):
                yield from (self.url(field.name, value) for value, _ in field.options)

    def words(self) -> list[str]:
        """Words from the form's drop-down lists, which are likely to be in its records too."""
        return words_of(" ".join(text for field in self._fields for _, text in field.options[1:6]))

    def _widest(self, field: Field) -> str | None:
        """The value of a field that leaves out the fewest records, or None if the field is not to be sent."""
        if field.type == "hidden":
            return self._charset if field.name.lower() == "_charset_" else field.value
        if not field.is_entered:
            return None
        if field.type not in ("select", "radio", "checkbox"):
            return ""
        group = [each for each in self._fields if each.name == field.name]
        choices = field.options or [(each.value, each.label) for each in group]
        anything = next(
            (value for value, text in choices if value in ("", "*", "all") or _ANY.match(text)), None
        )
        if anything is not None and field.type != "checkbox":
            return anything if field.type == "select" or field.value == anything else None
        if field.type != "select" and not field.checked:
            return None
        everything = field.type == "checkbox" and len(group) > 1 and all(each.checked for each in group)
        self.narrowed |= not (everything or _ARRANGES.search(field.name))
        return field.value
