"""A question about a survey: which names it is about, what divides them into cells, and what is counted."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from webcensus.estimators.deep.units import DeepSurvey
from webcensus.estimators.looks import Look
from webcensus.estimators.measures import OF_SITES, UNITS, Measure
from webcensus.estimators.misjudged import Classifier
from webcensus.estimators.remembered import FileStates
from webcensus.store.database import literal

MOST_EMPTY_CELLS = 100_000  # of a question `with_empty`. A table that would have more lists none


@dataclass(frozen=True, slots=True)
class Key:
    """SQL over the columns of `hosts`.

    Keys that are known of every name make **groups**. Those that only a visit shows make **classes**.
    """

    sql: str
    on_visit: bool = False
    unknown: str = "false"
    """Whether we could not tell a name's value, so that it may belong with any other."""
    is_list: bool = False
    """A name then counts under each value. The list must not be empty. A value that it repeats counts once."""
    subclasses: tuple[str, ...] = ()
    """The columns that it is made of. Their classes are estimated and then added, so that all tables agree."""
    no_value: str | None = None
    """The row of the names that have no value."""
    only: str | None = None
    """The condition for the names that it is about, if not all. The others are in no row, and in no share's whole."""
    is_answered: bool = False
    """Whether it is a person's answer, which a deep-web site has even if the run did not visit it."""


@dataclass(frozen=True, slots=True)
class Scope:
    """The conditions of a question. The names that fail them still say what their addresses are like."""

    group: Key = field(default_factory=lambda: Key("true"))
    seen: Key | None = None
    """The part of the condition that only a visit can answer."""
    seen_parts: tuple[Key, ...] = ()
    """The conditions that it is made of."""

    @property
    def condition(self) -> str:
        return " AND ".join(f"({part.sql}) IS TRUE" for part in (self.group, self.seen) if part)

    def also(self, key: Key) -> "Scope":
        """With one more condition."""
        if key.only:
            return self.also(Key(key.only)).also(replace(key, only=None))
        old = self.seen if key.on_visit else self.group
        parts = (*self.seen_parts, key)
        if old:
            # A name that is known to fail one condition cannot be in the scope, whatever the other would say.
            possible = " AND ".join(f"(({part.sql}) IS TRUE OR {part.unknown})" for part in (old, key))
            key = Key(
                f"({old.sql}) AND ({key.sql})",
                key.on_visit,
                unknown=f"(({old.unknown} OR {key.unknown}) AND {possible})",
                subclasses=(*old.subclasses, *key.subclasses),
                is_answered=old.is_answered and key.is_answered,
            )
        return Scope(self.group, key, parts) if key.on_visit else replace(self, group=key)

    @classmethod
    def under(cls, domain: str | None) -> "Scope":
        return cls(Key(f"ends_with('.' || host, {literal(f'.{domain}')})")) if domain else cls()


@dataclass(frozen=True, slots=True, eq=False)
class Population:
    """The names of one survey that meet some conditions. Questions about one population share their queries."""

    source: str
    """SQL with the columns of `hosts`, and with every name of each address."""
    scope: Scope = field(default_factory=Scope)
    list_size: Mapping[str, int] = field(default_factory=dict)
    """For a survey of a sample of its list, the `names` and `registrations` of the whole."""
    number: Key | None = None
    """With one, each figure is the total of this number over what its measure counts. It is never negative."""
    classifier: Classifier | None = None
    """Without one, the categories of `source` are taken to be right."""
    deep: DeepSurvey | None = None
    """The measures of the deep web need it."""
    states: FileStates = ()
    """Those of the files of `source`."""
    near: Callable[[], str] | None = None
    looks: tuple[Look, ...] = ()
    """Those whose answers `source` shows, in the order in which they were laid over it."""

    @property
    def nearby(self) -> str:
        """As `source`, but it may lack names that are outside the scope and stand for no others."""
        # A total is scaled by the largest number of all.
        return self.near() if self.near and not self.number else self.source

    @property
    def rows(self) -> str:
        """SQL for the names that are known to be in it."""
        return f"(FROM {self.nearby} WHERE {self.scope.condition})"

    @property
    def terms(self) -> list[str]:
        """The SQL that all its figures rest on."""
        return [key.sql for key in (self.scope.group, self.scope.seen, self.number) if key]

    def where(self, condition: Key) -> "Population":
        return replace(self, scope=self.scope.also(condition))

    def within(self, keys: Iterable[Key]) -> "Population":
        """The names that all these keys are about."""
        conditions = sorted({key.only for key in keys if key.only})
        return self.where(Key(" AND ".join(conditions))) if conditions else self

    def summing(self, number: Key) -> "Population":
        return replace(self, number=number)


class Question(NamedTuple):
    population: Population
    by: tuple[Key, ...] = ()
    measures: tuple[Measure, ...] = (*UNITS, *OF_SITES)
    """Each has the same figures whichever others are asked, and fewer cost less. The deep web's stand apart."""
    with_empty: bool = False
    """Whether to add the classes that only a group's undrawn names may have."""
    also: tuple[tuple[str | None, ...], ...] = ()
    """The values of cells that are wanted even if nothing is in them."""
