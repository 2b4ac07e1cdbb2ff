"""The fresh front pages: which can be believed, which are distinct sites, and which need a crawl of their own."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from enum import IntEnum

import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.facts.category.categories import Category
from webcensus.outcomes import INCONCLUSIVE_OUTCOMES, Outcome
from webcensus.page.duplicates import representatives
from webcensus.store.database import literals, parquet
from webcensus.store.folder import Folder
from webcensus.store.tables import VisitState, schema_of
from webcensus.survey.derive.survey_facts import inward_redirect, judge, redirects_inward_sql, stalled_address


class _Level(IntEnum):
    """How much a visit showed."""

    NOTHING = 0
    ERROR = 1
    PLACEHOLDER = 2  # or a redirect
    CONTENT = 3


@dataclass(slots=True)
class _Front:
    host: str
    unit: str | None  # None for a host that was found on the way
    ip: str
    outcome: str
    url: str | None
    title: str | None
    content: str | None
    priority: float
    content_in_run: str | None
    was_in_doubt: bool
    """Whether the survey had asked for it before, and could not tell."""
    is_worse: bool
    """Whether it shows less than the name did earlier, or than an earlier doubt may have hidden."""
    distinct_site: bool = False
    crawled_as: str | None = None


def sort_fronts(folder: Folder, names: str) -> str:
    """Give SQL for a table of `_Front`s. `names` is a SELECT of `host`, `unit` and `priority`, all visited."""
    fronts = _read_fronts(folder, names)
    for front in [*(front for front in fronts if front.is_worse), *_notices(fronts)]:
        front.outcome = Outcome.STOPPED_ANSWERING
        front.content = None
    pages = [front for front in fronts if front.content]
    sites = [
        front
        for front, first in _with_first_alike(pages, lambda page: page.unit or page.host)
        if front is first
    ]
    # Mirrors on one address each count for their own family, and share one crawl.
    for front, first in _with_first_alike(sites, lambda site: site.ip):
        front.crawled_as = first.host
        front.distinct_site = front.unit is not None or front is first
    path = folder.work / "fronts.parquet"
    pq.write_table(pa.Table.from_pylist(list(map(asdict, fronts)), schema_of(_Front)), path)
    return parquet([path])


def _level_sql(category: str, site: str) -> str:
    return f"""
        CASE WHEN {site} IS NOT true THEN {_Level.NOTHING:d}
             WHEN {category} = '{Category.ERROR}' THEN {_Level.ERROR:d}
             WHEN {category} = '{Category.CONTENT}' THEN {_Level.CONTENT:d} ELSE {_Level.PLACEHOLDER:d} END
    """


def _read_fronts(folder: Folder, names: str) -> list[_Front]:
    """A name that has a crawl comes before its mirrors, so that a later command keeps what that found."""
    inconclusive = literals(INCONCLUSIVE_OUTCOMES)
    # `rsip` visits an address bare and crawls it under a name, which may have another page.
    asked_alike = "true" if folder.manifest.command == "run" else "false"
    with folder.connect(writer=True) as db:
        db.execute(f"CREATE TABLE wanted AS {names}")
        db.execute("""
            CREATE TABLE fetched AS
            SELECT visits.*, unit, priority, ip, len(addresses) > 1 AS balanced
            FROM wanted JOIN deep_visits AS visits USING (host) JOIN all_answers USING (host)
        """)
        inward = redirects_inward_sql("fetched", "names")
        visits = f"(SELECT *, unit AS family, {inward} AS redirects_inward FROM fetched)"
        rows = db.execute(f"""
            WITH in_run AS (
                SELECT host, could_not_tell,
                       if({asked_alike} AND hosts.category = '{Category.CONTENT}', visits.content, NULL)
                           AS content_in_run,
                       CASE WHEN content_in_run NOTNULL THEN {_Level.CONTENT:d}
                            ELSE least({_level_sql("hosts.category", "site")},
                                       if({asked_alike}, {_Level.PLACEHOLDER:d}, {_Level.ERROR:d})) END AS level
                FROM hosts SEMI JOIN wanted USING (host) LEFT JOIN visits USING (host)
                WHERE hosts.outcome <> '{Outcome.NOT_SAMPLED}'
            ), in_doubt AS (
                SELECT DISTINCT host FROM deep_visits_log
                WHERE state = '{VisitState.DONE}' AND outcome IN {inconclusive}
                  AND outcome NOT IN {literals([Outcome.OUTAGE, Outcome.NO_ROUTE])} -- these say nothing of the name
            )
            SELECT host, family, ip, outcome, final_url, title, fresh.content, priority, content_in_run,
                   coalesce(could_not_tell, in_doubt.host NOTNULL),
                   outcome NOT IN {inconclusive} AND NOT redirects_inward AND {_level_sql("category", "site")} < CASE
                       -- Of the placeholders, only a parking page is never a server's way to refuse us.
                       WHEN could_not_tell AND category IS DISTINCT FROM '{Category.PARKED}' THEN {_Level.CONTENT:d}
                       WHEN in_run.level > {_Level.NOTHING:d} THEN in_run.level
                       WHEN in_doubt.host NOTNULL THEN {_Level.PLACEHOLDER:d} ELSE {_Level.NOTHING:d} END
            FROM {judge(db, visits, [inward_redirect, stalled_address], {}, "final_url")} AS fresh
            LEFT JOIN in_run USING (host) LEFT JOIN in_doubt USING (host)
            ORDER BY family IS NULL, host NOT IN (SELECT host FROM crawls), length(host), host
        """).fetchall()
    return [_Front(*row) for row in rows]


def _notices(fronts: list[_Front]) -> Iterable[_Front]:
    """The names that are now mirrors of unrelated ones, and were not known to be. One notice answers for them all."""
    pages = [front for front in fronts if front.content and front.unit]
    classes = representatives(text for page in pages for text in (page.content, page.content_in_run) if text)
    mirrors = defaultdict(list)
    for page in pages:
        mirrors[classes[page.content or ""]].append(page)
    for now, group in mirrors.items():
        before = {page.host: classes.get(page.content_in_run or "") for page in group}
        has_changed = any(then not in (None, now) for then in before.values())
        differed = has_changed and len(set(before.values())) > 1
        unknown = {page.unit for page in group if page.was_in_doubt and not before[page.host]}
        is_new = now not in before.values() and len(unknown) > 1
        if (differed or is_new) and len({page.unit for page in group}) > 1:
            yield from (page for page in group if before[page.host] != now)


def _with_first_alike(
    fronts: list[_Front], group_of: Callable[[_Front], str]
) -> Iterable[tuple[_Front, _Front]]:
    """Each front, in order, with the first of its group that is a near-duplicate of it."""
    contents = defaultdict(list)
    for front in fronts:
        contents[group_of(front)].append(front.content or "")
    classes = {group: representatives(members) for group, members in contents.items()}
    firsts: dict[tuple[str, str], _Front] = {}
    for front in fronts:
        group = group_of(front)
        yield front, firsts.setdefault((group, classes[group][front.content or ""]), front)
