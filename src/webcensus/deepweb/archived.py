"""The deep web of an import: the forms in all the pages that its archives hold. It is a floor, and needs no network."""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from typing import NamedTuple

import duckdb
import pyarrow as pa

from webcensus.deepweb.sites import derive_sites
from webcensus.errors import InputError
from webcensus.estimate.deep.sample import draw
from webcensus.estimate.deep.settings import deep_settings
from webcensus.facts.category.categories import Category
from webcensus.facts.core.registry import versions
from webcensus.net.messages import Reply
from webcensus.observe.archives.reading import Archive, CaptureKind, read_reply
from webcensus.observe.archives.replaying import BEST, RESPONSES, SHOWS_PAGE, Archives
from webcensus.observe.archives.shards import read_own
from webcensus.observe.archives.sources import Source
from webcensus.observe.engine.shards import Emit, Outbox, pack_rows, unpack_rows
from webcensus.observe.engine.workers import Pool, Workers, cores
from webcensus.options.commands import Design
from webcensus.outcomes import Outcome
from webcensus.page.outline import read_outline
from webcensus.progress import Progress
from webcensus.store.commits import append_missing
from webcensus.store.database import batches, literal, parquet, scalar
from webcensus.store.folder import Folder
from webcensus.store.manifest import now
from webcensus.store.tables import COUNT, CRAWLS, DEEP_NAMES, DEEP_UNITS, TEXT, Table, VisitState, schema
from webcensus.survey.importing import changed_archive
from webcensus.survey.settings import DeepKeywords
from webcensus.www import without_www_sql

_SHARD_PAGES = 2000
_OF_A_CRAWL = ("design", "budget", "depth", "pages", "sizes", "suffix")
_FORMS = Table(
    "archived_forms",
    schema(
        **dict.fromkeys(["host", "url", "identity", "action", "method", "kind", "database", "form"], TEXT),
        score=pa.float32(),
        sightings=COUNT,
    ),
)


class _Shard(NamedTuple):
    source: Source
    pages: bytes  # rows of record, offset, stored URL, kind, URL and site, in the order of their records


def count_archived(folder: Folder, keywords: DeepKeywords, workers: Pool, progress: Progress) -> None:
    if given := [name for name in _OF_A_CRAWL if keywords.get(name)]:
        raise InputError(
            f"--{given[0]} is for a crawl: an import is counted whole, from the pages that it holds"
        )
    if fault := changed_archive(folder):
        raise InputError(fault)
    manifest, archives, sites = folder.manifest, Archives.imported(folder), folder.work / "sites.parquet"
    with folder.connect(writer=True) as db:
        settings = deep_settings({"budget": scalar(db, "SELECT count(*) FROM hosts")})
        stored = {name: value for name, value in asdict(settings).items() if not name.startswith("audit")}
        manifest.deep = {"started": now()} | (manifest.deep or {}) | stored
        manifest.deep |= {"versions": versions(), "archived": True, "finished": None}
        folder.save()
        # The draw takes every family. Its frame needs an address, which an archive may not have recorded.
        source = folder.hosts().unlabelled().source()
        db.execute(f"CREATE TEMP VIEW hosts AS SELECT * REPLACE (coalesce(ip, host) AS ip) FROM {source}")
        draw(db, design=Design.FAMILIES, seed=settings.seed, budget=settings.budget)
        folder.write(db, DEEP_UNITS.name, "FROM drawn_units")
        folder.write(db, DEEP_NAMES.name, "FROM drawn_names")
        db.execute(f"CREATE TABLE sites AS {_SITES}; COPY sites TO {literal(sites)}")
        archives.hold(db)
        db.execute(f"CREATE TABLE pages AS {_PAGES}")
        # The files are read on this machine, wherever other work is done.
        with contextlib.nullcontext(workers) if workers.is_local else Workers(cores()) as readers:
            _read_forms(db, archives, readers, progress)
        append_missing(folder, db, CRAWLS, _crawls_sql(len(folder.files(CRAWLS)) + 1))
    derive_sites(folder, parquet([sites]), Design.FAMILIES)
    manifest.deep["finished"] = now()
    folder.save()


# A name and its `www.` are one site, as are a family's names that show one page. A placeholder is none.
_SITES = f"""
    WITH named AS (
        SELECT *, {without_www_sql("host")} AS stem, (category ISNULL, length(host), host) AS place,
               coalesce(category = '{Category.CONTENT}', site) OR (site AND could_not_tell) AS may_count
        FROM hosts
    ), twins AS (
        SELECT stem, arg_min(host, place) AS head, arg_min(family, place) AS family, arg_min(content, place) AS content
        FROM named WHERE may_count GROUP BY stem
    ), alike AS (
        SELECT stem, min(head) OVER (PARTITION BY family, coalesce(content, head)) AS crawled_as FROM twins
    )
    SELECT host, family AS unit, ip, '{Outcome.OK}' AS outcome, coalesce(final_url, 'http://' || host || '/') AS url,
           title, crawled_as, host IS NOT DISTINCT FROM crawled_as AS distinct_site
    FROM named LEFT JOIN alike USING (stem)
"""

_PAGES = f"""
    SELECT unnest(body), kind, held.url, crawled_as AS site
    FROM held JOIN sites USING (host)
    WHERE crawled_as NOTNULL AND body NOTNULL
      AND (kind = '{CaptureKind.VISIT}' OR (kind IN {RESPONSES} AND {SHOWS_PAGE} AND html IS NOT false))
    QUALIFY row_number() OVER (PARTITION BY held.url ORDER BY {BEST}) = 1
    ORDER BY body.file, body.record
"""


def _read_forms(db: duckdb.DuckDBPyConnection, archives: Archives, readers: Pool, progress: Progress) -> None:
    slices = db.execute(
        f"SELECT file, min(rowid), max(rowid) FROM pages GROUP BY file, rowid // {_SHARD_PAGES}"
    ).fetchall()

    def shards() -> Iterator[_Shard]:
        for done, (file, first, last) in enumerate(slices):
            progress("Reading forms", done, len(slices))
            rows = db.sql(
                f"SELECT * EXCLUDE (file) FROM pages WHERE rowid BETWEEN {first} AND {last} ORDER BY record"
            )
            yield _Shard(archives.sources[file], pack_rows(batches(rows)))

    db.from_arrow(_FORMS.batch([])).create(_FORMS.name)
    for results in readers.run(read_shard, shards()):
        db.from_arrow(results.rows).insert_into(_FORMS.name)


def read_shard(shard: _Shard, emit: Emit) -> None:
    """A form that many of a site's pages show is emitted once, with their number."""
    firsts: dict[tuple[str, str, str], tuple[object, ...]] = {}
    sightings: dict[tuple[str, str, str], int] = {}
    for site, url, reply in _replies(shard):
        for form in read_outline(reply.body, url, headers=reply.headers).forms:
            key = (site, form.identity, str(form.kind))
            sightings[key] = sightings.get(key, 0) + 1
            if key not in firsts:
                about = (form.action, form.method, form.kind, form.database, form.to_json(), form.score)
                firsts[key] = (site, url, form.identity, *about)
    outbox = Outbox(_FORMS, emit)
    for key, row in firsts.items():
        outbox.add((*row, sightings[key]))
    outbox.flush()


def _replies(shard: _Shard) -> Iterator[tuple[str, str, Reply]]:
    with shard.source.open() as file:
        archive = Archive(file)
        for (record, offset, stored_url, kind), pages in groupby(
            unpack_rows(shard.pages), lambda row: row[:4]
        ):
            records = archive.from_record(record, offset, stored_url)
            if kind != CaptureKind.VISIT:
                reply = read_reply(records)
                yield from ((site, url, reply) for *_, url, site in pages if reply.answered)
            elif heard := read_own(records):
                site, replies = next(pages)[-1], heard.journal.replies.items()
                yield from ((site, request.url, it) for request, it in replies if it.status == 200)


def _crawls_sql(step: int) -> str:
    """As in a crawl, a form has the kind that it was most often given."""
    return f"""
        WITH kinds AS (
            SELECT host, identity, sum(sightings) AS sightings, arg_min({{
                'url': url, 'depth': NULL::SMALLINT, 'action': action, 'method': method, 'kind': kind,
                'score': score, 'database': database, 'form': form
            }}, (length(url), url)) AS found
            FROM {_FORMS.name} GROUP BY host, identity, kind
        ), found_forms AS (
            SELECT host, list(found ORDER BY found.url, identity) AS forms
            FROM (SELECT host, identity, arg_max(found, (sightings, found.kind)) AS found FROM kinds GROUP BY ALL)
            GROUP BY host
        )
        SELECT host, {step} AS step, '{VisitState.DONE}' AS state, outcome, url, coalesce(forms, []) AS forms,
               coalesce(held, 0) AS pages, coalesce(held, 0) AS pages_seen
        FROM sites LEFT JOIN found_forms USING (host)
        LEFT JOIN (SELECT site AS host, count(*) AS held FROM pages GROUP BY site) USING (host)
        WHERE distinct_site
    """
