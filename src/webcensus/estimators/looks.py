"""A second look at a sample of the sites, by a browser or by a person, carried over to the sites that it left out.

Each of those takes the answer of one site of its pool, so that each answer is given as much weight as it stands for
(a weighted sequential hot deck). A survey then still has one row a name, and every table adds up.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import LABELLED
from webcensus.store.database import held, identifier, literal
from webcensus.store.hosts import Hosts, column_of, judged_as, replaced
from webcensus.store.rendered import new_category, struct_of
from webcensus.store.strata import Judged
from webcensus.store.tables import NOT_TOLD, STRATUM

_FEWEST_ALIKE = 10  # answers that share a value, for the sites with that value to take theirs


def is_named(column: str, sql: str) -> bool:
    name = column.strip('"')
    return bool(re.search(rf"\b{name}\b", sql, re.IGNORECASE))


class Pool(NamedTuple):
    answers: int
    cases: float
    """How many equally weighted answers would tell as much."""
    others: int
    """The sites that take those answers."""
    changed: Mapping[str, float]
    """For each column that the look may change here, the share of the answers that did."""


@dataclass(frozen=True, slots=True, eq=False)
class Look:
    column: str
    """Of the source. For a site of the frame it has the `pool`, the values `before` the look, and for an answered
    one its number as a `donor` and how many like it it `stands_for`."""
    pools: Mapping[str, Pool]
    is_rendering: bool

    @property
    def columns(self) -> list[str]:
        """Those that it may change."""
        return list(dict.fromkeys(column for pool in self.pools.values() for column in pool.changed))

    def changed_in(self, sql: str) -> list[str]:
        return [column for column in self.columns if is_named(column, sql)]

    def undone(self, source: str, columns: Sequence[str], where: str) -> str:
        """With these columns as they were before the look, in the rows that meet a condition."""
        changes = {name: f"if({where}, {self.column}.before.{name}, {name})" for name in columns}
        return replaced(source, changes) if changes else source


def _donors(
    db: DuckDBPyConnection, rows: int, frame: str, alike: Sequence[str], nearest: Sequence[str]
) -> str:
    """Each `host` of the frame with the `giver` of its answer, if its pool has any, and what a `Look`'s column has.

    `frame` has `_pool`, `_weight`, and `_chance` for the answered sites. Those and the others are put in one order,
    by `nearest` and then by the values of `alike` that many answers share. Then they are matched by their weights.
    The last key is the family's `priority`, which `forget` does not change.
    """
    keys = {f"_key_{place}": key for place, key in enumerate(alike)}
    many = f"FROM frame WHERE chance NOTNULL GROUP BY 1 HAVING count(*) >= {_FEWEST_ALIKE}"
    common = (f"if({key} IN (SELECT {key} {many}), {key}, NULL)" for key in keys)
    select = f"""
        WITH frame AS MATERIALIZED (
            SELECT host, priority, _pool AS pool, _weight::DOUBLE AS weight, _chance AS chance,
                   row({", ".join(nearest) or 0}) AS near,
                   {", ".join(f"{key} AS {name}" for name, key in keys.items())}
            FROM {frame}
        ), sites AS MATERIALIZED (
            SELECT host, pool, weight, chance, row(near, {", ".join(common)}, priority, md5_number(host)) AS place
            FROM frame
        ), shares AS (
            SELECT *,
                   greatest(1e-6, total / chance / sum(weight / chance) OVER (PARTITION BY pool) - 1) * weight AS share
            FROM sites JOIN (
                SELECT pool, sum(weight) AS total, coalesce(sum(weight) FILTER (chance ISNULL), 0) AS rest
                FROM sites GROUP BY pool
            ) USING (pool) WHERE chance NOTNULL
        ), donors AS (
            SELECT host, pool, row_number() OVER (ORDER BY host) AS donor,
                   share / sum(share) OVER whole * rest / weight AS stands_for,
                   round((sum(share) OVER so_far - share) / sum(share) OVER whole, 12) AS start
            FROM shares WINDOW whole AS (PARTITION BY pool), so_far AS (PARTITION BY pool ORDER BY place)
        ), others AS (
            SELECT host, pool, round((sum(weight) OVER so_far - weight / 2) / sum(weight) OVER whole, 12) AS middle
            FROM sites WHERE chance ISNULL
            WINDOW whole AS (PARTITION BY pool), so_far AS (PARTITION BY pool ORDER BY place)
        )
        SELECT host, host AS giver, pool, donor, round(stands_for, 9) AS stands_for FROM donors
        UNION ALL
        SELECT others.host, donors.host, others.pool, 0, 0
        FROM others ASOF LEFT JOIN donors ON donors.pool = others.pool AND middle >= start
    """
    return held(db, rows, select)


def _pools(
    db: DuckDBPyConnection,
    source: str,
    look: str,
    columns: Sequence[str],
    is_open: Callable[[str, str], bool],
) -> dict[str, Pool]:
    """A column that no answer of a pool has changed is taken to stay as it is, unless it `is_open` there."""
    shares = ", ".join(
        f"coalesce(avg(({name} IS DISTINCT FROM {look}.before.{name})::INTEGER) FILTER ({look}.donor > 0), 0)"
        for name in columns
    )
    rows = db.execute(f"""
        SELECT {look}.pool, count_if({look}.donor > 0), count_if({look}.donor = 0),
               coalesce(sum({look}.stands_for) ** 2 / nullif(sum({look}.stands_for ** 2), 0), 0), [{shares}]
        FROM {source} WHERE {look}.pool NOTNULL GROUP BY 1 ORDER BY 1
    """).fetchall()
    return {
        pool: Pool(
            answers,
            round(cases, 6),
            others,
            {c: s for c, s in zip(columns, changed, strict=True) if s or is_open(pool, c)},
        )
        for pool, answers, others, cases, changed in rows
    }


def with_rendering(
    db: DuckDBPyConnection, hosts: Hosts, sample: str, kept: Sequence[str]
) -> tuple[str, Look]:
    """The source of `hosts` as if all had been rendered. `sample` has each drawn `host` and its `chance`.

    A page that changes its category moves to a stratum of that category, for the classifier may have misjudged it too.
    """
    visited, template = hosts.told_apart(hosts.unrendered().source()), identifier(hosts.template_column or "")
    pages = held(db, 0, f"FROM {hosts.rendered_pages()}")
    judged = f"split_part({STRATUM}, ' ', 2)"
    frame = f"""(
        SELECT *, weight AS _weight,
               if(evidence = {literal(LABELLED)}, 'labelled', category) || ' ' || {judged} AS _pool
        FROM {visited}
        LEFT JOIN (SELECT host, chance AS _chance FROM {sample} SEMI JOIN {pages} USING (host)) USING (host)
        WHERE {template} NOTNULL AND NOT could_not_tell AND weight > 0 AND {judged} <> '{Judged.SURVEY}'
    )"""
    read = (column_of(hosts.facts, "language"), column_of(hosts.facts, "technologies", 3))
    nearest = ["coalesce(content_families, 0) = 1", f"split_part({STRATUM}, ' ', 3)", *filter(None, read)]
    donors = _donors(db, hosts.rows, frame, [template, *map(identifier, kept)], nearest)
    of_all = f"""(
        SELECT sites.host, sites.domain, sites.page,
               {{'was': _shown.was, 'now': _shown.now, 'own': donor > 0, 'pool': pool, 'donor': donor,
                 'stands_for': stands_for}} AS _shown
        FROM {donors} JOIN (SELECT host, domain, {template} AS page FROM {visited}) AS sites USING (host)
        LEFT JOIN {pages} AS pages ON pages.host = giver
    )"""
    source, changes = hosts.with_pages(visited, of_all)
    shown = f"if({template} NOTNULL, _shown, _deciding)"
    moved = new_category(f"({shown})")
    how = f"if({moved} = '{Category.CONTENT}', '{Judged.SHORT}', '{Judged.RULE}')"
    changes[STRATUM] = f"coalesce({moved} || ' ' || {how} || ' ' || split_part({STRATUM}, ' ', 3), {STRATUM})"
    columns = [
        name for name in changes if name not in (STRATUM, NOT_TOLD, "title", "evidence", hosts.rendered)
    ]
    fields = {name: f"({shown}).{name}" for name in ("pool", "donor", "stands_for")}
    look = identifier("the rendering")
    fields["before"] = struct_of({name: name for name in columns})
    source = replaced(f"(SELECT *, {struct_of(fields)} AS {look} FROM {source})", changes)
    source = f"(SELECT * EXCLUDE (_shown, _deciding) FROM {source})"
    settled_by_text = {
        *judged_as(hosts.facts, "", ""),
        *(column_of(hosts.facts, "language", at) for at in (0, 1)),
    }

    def is_open(pool: str, column: str) -> bool:
        category, judged = pool.split()
        return category == Category.CONTENT and not (judged == Judged.LONG and column in settled_by_text)

    return source, Look(look, _pools(db, source, look, columns, is_open), is_rendering=True)


def with_answers(
    db: DuckDBPyConnection, source: str, rows: int, name: str, frame: str, answers: str, alike: Sequence[str]
) -> tuple[str, Look]:
    """With the column `name`. `frame` is an `OwnQuestion`'s, and `answers` has the rows of its `answered`.

    Sites take answers from those that share their values in the columns `alike`.
    """
    sites = f"""(
        FROM {source} JOIN (SELECT host, deep_site::TEXT AS _pool, weight AS _weight FROM {frame}) USING (host)
        LEFT JOIN (SELECT host, chance AS _chance FROM {answers}) USING (host)
    )"""
    donors = _donors(db, rows, sites, [*map(identifier, alike), "suffix"], [])
    column, look = identifier(name), identifier(f"the question {name}")
    fields = {name: f"donors.{name}" for name in ("pool", "donor", "stands_for")}
    fields["before"] = struct_of({column: "NULL::TEXT"})
    source = f"""(
        SELECT named.*, answers.answer AS {column}, {struct_of(fields)} AS {look}
        FROM (FROM {source}) AS named LEFT JOIN {donors} AS donors ON donors.host = named.host
        LEFT JOIN {answers} AS answers ON answers.host = donors.giver
    )"""
    return source, Look(look, _pools(db, source, look, [column], lambda *_: True), is_rendering=False)
