"""How often the classifier puts a site in the wrong category, and a survey's rows as they would be if it had not.

Each page is in a stratum by how it was judged. An audit measures each stratum's rates from the classifier's category
to the true one. Until then, they follow from the rates that were measured on real pages.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from webcensus.estimators.looks import is_named
from webcensus.estimators.remembered import FileStates, remembered
from webcensus.facts.category import errors
from webcensus.facts.category.categories import Category
from webcensus.facts.core.declaration import Declaration
from webcensus.store.database import literal, literals
from webcensus.store.hosts import (
    CategoryLabel,
    Labelled,
    column_of,
    judged_as,
    own_page_sql,
    replaced,
    template_labels,
    without_structure,
)
from webcensus.store.strata import Judged, Spread, Stratum, with_stratum
from webcensus.store.tables import NOT_TOLD, STRATUM

PART, TRUTH, BEHIND_WALL = "_part", "_truth", "_behind_wall"
_NOISE = 1e-12
FEWEST_IN_STRATUM = 5
_LABELLED, _SKIPPED = "labelled", "skipped"


class Rates(NamedTuple):
    """For the sites of some strata, which the classifier gave one category."""

    strata: tuple[str, ...]
    given: Category
    chances: Mapping[Category, float]
    """That a site is of each other category. It has none but these."""
    cases: float
    """How many equally weighted labels would tell the chances as well. It is 0 where nothing does."""


class LabelledSite(NamedTuple):
    """A site of an audit's sample."""

    host: str
    domain: str
    page: str
    stratum: str
    label: Category
    unlabelled: float
    """How many other sites it stands for."""


@dataclass(frozen=True, slots=True)
class SecondLook:
    """A survey's audit of categories, which can be applied to another month too."""

    date: str
    answers: tuple[CategoryLabel, ...] = ()
    sample: tuple[LabelledSite, ...] | None = None
    """None until it is complete. The labels of templates count at once."""
    rules: str | None = None
    """The version of the classifier whose errors the sample shows."""
    is_rendered: bool = False
    """Whether the survey's `render` applies too."""

    @property
    def for_other_surveys(self) -> "SecondLook":
        """A rendering is of one survey's own pages. Where several are set side by side, it applies to none."""
        return replace(self, is_rendered=False)

    @property
    def is_audited(self) -> bool:
        return self.sample is not None

    @property
    def labels(self) -> dict[str, Category]:
        return template_labels(self.answers)


class Possibility(NamedTuple):
    """One category that the sites of some strata may be of."""

    rates: int
    """The place of their rates."""
    cases: float
    kinds: int
    """How many categories they may be of."""
    chance: float
    is_given: bool


class Alternatives(NamedTuple):
    source: str
    """It has the place of each row's `_possibility`. The first is that of the witnesses, which have two rows each.

    `_stands_for` times a row's weight is to be added. `_template` is 0 for a page that no other family shows.
    """
    rows: int
    """About how many that has."""
    possibilities: list[Possibility]


def measured_rates(sample: Sequence[LabelledSite], strata: Mapping[str, float]) -> Iterator[Rates]:
    """`strata` has their unlabelled sites. Those of one category that have too few labels share their rates."""
    telling = [site for site in sample if site.unlabelled]
    labels = Counter(site.stratum for site in telling)
    merged = defaultdict(list)
    for stratum in sorted({*strata, *labels}):
        given = Stratum.parse(stratum).category
        merged[given, stratum if labels[stratum] >= FEWEST_IN_STRATUM else None].append(stratum)
    for (given, _), members in merged.items():
        sites = [site for site in telling if site.stratum in members]
        weight = sum(site.unlabelled for site in sites)
        chances = {category: 0.0 for category in Category if category is not given}
        for site in sites:
            if site.label is not given:
                chances[site.label] += site.unlabelled / weight
        cases = weight**2 / sum(site.unlabelled**2 for site in sites) if sites else 0.0
        if (
            telling and len(sites) < FEWEST_IN_STRATUM
        ):  # one more error there would weigh as a usual label does
            usual = fmean(site.unlabelled for site in telling)
            cases = max(cases, sum(strata.get(stratum, 0) for stratum in members) / usual)
        yield Rates(tuple(members), given, chances, cases)


def _is_caught(stratum: Stratum) -> bool:
    """Whether its placeholders have rare templates, as those that are missed do."""
    return stratum.judged in (Judged.RULE, Judged.MODEL) and stratum.spread is not Spread.COMMON


def expected_rates(sites: Mapping[str, float], shipped: Sequence[errors.ErrorRate]) -> Iterator[Rates]:
    """From the number of `sites` in each stratum, and the errors that were counted on real pages."""
    weights = {Stratum.parse(stratum): weight for stratum, weight in sites.items()}
    doubtful = [stratum for stratum in weights if stratum.judged in (Judged.SHORT, Judged.SHELL)]
    caught = [stratum for stratum in weights if _is_caught(stratum)]
    # What is missed is mostly what the survey has caught, and what was missed on real pages.
    kinds = Counter[Category]()
    for stratum in caught:
        kinds[stratum.category] += round(weights[stratum])
    for category in Category:
        kinds[category] += round(errors.pooled(errors.MISSED_AS + category, shipped).errors)
    shares = {category: count / kinds.total() for category, count in (+kinds).items()}

    def rates(strata: Sequence[Stratum], chances: Mapping[Category, float], counted: float) -> Rates:
        """The chances are known as well as the number of errors that was `counted` for them."""
        total = sum(chances.values())
        kept = {category: chance / max(1, total) for category, chance in chances.items()}
        return Rates(tuple(map(str, strata)), strata[0].category, kept, counted / min(1, total))

    missed, lost, confused = (
        errors.pooled(rate, shipped) for rate in (errors.MISSED, errors.LOST, errors.CONFUSED)
    )
    rare_sites = sum(weights[stratum] for stratum in caught)
    if rare := [stratum for stratum in doubtful if stratum.spread is not Spread.COMMON]:
        chance = (rare_sites + 1) * missed.odds / sum(weights[stratum] for stratum in rare)
        counted = 1 / (1 / missed.counted + 1 / (rare_sites + 1))
        yield rates(rare, {category: chance * share for category, share in shares.items()}, counted)
    if common := [stratum for stratum in doubtful if stratum.spread is Spread.COMMON]:
        yield rates(
            common, {category: missed.chance * share for category, share in shares.items()}, missed.counted
        )
    content = sum(weight for stratum, weight in weights.items() if stratum.category is Category.CONTENT)
    for given in dict.fromkeys(stratum.category for stratum in caught):
        chances = {
            category: confused.chance * share for category, share in shares.items() if category is not given
        }
        chances[Category.CONTENT] = (content + 1) * lost.odds / rare_sites
        yield rates([stratum for stratum in caught if stratum.category is given], chances, lost.counted)


@dataclass(frozen=True, eq=False)
class Classifier:
    """What is known of its errors in one survey.

    A method that takes a `source` with the columns of that survey's `hosts` gives one with the same and some more.
    """

    db: DuckDBPyConnection
    hosts: str
    facts: Sequence[Declaration]
    look: SecondLook
    old_strata: Callable[[], str] | None = None
    """For a survey that has not recorded them, it gives a source of `host` and STRATUM."""
    shipped: Sequence[errors.ErrorRate] = errors.error_rates()
    states: FileStates = ()

    def decides(self, sql: str) -> bool:
        """Whether an expression may have another value where a page has another category."""
        return any(is_named(column, sql) for column in self._following)

    @cached_property
    def _following(self) -> list[str]:
        return [column for column in self._judged_as("", "") if column != NOT_TOLD]

    @cached_property
    def _has_walls(self) -> bool:
        return any(site.label is Category.BLOCKED for site in self.look.sample or ())

    def _judged_as(self, own: str, deciding: str) -> dict[str, str]:
        """Active sites rest on the categories only once an audit's sample has shown a wall that was missed."""
        changes = judged_as(self.facts, own, deciding)
        return changes | without_structure(f"{own} = '{Category.BLOCKED}'") if self._has_walls else changes

    def corrected(self, source: str) -> str:
        """After an audit, a site has a row for each category that it may be of, with the chance of that as PART.

        BEHIND_WALL says that a row had a structure of its own, which was that of a bot wall.
        """
        rows: list[Sequence[object]] = [(stratum, label, 1.0) for stratum, label in self._labelled.items()]
        for rates in self.rates:
            parts = _with_the_rest(rates.chances)
            rows += [(stratum, *part) for stratum in rates.strata for part in parts if part[1] > _NOISE]
        table = _values(rows, {"_of": "TEXT", TRUTH: "TEXT", "_chance": "DOUBLE"})
        joined = f"{self._in_strata(source)} LEFT JOIN {table} ON _of = {STRATUM}"
        is_wall = f"{TRUTH} = '{Category.BLOCKED}' AND structure_families > 0"
        return self._judged(
            f"(SELECT *, coalesce(_chance, 1) AS {PART}, {is_wall} AS {BEHIND_WALL} FROM {joined})"
        )

    def alternatives(self, source: str, asked: str, *, each_category: bool) -> Alternatives:
        """Each site that may be misjudged: as it is, and then as each category that it may be of.

        Unless `each_category` is wanted, one kind of placeholder stands for all. Only the columns that the SQL `asked`
        names follow the category.
        """
        moves, stands_for = self._witnesses()
        rows: list[Sequence[object]] = [
            (stratum, category, 0, sign)
            for stratum, left, joined in moves
            for category, sign in ((left, -1), (joined, 1))
        ]
        possibilities = [Possibility(0, 0.0, 0, 0.0, is_given=False)]
        for place, rates in enumerate(self.rates):
            parts = _with_the_rest(rates.chances if each_category else _as_measured(rates, self._has_walls))
            for category, chance in parts:
                rows += [(stratum, category, len(possibilities), 0) for stratum in rates.strata]
                possibilities.append(
                    Possibility(place, rates.cases, len(parts), chance, is_given=category is None)
                )
        table = _values(rows, {"_of": "TEXT", TRUTH: "TEXT", "_possibility": "INTEGER", "_sign": "INTEGER"})
        select = f"""(
            SELECT *, if(_sign = 0, 1, _sign * {stands_for})::DOUBLE AS _stands_for,
                   if(_sign = 0 AND ends_with({STRATUM}, '{Spread.OWN}'), 0, hash(_page))::UBIGINT AS _template
            FROM {self._in_strata(source)} JOIN {table} ON _of = {STRATUM}
        )"""
        count = sum(self._sites.get(str(stratum), (0, 0))[0] for stratum, *_ in rows)
        return Alternatives(self._judged(select, asked), count, possibilities)

    def _witnesses(self) -> tuple[list[tuple[str, Category | None, Category | None]], str]:
        """The strata that show directly where errors are, and SQL for how many sites one of theirs stands for.

        A labelled site stands for unlabelled ones, which leave the given category for its label. Before an audit, a
        placeholder that was caught on a rare template stands for missed ones, which leave content for its category.
        """
        if self.look.sample is None:
            caught = [stratum for stratum in self._sites if _is_caught(Stratum.parse(stratum))]
            odds = errors.pooled(errors.MISSED, self.shipped).odds
            return [(stratum, Category.CONTENT, None) for stratum in caught], repr(odds)
        stands_for = "if(host = _host OR NOT _is_own, _unlabelled / coalesce(weight, 1), 0)"
        return [(stratum, None, label) for stratum, label in self._labelled.items()], stands_for

    @property
    def _labelled(self) -> dict[str, Category]:
        """The strata of the labelled sites, with their labels."""
        return {f"{_LABELLED} {category}": category for category in Category}

    @cached_property
    def rates(self) -> list[Rates]:
        """Each stratum that may be misjudged is in one of them."""
        sites = {stratum: weight for stratum, (_, weight) in self._sites.items()}
        unsettled = {
            stratum: count
            for stratum, count in sites.items()
            if not stratum.startswith((_LABELLED, _SKIPPED))
        }
        if self.look.sample is None:
            return list(expected_rates(unsettled, self.shipped))
        skipped = [
            Rates((stratum,), given, {other: 0.0 for other in Category if other is not given}, 0.0)
            for given in Category
            if (stratum := f"{_SKIPPED} {given}") in sites
        ]
        return [*measured_rates(self.look.sample, unsettled), *skipped]

    @cached_property
    def _sites(self) -> dict[str, tuple[int, float]]:
        """For each stratum, its number of rows, and the weight of those that have a page of their own."""
        select = f"""SELECT {STRATUM}, count(*), sum(coalesce(weight, 1) * _is_own::INTEGER)::DOUBLE
                     FROM {self._in_strata(self.hosts)} WHERE {STRATUM} NOTNULL GROUP BY ALL ORDER BY ALL"""
        return {
            stratum: (rows, weight)
            for stratum, rows, weight in remembered(self.db, select, self.states)
            if weight
        }

    def _in_strata(self, source: str) -> str:
        """What a person has looked at leaves its stratum. `_page` is the page that STRATUM is of."""
        if self.old_strata:
            source = with_stratum(source, self.old_strata())
        own = own_page_sql(self.facts)
        deciding = column_of(self.facts, "use", 2) or "NULL"
        pages = f"""(
            SELECT *, {own} NOTNULL AS _is_own, coalesce({own}, {deciding}) AS _page FROM {source}
        )"""
        cases = f"WHEN {STRATUM} ISNULL OR _page IN {literals(['', *self.look.labels])} THEN NULL"
        if self.look.sample is not None:
            skipped = [label.key for label in self.look.answers if label.kind is Labelled.TEMPLATE]
            sites = {(site.domain, site.page): site for site in self.look.sample}
            rows = [(*page, site.host, site.label, site.unlabelled) for page, site in sites.items()]
            table = _values(
                rows,
                dict.fromkeys(["_domain", "_seen", "_host", "_label"], "TEXT") | {"_unlabelled": "DOUBLE"},
            )
            pages += f" LEFT JOIN {table} ON _domain = domain AND _seen = _page"
            cases += f"""
                WHEN _label NOTNULL THEN '{_LABELLED} ' || _label
                WHEN _page IN {literals(["", *skipped])} THEN '{_SKIPPED} ' || split_part({STRATUM}, ' ', 1)
            """
        return replaced(pages, {STRATUM: f"CASE {cases} ELSE {STRATUM} END"})

    def _judged(self, source: str, asked: str | None = None) -> str:
        """With the category TRUTH, where that is not null."""
        is_deciding = "NOT _is_own"
        if detail := column_of(self.facts, "use", 1):
            pages = column_of(self.facts, "use", 2), column_of(self.facts, "template")
            is_deciding += (
                f" OR ({detail} = category AND {pages[0]} IS NOT DISTINCT FROM {pages[1] or 'NULL'})"
            )
        own, deciding = (f"if({test}, {TRUTH}::TEXT, NULL)" for test in ("_is_own", is_deciding))
        changes = self._judged_as(own, deciding)
        if asked is not None:
            changes = {column: sql for column, sql in changes.items() if is_named(column, asked)}
        return replaced(source, changes) if changes else source


def _with_the_rest(chances: Mapping[Category, float]) -> list[tuple[Category | None, float]]:
    """None stands for the category that was given."""
    return [(None, 1 - sum(chances.values())), *chances.items()]


def _as_measured(rates: Rates, has_walls: bool) -> Mapping[Category, float]:
    """The chances of the categories that a measure tells apart: content, a wall, and any other placeholder."""
    chances = dict(rates.chances)
    wall = (
        {Category.BLOCKED: chances.pop(Category.BLOCKED)} if has_walls and Category.BLOCKED in chances else {}
    )
    if rates.given is Category.CONTENT:
        return {Category.PARKED: sum(chances.values())} | wall
    return {Category.CONTENT: chances[Category.CONTENT]} | wall


def _values(rows: Sequence[Sequence[object]], types: Mapping[str, str]) -> str:
    """A table with columns of these types. As JSON it is one constant, which is far quicker to plan than VALUES."""
    records = json.dumps([dict(zip(types, row, strict=True)) for row in rows])
    return (
        f"(SELECT unnest(from_json({literal(records)}, {literal(json.dumps([types]))}), recursive := true))"
    )
