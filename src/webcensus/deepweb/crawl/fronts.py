"""Which of the front pages just fetched are distinct sites, and which of those need a crawl of their own."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.facts.category.categories import Category
from webcensus.page.duplicates import representatives
from webcensus.store.database import parquet
from webcensus.store.folder import Folder
from webcensus.store.tables import DEEP_VISITS, FLAG, TEXT, Table, schema
from webcensus.survey.derive.seen import seen_sql, yielding_sql

_FRONTS = Table(
    "fronts",
    schema(
        **dict.fromkeys(["host", "unit", "ip", "outcome", "url", "title", "content"], TEXT),
        priority=pa.float64(),
        distinct_site=FLAG,
        crawled_as=TEXT,
    ),
)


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
    distinct_site: bool = False
    crawled_as: str | None = None


def sort_fronts(folder: Folder, names: str) -> str:
    """Give SQL for a table with a row for each of `names` (`host`, `unit`, `priority`), all of them visited."""
    with folder.connect(writer=True) as db:
        db.execute(f"CREATE TABLE wanted AS {names}")
        db.execute(f"""
            CREATE TABLE fetched AS
            SELECT visits.*, unit, priority, ip, len(addresses) > 1 AS balanced
            FROM wanted JOIN {DEEP_VISITS.name} AS visits USING (host) JOIN all_answers USING (host)
        """)
        visits = f"(SELECT *, host IN ({yielding_sql('fetched', 'names')}) AS yields FROM fetched)"
        rows = db.execute(f"""
            SELECT host, unit, ip, outcome, final_url, title,
                   CASE WHEN category = '{Category.CONTENT}' THEN content END, priority
            FROM ({seen_sql(visits, "unit", "ip", "priority")})
            ORDER BY unit IS NULL, length(host), host
        """).fetchall()
    fronts = [_Front(*row) for row in rows]
    pages = [front for front in fronts if front.content]
    sites = [
        front for front, first in _with_first_alike(pages, lambda it: it.unit or it.host) if front is first
    ]
    # Mirrors on one address each count for their own family, and share one crawl.
    for front, first in _with_first_alike(sites, lambda it: it.ip):
        front.crawled_as = first.host
        front.distinct_site = front.unit is not None or front is first
    path = folder.work / "fronts.parquet"
    pq.write_table(pa.Table.from_batches([_FRONTS.batch([astuple(front) for front in fronts])]), path)
    return parquet([path])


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
