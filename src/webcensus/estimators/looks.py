"""A second look at a sample of the sites, by a browser or by a person, laid over the rows of a survey.

An answered site shows its answer, and every other site stays as it was visited. `cells/looked.py` estimates for those.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import LABELLED
from webcensus.store.database import held, identifier, literal, literals
from webcensus.store.hosts import Hosts, column_of, judged_as, replaced
from webcensus.store.rendered import new_category, struct_of
from webcensus.store.strata import Judged
from webcensus.store.tables import NOT_TOLD, STRATUM

_JUDGED = f"split_part({STRATUM}, ' ', 2)"
_BORROWED = "borrowed"  # the pools of the names that have no page, and take their domain's use from another's
_LEAST_STANDS_FOR = 1e-6  # so that the answers can still speak for a skip where every site was drawn


def is_named(column: str, sql: str) -> bool:
    name = column.strip('"')
    return bool(re.search(rf"\b{name}\b", sql, re.IGNORECASE))


class Pool(NamedTuple):
    """Sites of which the visit told as much."""

    answers: int
    changed: Mapping[str, float]
    """For each column that the look may change here, the share of the answers that did. It is 1 if any site's may."""


@dataclass(frozen=True, slots=True, eq=False)
class Look:
    """Its SQL names are of columns that it has added to the source. The space in each hides them from users."""

    name: str
    columns: Sequence[str]
    """Those that it may change."""
    applies_to_deep_web: bool
    pools: Mapping[str, Pool] = field(default_factory=dict)

    @property
    def pool(self) -> str:
        """It is null outside the frame."""
        return identifier(f"pool of {self.name}")

    @property
    def stands_for(self) -> str:
        """How many unanswered sites of its own weight an answered one stands for. It is null for any other."""
        return identifier(f"others for {self.name}")

    @property
    def before(self) -> str:
        """A struct with the `columns` as the visit had them."""
        return identifier(f"before {self.name}")

    def changed_in(self, sql: str) -> list[str]:
        return [column for column in self.columns if is_named(column, sql)]

    def added(self, pool: str, stands_for: str, before: Mapping[str, str]) -> str:
        """Its own columns, as part of a SELECT."""
        return (
            f"{pool} AS {self.pool}, {stands_for} AS {self.stands_for}, {struct_of(before)} AS {self.before}"
        )

    def answered_twice(self, source: str) -> str:
        """Each answered site as it was before the look, and as it is `_after`."""
        twice = f"""(SELECT *, unnest([true, false]) AS _after FROM {source}
                     WHERE {self.pool} NOTNULL AND {self.stands_for} NOTNULL)"""
        return replaced(twice, {name: f"if(_after, {name}, {self.before}.{name})" for name in self.columns})


def _stands_for(chance: str) -> str:
    return f"if({chance} NOTNULL, greatest({_LEAST_STANDS_FOR}, 1 / {chance} - 1), NULL)::DOUBLE"


def _with_pools(
    db: DuckDBPyConnection, source: str, look: Look, least_change: Callable[[str, str], float | None]
) -> Look:
    """Where `least_change` gives None for a pool and a column, that stays as it is unless an answer has changed it."""
    shares = ", ".join(
        f"coalesce(avg(({name} IS DISTINCT FROM {look.before}.{name})::INTEGER), 0)" for name in look.columns
    )
    answered = f"SELECT {look.pool}, count(*) AS answers, [{shares}] AS shares FROM {source}"
    rows = db.execute(f"""
        FROM (SELECT DISTINCT {look.pool} FROM {source} WHERE {look.pool} NOTNULL)
        LEFT JOIN ({answered} WHERE {look.stands_for} NOTNULL GROUP BY 1) USING ({look.pool}) ORDER BY 1
    """).fetchall()
    pools = {}
    for pool, answers, seen in rows:
        changed = {}
        for column, share in zip(look.columns, seen or [0] * len(look.columns), strict=True):
            least = least_change(pool, column)
            if share or least is not None:
                changed[column] = max(share, least or 0)
        pools[pool] = Pool(answers or 0, changed)
    return replace(look, pools=pools)


def with_rendering(
    db: DuckDBPyConnection, hosts: Hosts, sample: str, audited: Collection[str] | None
) -> tuple[str, Look]:
    """The source of `hosts` with the rendered pages. `sample` has each drawn `host` and its `chance`.

    `audited` are the sites of a complete audit's sample. That decides the categories of all pages but the shells.
    """
    is_shell, template = f"{_JUDGED} = '{Judged.SHELL}'", identifier(hosts.template_column or "")
    told = held(db, 0, f"FROM {hosts.rendered_pages('false' if audited is None else f'NOT {is_shell}')}")
    chance = f"(chance * (SELECT count(*) FROM {told}) / (SELECT count(*) FROM {sample}))"
    shown = f"struct_insert(_shown, _stands_for := {_stands_for(chance)}) AS _shown"
    pages = held(db, 0, f"SELECT told.* REPLACE ({shown}) FROM {told} AS told JOIN {sample} USING (host)")
    source, changes = hosts.with_pages(hosts.unrendered().source(), pages)

    # Each name follows one page, and so has one chance: its own, or else the page that decided its domain's use.
    use, detail, deciding = (column_of(hosts.facts, "use", place) or "NULL" for place in range(3))
    own = f"if({template} = {deciding}, _shown, NULL)"
    source = replaced(source, {"_deciding": f"if({template} NOTNULL, {own}, _deciding)"})
    page = "coalesce(_shown, _deciding)"
    # The rates of a stratum are those of its category, and an audit's rates for shells have what the scripts show.
    is_settled = f"{new_category(page)} NOTNULL"
    if audited is not None:
        is_settled += f" OR ({page} NOTNULL AND {is_shell})"
    is_settled = f"({is_settled}) AND host NOT IN {literals(['', *(audited or ())])}"
    changes[STRATUM] = f"if({is_settled}, NULL, {STRATUM})"

    kind = f"""CASE WHEN {template} ISNULL THEN '{_BORROWED}-' || {detail}
                    WHEN evidence = {literal(LABELLED)} THEN 'labelled' ELSE category END"""
    pool = f"if(NOT could_not_tell AND {_JUDGED} <> '{Judged.SURVEY}', {kind} || ' ' || {_JUDGED}, NULL)"
    look = Look("rendering", [name for name in changes if name not in (NOT_TOLD, hosts.rendered)], False)
    added = look.added(pool, f"{page}._stands_for", {name: name for name in look.columns})
    source = replaced(f"(SELECT *, {added} FROM {source})", changes)
    source = f"(SELECT * EXCLUDE (_shown, _deciding) FROM {source})"
    languages = [column_of(hosts.facts, "language", place) for place in (0, 1)]
    settled_by_text = {*judged_as(hosts.facts, "", ""), *languages}

    def least_change(pool: str, column: str) -> float | None:
        kind, judged = pool.split()
        is_read = kind == Category.CONTENT or (
            kind == f"{_BORROWED}-{Category.CONTENT}" and column in (use, detail)
        )
        if not is_read or (judged == Judged.LONG and column in settled_by_text):
            return None
        return float(judged == Judged.SHELL)

    return source, _with_pools(db, source, look, least_change)


def with_answers(
    db: DuckDBPyConnection, source: str, rows: int, name: str, frame: str, answers: str
) -> tuple[str, Look]:
    """With the column `name`. `frame` is an `OwnQuestion`'s, and `answers` has the rows of its `answered`."""
    column = identifier(name)
    look = Look(f"question {name}", [column], applies_to_deep_web=True)
    added = look.added("deep_site::TEXT", _stands_for("chance"), {column: "NULL::TEXT"})
    select = f"SELECT host, answer AS {column}, {added} FROM {frame} LEFT JOIN {answers} USING (host)"
    sites = held(db, rows, select)
    return f"(FROM (FROM {source}) LEFT JOIN {sites} USING (host))", _with_pools(
        db, sites, look, lambda *_: 1
    )
