"""The columns of `hosts` that figures are broken down by, and how their values become the keys of rows."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

from webcensus.estimators.cells.questions import Key
from webcensus.estimators.kept import KeptType
from webcensus.facts.category.categories import NOT_FOLLOWED, Category
from webcensus.facts.core.declaration import Base, Declaration, Need, ValueType
from webcensus.facts.domain import OF_RECORDS
from webcensus.facts.use import UseClass
from webcensus.store.database import identifier, literal
from webcensus.store.derived import rests_on
from webcensus.store.tables import NOT_TOLD

UNKNOWN, NOT_RECORDED, EMPTY_LIST = "unknown", "not recorded", "(none)"
ANSWERED = "answered"  # the version of the fact that a question of the user's own makes
OTHERS = "others"
ITS_OWN = "(its own)"
STANDARD_COLUMNS = ("vendor", "product", "os", "network", "country", "category", "suffix", "redirect")
_OF_THE_LIST = ("host", "domain", "suffix", "family", "heads_domain")
_OF_THE_ADDRESS = ("ip", "priority", "families", "sampled_families")
_OF_OUR_VISIT = ("outcome", "could_not_tell", "visited", "sampled", "weight", "rendered")
_OF_THE_PAGE = ("title", "structure", "content", "structure_families", "content_families")
_NO_ANSWER = "(could_not_tell AND NOT site)"
_UNTOLD = {
    Need.DOMAIN: "false",
    Need.DNS: f"({_NO_ANSWER} AND ip IS NULL)",
    Need.HEADERS: _NO_ANSWER,
    Need.TLS: _NO_ANSWER,
    Need.PAGE: "could_not_tell",
}


@dataclass(frozen=True, slots=True)
class Dimension:
    column: str
    fact: Declaration | None = None
    is_list: bool = False
    """A site then counts in the row of each of its values."""
    heading: str | None = None
    rests_on: Declaration | None = None
    """The fact from which its own is derived."""
    is_kept: bool = False
    """Whether it came with the list."""
    kept_type: KeptType | None = None
    safe: Callable[[], Collection[str]] | None = None
    """For a table that is published, it gives the values that stand apart from `OTHERS`. That reads every row."""
    only: str | None = None
    """As a `Key` has it."""

    @property
    def is_of_records(self) -> bool:
        """Whether it is one of our columns of DNS and mail."""
        fact = self.rests_on or self.fact
        return fact is not None and fact.needs is Need.DOMAIN and fact.name in OF_RECORDS

    @property
    def is_recorded(self) -> bool:
        return self.fact is None or self.fact.version is not None

    @property
    def is_answered(self) -> bool:
        return self.fact is not None and self.fact.version == ANSWERED

    @property
    def field(self) -> str | None:
        """What its fact calls it. The column has another name where a kept column has taken that one."""
        fields = {column.name: column.field for column in self.fact.columns} if self.fact else {}
        return fields.get(self.column)

    @property
    def text(self) -> str:
        """SQL for what a name has in the column, as text or as a list of texts."""
        name = identifier(self.column)
        if self.is_list:
            return name
        return self.kept_type.row if self.kept_type else f"nullif({name}::VARCHAR, '')"

    @property
    def cell(self) -> str:
        """As `text`, with our words in the place of a value that is not shown."""
        text = cell = self.text
        if self.safe:
            cell = merged_sql(text, self.safe(), is_list=self.is_list)
        if self.among is Base.REGISTRATIONS and not self.is_list:
            # Or each domain that runs its own servers would have a row.
            return f"if({text} = domain, {literal(ITS_OWN)}, {cell})"
        return cell

    @property
    def value(self) -> str:
        """SQL for a name's row in a table, or the list of its rows. It is null where it has no value."""
        if not self.is_recorded:
            return literal(NOT_RECORDED)
        value = self.cell
        if self.is_list:
            return f"if(len({identifier(self.column)}) = 0, [{literal(EMPTY_LIST)}], {value})"
        if self.field == "redirect":  # a person's label can make a page a redirect, or make it none
            value = f"if(category = '{Category.REDIRECT}', coalesce({value}, '{NOT_FOLLOWED}'), NULL)"
        if self.fact and self.fact.none:
            applies = "true" if self.among is Base.REGISTRATIONS else "site"
            return (
                f"coalesce({value}, if({applies} AND NOT {self.not_told}, {literal(self.fact.none)}, NULL))"
            )
        return value

    @property
    def unmerged(self) -> "Dimension":
        return replace(self, safe=None)

    @property
    def on_visit(self) -> bool:
        if self.fact is None:
            return not self.is_kept and self.column not in (*_OF_THE_LIST, *_OF_THE_ADDRESS)
        return self.fact.name == "use" or self.fact.needs not in (Need.DOMAIN, Need.DNS)

    @property
    def unknown(self) -> str:
        """SQL for whether we could not tell a name's value. `blocked` says just that, and not what a page is."""
        if self.fact is None:
            if self.kept_type:
                return self.kept_type.unread
            if self.column in _OF_THE_ADDRESS:
                return _UNTOLD[Need.DNS]
            is_own = not self.on_visit or self.column in _OF_OUR_VISIT
            return "false" if is_own else _UNTOLD[Need.PAGE if self.column in _OF_THE_PAGE else Need.HEADERS]
        if not self.is_recorded:
            return "false"
        if self.fact.name == "use":
            use = identifier(self.fact.columns[0].name)
            return f"(coalesce({use} = '{UseClass.INCONCLUSIVE}', true))"
        return f"({self.not_told} OR {_UNTOLD[self.fact.needs]})"

    def subclasses(self, *, with_own: bool = False) -> tuple[str, ...]:
        """SQL for the classes that this column's are sums of. `with_own` is for an expression that merges its own."""
        if self.fact and self.is_recorded and self.fact.name == "use":
            return (identifier(self.fact.columns[1].name),)
        if with_own and self.on_visit and self.heading and not self.is_list:
            return (self.value,)
        return ()

    @property
    def key(self) -> Key:
        sql = f"coalesce({self.value}, {[UNKNOWN] if self.is_list else literal(UNKNOWN)})"
        return Key(
            sql,
            self.on_visit,
            self.unknown,
            self.is_list,
            self.subclasses(),
            UNKNOWN,
            self.only,
            self.is_answered,
        )

    def having(self, value: str) -> Key:
        """The condition for the names in one of its rows."""
        sql = self.key.sql
        test = f"list_contains({sql}, {literal(value)})" if self.is_list else f"{sql} = {literal(value)}"
        return Key(
            test,
            self.on_visit,
            self.unknown,
            subclasses=self.subclasses(with_own=True),
            only=self.only,
            is_answered=self.is_answered,
        )

    @property
    def among(self) -> Base:
        return self.fact.among if self.fact else Base.SITES

    @property
    def base(self) -> Base:
        """What its table counts. A column with no table of its own, such as `use`, is counted in sites."""
        return self.among if self.heading else Base.SITES

    @property
    def not_told(self) -> str:
        if self.fact is None:
            return "false"
        listed = f"list_contains({NOT_TOLD}, {literal((self.rests_on or self.fact).name)})"
        if self.rests_on and self.among is Base.REGISTRATIONS:
            # An operator whose country we do not know may be at home or abroad.
            operator = identifier(self.rests_on.columns[-1].name)
            return f"({listed} OR ({operator} NOTNULL AND {identifier(self.column)} ISNULL))"
        return listed

    @property
    def hidden(self) -> str:
        """SQL for whether a name is a site whose value we could not tell, so that it may belong in any row."""
        return f"(site AND {self.not_told})" if self.fact else "false"


def merged_sql(text: str, safe: Collection[str], *, is_list: bool) -> str:
    """The SQL `text`, with `OTHERS` in the place of each value that is not `safe`."""
    # As JSON, any character can stand in a query, and thousands of values are parsed as one.
    shown = f"{literal(json.dumps(sorted(safe)))}::JSON::TEXT[]"
    if is_list:
        items = f"list_transform({text}, lambda own: if(list_contains({shown}, own), own, '{OTHERS}'))"
        return f"list_sort(list_distinct({items}))"
    return f"CASE WHEN {text} IN (SELECT unnest({shown})) THEN {text} WHEN {text} NOTNULL THEN '{OTHERS}' END"


def dimensions(facts: Sequence[Declaration], also: Sequence[str] = ()) -> list[Dimension]:
    """The standard columns, those of the recorded facts that have a heading, and then the columns `also`."""
    of_facts = {NOT_TOLD: Dimension(NOT_TOLD, is_list=True)}
    for fact in facts:
        for column in fact.columns:
            is_list = column.type is ValueType.TEXTS and fact.version is not None
            of_facts[column.name] = Dimension(
                column.name, fact, is_list, column.heading, rests_on(fact, facts)
            )
    headed = (name for name, dimension in of_facts.items() if dimension.heading and dimension.is_recorded)
    return [
        of_facts.get(name, Dimension(name)) for name in dict.fromkeys([*STANDARD_COLUMNS, *headed, *also])
    ]


class TableNotes(TypedDict):
    """What a reader must know of the tables in `by`, of a summary or a comparison."""

    headings: dict[str, str]
    """Of those that show a fact."""
    among: dict[str, str]
    """What a table counts, where that is `content_sites` or `registrations` and not `sites`."""
    overlapping: list[str]
    """Those in which a site may count in several rows."""


def notes_on(tables: Collection[Dimension]) -> TableNotes:
    return TableNotes(
        headings={table.column: table.heading for table in tables if table.heading},
        among={table.column: table.base.value for table in tables if table.base is not Base.SITES},
        overlapping=[table.column for table in tables if table.is_list],
    )


def matched(
    old_facts: Sequence[Declaration], wanted: Sequence[Dimension]
) -> Iterator[tuple[Dimension, Dimension]]:
    """Each of `wanted` that an older survey read in the same way, after its counterpart in that survey."""
    for new in wanted:
        if new.fact is None:
            yield new, new
        for old in old_facts:
            if new.fact and old.name == new.fact.name and old.is_like(new.fact):
                # A kept column may have taken the fact's name in either survey.
                old_names = {column.field: column.name for column in old.columns}
                yield (
                    replace(
                        new, column=old_names[str(new.field)], fact=old, rests_on=rests_on(old, old_facts)
                    ),
                    new,
                )
