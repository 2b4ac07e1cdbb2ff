"""What a survey records about each of its facts, so that a reader needs none of their code."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

from webcensus.rulefiles import digest_of

MIXED = "+"  # it joins the versions of a fact whose values were not all read with one


class Need(StrEnum):
    """What a fact looks at. From `dns` on, each includes those before it."""

    DOMAIN = "domain"
    DNS = "dns"
    HEADERS = "headers"
    TLS = "tls"
    PAGE = "page"

    @property
    def in_visit(self) -> bool:
        """Whether the worker that has the page reads such a fact. The others are read from the tables."""
        return self in (Need.TLS, Need.PAGE)


class Base(StrEnum):
    """What a fact's tables count, and give shares of."""

    SITES = "sites"
    CONTENT_SITES = "content_sites"
    REGISTRATIONS = "registrations"


class ValueType(StrEnum):
    """The values are DuckDB's names of the types."""

    FLAG = "BOOLEAN"
    WHOLE = "BIGINT"
    NUMBER = "DOUBLE"
    TEXT = "VARCHAR"
    TEXTS = "VARCHAR[]"


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    """In the table `hosts`."""
    field: str
    """The fact's own name for it, which differs where a column of the list has taken that."""
    type: ValueType
    heading: str | None = None
    """A column with a heading gets a table in the summary, the comparison and the report."""


@dataclass(frozen=True)
class Declaration:
    name: str
    needs: Need
    columns: tuple[Column, ...]
    version: str | None = None
    """It changes with the fact's code and rules. None means that the survey has not recorded the fact."""
    failures: int = 0
    """The names for which its function raised."""
    among: Base = Base.SITES
    none: str | None = None
    """The row of its tables for a value of None. Without one, such a value stands under `unknown`."""

    @cached_property
    def key(self) -> str:
        """What its values are stored under. Those of one key have the same types."""
        return f"{self.name}@{digest_of([(column.field, column.type.value) for column in self.columns])}"

    @property
    def versioned_key(self) -> str:
        return f"{self.key}@{self.version}"

    @property
    def versions(self) -> list[str]:
        return (self.version or "").split(MIXED)

    def is_like(self, other: "Declaration") -> bool:
        """Whether a change between the two can only be a change in the web."""
        return self.version == other.version and MIXED not in (self.version or MIXED)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        columns = (Column(**column | {"type": ValueType(column["type"])}) for column in stored["columns"])
        return cls(
            name=stored["name"],
            needs=Need(stored["needs"]),
            columns=tuple(columns),
            version=stored["version"],
            failures=stored["failures"],
            among=Base(stored.get("among", Base.SITES)),
            none=stored.get("none"),
        )
