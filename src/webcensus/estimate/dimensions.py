"""The columns of `hosts` that figures are broken down by, and how their values become the keys of rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from webcensus.estimate.cells.keys import Key
from webcensus.estimate.questions.joining import Kind
from webcensus.facts.core.declaration import Base, Declaration, Need, ValueType
from webcensus.facts.use import UseClass
from webcensus.store.database import identifier, literal
from webcensus.store.tables import NOT_TOLD

UNKNOWN, NOT_RECORDED, EMPTY_LIST = "unknown", "not recorded", "(none)"
OTHERS = "others"
ITS_OWN = "(its own)"
STANDARD_COLUMNS = ("vendor", "product", "os", "network", "country", "category", "suffix", "redirect")
_OF_THE_LIST = ("host", "domain", "suffix", "family", "heads_domain")
_OF_THE_ADDRESS = ("ip", "priority", "families", "sampled_families")
_OF_OUR_VISIT = ("outcome", "could_not_tell", "visited", "sampled", "weight")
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
    is_kept: bool = False
    """Whether it came with the list."""
    kind: Kind | None = None
    folding: tuple[str, int] | None = None
    """A source like `hosts`, and how many of its registered domains a value needs to stand apart from `OTHERS`."""

    @property
    def is_recorded(self) -> bool:
        return self.fact is None or self.fact.version is not None

    @property
    def value(self) -> str:
        """SQL for a name's value as text, or as a list of texts. It is null where there is none."""
        if not self.is_recorded:
            return literal(NOT_RECORDED)
        if self.folding:
            own, (source, least) = replace(self, folding=None).value, self.folding
            large = f"SELECT {own} FROM {source} GROUP BY 1 HAVING count(DISTINCT domain) >= {least:d}"
            return f"CASE WHEN {own} IN ({large}) THEN {own} WHEN {own} NOTNULL THEN '{OTHERS}' END"
        if self.kind and self.kind.band:
            return self.kind.band
        name = identifier(self.column)
        if self.is_list:
            return f"if({name} = [], [{literal(EMPTY_LIST)}], {name})"
        value = f"nullif({name}::VARCHAR, '')"
        if self.among is Base.REGISTRATIONS:  # or each domain that runs its own servers would have a row
            value = f"if({value} = domain, {literal(ITS_OWN)}, {value})"
        if self.fact and self.fact.none:
            applies = "true" if self.among is Base.REGISTRATIONS else "site"
            return (
                f"coalesce({value}, if({applies} AND NOT {self.not_told}, {literal(self.fact.none)}, NULL))"
            )
        return value

    @property
    def on_visit(self) -> bool:
        if self.fact is None:
            return not self.is_kept and self.column not in (*_OF_THE_LIST, *_OF_THE_ADDRESS)
        return self.fact.name == "use" or self.fact.needs not in (Need.DOMAIN, Need.DNS)

    @property
    def unknown(self) -> str:
        """SQL for whether we could not tell a name's value. `blocked` says just that, and not what a page is."""
        if self.fact is None:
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

    def finer(self, *, with_own: bool = False) -> list[str]:
        """SQL for the classes that this column's are sums of. `with_own` is for an expression that merges its own."""
        if self.fact and self.is_recorded and self.fact.name == "use":
            return [identifier(self.fact.columns[1].name)]
        return [self.value] * bool(with_own and self.on_visit and self.heading and not self.is_list)

    @property
    def key(self) -> Key:
        sql = keys_sql(self.value, is_list=True) if self.is_list else f"coalesce({self.value}, '{UNKNOWN}')"
        return Key(sql, self.on_visit, self.unknown, self.is_list, tuple(self.finer()))

    @property
    def among(self) -> Base:
        return self.fact.among if self.fact else Base.SITES

    @property
    def not_told(self) -> str:
        return f"list_contains({NOT_TOLD}, {literal(self.fact.name)})" if self.fact else "false"

    @property
    def hidden(self) -> str:
        """SQL for whether a name is a site whose value we could not tell, so that it may belong in any row."""
        return f"(site AND {self.not_told})" if self.fact else "false"


def dimensions(facts: Sequence[Declaration], also: Sequence[str] = ()) -> list[Dimension]:
    """The standard columns, those of the recorded facts that have a heading, and then the columns `also`."""
    of_facts = {
        it.name: Dimension(it.name, fact, it.type is ValueType.TEXTS and fact.version is not None, it.heading)
        for fact in facts
        for it in fact.columns
    }
    headed = (it.column for it in of_facts.values() if it.heading and it.is_recorded)
    return [
        of_facts.get(column, Dimension(column))
        for column in dict.fromkeys([*STANDARD_COLUMNS, *headed, *also])
    ]


def bases(columns: Iterable[Dimension]) -> dict[str, str]:
    """For the tables that do not count sites, what they count."""
    return {it.column: it.among.value for it in columns if it.among is not Base.SITES and it.heading}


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
                names = dict(
                    zip((it.name for it in new.fact.columns), (it.name for it in old.columns), strict=True)
                )
                yield replace(new, column=names[new.column], fact=old), new


def keys_sql(value: str, *, is_list: bool) -> str:
    """The list of the rows that a value counts in."""
    return f"coalesce({value}, ['{UNKNOWN}'])" if is_list else f"[coalesce({value}, '{UNKNOWN}')]"


def stacked_sql(values: Sequence[tuple[str, bool]]) -> str:
    """The columns `breakdown` and `key`, which repeat a row for each value. Each comes with whether it is a list."""
    single = {
        place: f"coalesce({it}, '{UNKNOWN}')" for place, (it, is_list) in enumerate(values) if not is_list
    }
    lists = {place: keys_sql(it, is_list=True) for place, (it, is_list) in enumerate(values) if is_list}
    places = [
        str(list(single)),
        *(f"list_transform({keys}, lambda it: {place})" for place, keys in lists.items()),
    ]
    keys = [f"[{', '.join(single.values())}]", *lists.values()]
    return f"unnest({' || '.join(places)}) AS breakdown, unnest({' || '.join(keys)}) AS key"
