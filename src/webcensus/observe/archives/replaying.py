"""Making visits on web archives: index them, then read each host's pages in rounds, as a run fetches them."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import duckdb

from webcensus.facts.category.categories import Category
from webcensus.facts.core.registry import Registry
from webcensus.observe.archives.reading import CaptureKind
from webcensus.observe.archives.shards import ReplayShard, ScanShard, WantedRecord, replay_shard, scan_shard
from webcensus.observe.archives.sources import Source, sources_of
from webcensus.observe.engine.retrying import Todo, fill
from webcensus.observe.engine.shards import pack_rows
from webcensus.observe.engine.workers import Pool, local_pool
from webcensus.observe.visit.reading import HSTS_HEADER
from webcensus.outcomes import Outcome
from webcensus.progress import Progress
from webcensus.store.database import identifier, literal, literals, scalar, stream
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage
from webcensus.store.rewriting import drop_journals
from webcensus.store.stages import label
from webcensus.store.tables import CAPTURES, VISITS, Table, VisitState

_SHARD_VISITS = 5000
_SHIPPED_VISITS = 200  # where a shard carries its pages with it

WITH_FRONT_PAGE = literals([CaptureKind.FRONT, CaptureKind.VISIT])
RESPONSES = literals([CaptureKind.FRONT, CaptureKind.RESPONSE])
SHOWS_PAGE = "coalesce(status, 200) BETWEEN 200 AND 299"
# Of several captures of a URL, or of a host's front page, the first that shows a page counts.
BEST = f"(NOT {SHOWS_PAGE}, file, record)"
# The files that servers commonly give for a folder.
INDEX_FILE = r"(?i)/(?:index|default|home|main|welcome)\.(?:[sx]?html?|php\d?|aspx?|jsp|cfm|cgi|pl)$"

# Another port often has a hoster's panel, which is not the host's site. The index has no URL with its usual port.
_AT_USUAL_PORT = "NOT regexp_matches(url, '^[^/]*//[^/]*:[0-9]+/')"
_NO_HOST = literals([CaptureKind.FAULT, CaptureKind.ALSO_LISTED, CaptureKind.LEFT_OUT])
_BODY = '{"file": file, "record": record, "offset": "offset", "stored_url": url}'


class Archives(NamedTuple):
    """Files of records, with the tables that take their index and the visits made on them."""

    folder: Folder
    sources: Sequence[Source]
    captures: Table = CAPTURES
    visits: Table = VISITS

    @classmethod
    def imported(cls, folder: Folder, visits: Table = VISITS) -> Self:
        sources = sources_of([file["path"] for file in folder.manifest.inputs])
        forgotten = tuple(folder.manifest.forgotten)
        return cls(folder, [source._replace(forgotten=forgotten) for source in sources], CAPTURES, visits)

    def hold(self, db: duckdb.DuckDBPyConnection) -> None:
        """Make the view `held`, of the period's captures. Its `body` says where a capture's payload is stored."""
        settings = self.folder.manifest.settings
        index = self.captures.name
        ends = ((settings.get("from_date"), ">="), (settings.get("to_date"), "<="))
        in_period = " AND ".join(f"date[:10] {sign} {literal(day)}" for day, sign in ends if day) or "true"
        db.execute(f"""
            CREATE VIEW in_period AS FROM {index} WHERE kind NOT IN {_NO_HOST} AND {in_period};
            CREATE VIEW originals AS
            SELECT {_BODY} AS body, id, digest, url, date, status, html FROM {index} WHERE kind IN {RESPONSES};
            CREATE TABLE revisits AS FROM in_period WHERE kind = '{CaptureKind.REVISIT}';
            CREATE TABLE referred AS {_REFERRED};
            CREATE VIEW held AS
            SELECT *, {_BODY} AS body FROM in_period WHERE kind <> '{CaptureKind.REVISIT}'
            UNION ALL
            SELECT revisits.* REPLACE (
                -- A redirect is whole without its body.
                CASE WHEN original ISNULL AND (head ISNULL OR status NOT BETWEEN 300 AND 399) THEN kind
                     WHEN regexp_full_match(url, '[^/]*//[^/]*/') THEN '{CaptureKind.FRONT}'
                     ELSE '{CaptureKind.RESPONSE}' END AS kind,
                coalesce(nullif(status, 304), original.status) AS status,
                if(head ISNULL, original.html, html) AS html
            ), original.body
            FROM revisits LEFT JOIN referred USING (file, record)
        """)

    def choose(self, db: duckdb.DuckDBPyConnection, among: str | None = None) -> None:
        """Make the table `chosen`, for the hosts of the table `among` or for all.

        A host has the last of our own visits, else its `/`, else a page such as `/index.html`, else any response.
        """
        self.hold(db)
        is_index = f"regexp_full_match(regexp_replace(url, '^[^/]*//[^/]*', ''), {literal(INDEX_FILE)})"
        db.execute(f"""
            CREATE TABLE chosen AS
            WITH ranked AS (
                SELECT * REPLACE (
                    CASE WHEN stands_in THEN '{CaptureKind.FRONT}'
                         WHEN kind = '{CaptureKind.FRONT}' AND NOT is_usual THEN '{CaptureKind.RESPONSE}'
                         ELSE kind END AS kind
                ) FROM (
                    SELECT *, {_AT_USUAL_PORT} AS is_usual,
                           is_usual AND kind = '{CaptureKind.RESPONSE}' AND {is_index} AND {SHOWS_PAGE} AS stands_in
                    FROM held
                )
                {f"SEMI JOIN {among} USING (host)" if among else ""}
            )
            SELECT unnest(arg_min(ranked, (
                kind <> '{CaptureKind.VISIT}', CASE WHEN kind = '{CaptureKind.VISIT}' THEN (-file, -record) END,
                kind <> '{CaptureKind.FRONT}', stands_in, CASE WHEN kind = '{CaptureKind.FRONT}' THEN {BEST} END,
                headers ISNULL, NOT is_usual, file, record
            ))) FROM ranked GROUP BY host
        """)


# The response that each revisit repeats, in any file and of any date. The surest tie counts.
_REFERRED = f"""
    WITH same_payload AS (
        SELECT arg_min(originals, body) AS original FROM originals SEMI JOIN revisits USING (digest) GROUP BY digest
    ), asking AS (
        SELECT *, coalesce(refers_to_url, url) AS wanted, coalesce(refers_to_date, date)[:19] AS wanted_by FROM revisits
    ), ties AS (
        SELECT file, record, 1 AS doubt, originals AS original FROM revisits JOIN originals ON originals.id = refers_to
        UNION ALL
        SELECT file, record, 2, original FROM revisits JOIN same_payload ON original.digest = revisits.digest
        UNION ALL
        SELECT file, record, if(refers_to_date[:19] = earlier.date[:19], 1, 3), earlier
        FROM asking ASOF JOIN (FROM originals WHERE {SHOWS_PAGE}) AS earlier
        ON earlier.url = wanted AND earlier.date[:19] <= wanted_by
        -- Without the very date, it is only the URL's last page before, which must not be known to differ.
        WHERE refers_to_date[:19] = earlier.date[:19]
           OR (refers_to_date ISNULL AND refers_to ISNULL AND (asking.digest = earlier.digest) IS NOT false)
    )
    SELECT file, record, arg_min(original, doubt) AS original FROM ties GROUP BY ALL
"""


# Each host's first visit. Any of its responses over HTTPS speaks for it, and best one that does not lead to HTTP.
_OWN = f"""
    WITH over_https AS (
        SELECT host, arg_min((headers, protocols), (
            contains(headers, 'location: http:'), NOT contains(headers, '{HSTS_HEADER}'), protocols ISNULL, file, record
        )) AS best
        FROM in_period
        WHERE starts_with(url, 'https:') AND {_AT_USUAL_PORT} AND kind <> '{CaptureKind.VISIT}' AND headers NOTNULL
        GROUP BY host
    ), known AS (
        SELECT *, kind IN {WITH_FRONT_PAGE} AS has_page FROM chosen LEFT JOIN over_https USING (host)
    )
    SELECT host, if(has_page, url, '') AS url, 1 AS step, kind, if(has_page, body, NULL) AS body, head,
           if(has_page, NULL, headers) AS headers, best[1] AS https_headers, best[2] AS protocols
    FROM known
"""


def index(archives: Archives, workers: Pool, progress: Progress) -> None:
    def plan(db: duckdb.DuckDBPyConnection) -> Todo:
        done = set(stream(db, f"SELECT DISTINCT file FROM {archives.captures.name}"))
        shards = (ScanShard(file, source) for file, source in enumerate(archives.sources) if file not in done)
        return Todo(shards, len(done), len(archives.sources), counts_shards=True)

    report = partial(progress, label(Stage.INDEX))
    with local_pool(workers) as indexers:
        fill(archives.folder, archives.captures, indexers, scan_shard, plan, report)


def replay(archives: Archives, registry: Registry, workers: Pool, progress: Progress) -> None:
    """A visit that needs another URL goes on in the next round, where the index has that URL."""
    folder, visits = archives.folder, archives.visits

    def plan(db: duckdb.DuckDBPyConnection) -> Todo:
        archives.choose(db, among="names")
        for fronts in (_OWN, _landed_sql(visits)):
            db.execute(f"CREATE OR REPLACE TABLE todo AS {_unfinished_sql(fronts, visits)}")
            if left := scalar(db, "SELECT count(*) FROM todo"):
                break
        total = scalar(db, "SELECT count(*) FROM chosen")
        return Todo(_shards(archives, registry, db, workers, left), total - left, total)

    report = partial(progress, label(Stage.REPLAY))
    while fill(folder, visits, workers, replay_shard, plan, report, registry.declared(in_visit=True)):
        pass
    drop_journals(folder, visits)


def _landed_sql(visits: Table) -> str:
    """A host whose front page is not there has, in its place, the page that its domain's other names redirect to."""
    return f"""
        WITH landings AS (
            SELECT final_host AS host, arg_min(final_url, (length(host), host)) AS url
            FROM {visits.name} SEMI JOIN (FROM chosen WHERE kind IN {WITH_FRONT_PAGE}) USING (host)
            WHERE outcome = '{Outcome.OK}' AND category <> '{Category.REDIRECT}'
              AND final_host IN (SELECT host FROM chosen WHERE kind NOT IN {WITH_FRONT_PAGE})
            GROUP BY final_host
        )
        SELECT host, url, 2 AS step, found.kind, found.body, found.head, NULL AS headers, https_headers, protocols
        FROM landings JOIN ({captures_of("landings")}) AS found USING (url)
        JOIN (SELECT host, https_headers, protocols FROM ({_OWN})) USING (host)
    """


def captures_of(wanted: str) -> str:
    """SQL for the capture of each `url` of a table. A folder that has none takes a page such as its index.html."""
    return f"""
        SELECT url, unnest(arg_min({{'kind': kind, 'body': body, 'head': head}}, (stands_in, {BEST})))
        FROM (
            SELECT *, false AS stands_in FROM held
            UNION ALL
            SELECT * REPLACE (regexp_replace(url, {literal(INDEX_FILE)}, '/') AS url), true FROM held
            WHERE {SHOWS_PAGE} AND regexp_matches(url, {literal(INDEX_FILE)})
        ) WHERE kind IN {RESPONSES} AND url IN (SELECT url FROM {wanted}) GROUP BY url
    """


def _unfinished_sql(fronts: str, visits: Table) -> str:
    return f"""
        WITH fronts AS ({fronts}), carried AS (
            SELECT host, made.step + 1 AS step, final_url AS url, fronts.url AS front_url, journal,
                   https_headers, protocols
            FROM {visits.name} AS made JOIN fronts USING (host) WHERE state = '{VisitState.CARRIED}'
        ), jobs AS (
            SELECT body, kind, head, url, host, step, url AS front_url, NULL AS journal,
                   headers, https_headers, protocols
            FROM fronts ANTI JOIN {visits.name} AS made ON made.host = fronts.host AND made.step >= fronts.step
            UNION ALL
            SELECT body, kind, head, url, host, step, front_url, journal, NULL, https_headers, protocols
            FROM carried LEFT JOIN ({captures_of("carried")}) USING (url)
        )
        SELECT unnest(body), * EXCLUDE (body) FROM jobs ORDER BY body
    """


def _shards(
    archives: Archives, registry: Registry, db: duckdb.DuckDBPyConnection, workers: Pool, left: int
) -> Iterator[ReplayShard]:
    most = _SHARD_VISITS if workers.is_local else _SHIPPED_VISITS
    size = min(most, max(_SHIPPED_VISITS, left // workers.count + 1))
    columns = ", ".join(map(identifier, WantedRecord._fields))
    for file, rows in slices_of_files(db, "todo", size):
        source = None if file is None else archives.sources[file]
        yield ReplayShard(registry, source, pack_rows(db.sql(f"SELECT {columns} {rows}")))


def slices_of_files(db: duckdb.DuckDBPyConnection, table: str, size: int) -> list[tuple[Any, str]]:
    """Cut a table of wanted records. Each slice has its `file`, and a query of its rows in their records' order."""
    spans = f"SELECT file, min(rowid), max(rowid) FROM {table} GROUP BY file, rowid // {size} ORDER BY 2"
    return [
        (file, f"FROM {table} WHERE rowid BETWEEN {first} AND {last} ORDER BY record")
        for file, first, last in db.execute(spans).fetchall()
    ]
