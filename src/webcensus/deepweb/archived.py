"""The deep web of an import: the forms in all the pages that its archives hold. It is a floor, and needs no network."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import Annotated, NamedTuple

import duckdb
import pyarrow as pa

from webcensus.deepweb.sites import derive_sites, store_sample
from webcensus.errors import InputError
from webcensus.facts.category.categories import Category
from webcensus.facts.core.registry import versions
from webcensus.net.messages import Reply
from webcensus.observe.archives.reading import ArchiveReader, CaptureKind, read_reply
from webcensus.observe.archives.replaying import BEST, RESPONSES, SHOWS_PAGE, Archives
from webcensus.observe.archives.shards import read_own
from webcensus.observe.archives.sources import Source
from webcensus.observe.archives.stored import changed_archive
from webcensus.observe.engine.retrying import Todo, fill
from webcensus.observe.engine.shards import Emit, Results, pack_rows, unpack_rows
from webcensus.observe.engine.workers import Pool, local_pool
from webcensus.options.commands import DEFAULT_SEED, DeepKeywords, DeepSampleKeywords, Design
from webcensus.options.declaring import options_of, with_defaults
from webcensus.outcomes import Outcome
from webcensus.page.outline import read_outline
from webcensus.progress import Progress
from webcensus.store.commits import append_missing
from webcensus.store.database import batches, literal, parquet, scalar, stream
from webcensus.store.folder import WORK, Folder
from webcensus.store.manifest import Stage, now
from webcensus.store.stages import label
from webcensus.store.tables import (
    CRAWLS,
    Table,
    VisitState,
    schema_of,
)
from webcensus.store.views import table_views
from webcensus.www import without_www_sql

_SHARD_PAGES = 2000


class _FormRow(NamedTuple):
    """Each shard also gives one row with no form, to say that it is done."""

    shard: int
    host: str | None = None
    url: str | None = None
    identity: str | None = None
    action: str | None = None
    method: str | None = None
    kind: str | None = None
    database: str | None = None
    form: str | None = None
    score: Annotated[float, pa.float32()] = 0.0
    sightings: int = 0


_FORMS = Table(f"{WORK}/archived_forms", schema_of(_FormRow), appended=True)


class _FormShard(NamedTuple):
    number: int
    source: Source
    pages: bytes  # rows of record, offset, stored URL, kind, URL and site, in the order of their records


def count_archived(folder: Folder, given: DeepKeywords, workers: Pool, progress: Progress) -> None:
    for keyword, option in options_of(DeepSampleKeywords).items():
        if given.get(keyword):
            raise InputError(
                f"{option.name} is for a crawl: an import is counted whole, from the pages that it holds"
            )
    if fault := changed_archive(folder):
        raise InputError(fault)
    manifest, archives = folder.manifest, Archives.imported(folder)
    sites_file, pages_file = folder.work / "sites.parquet", folder.work / "pages.parquet"
    progress(label(Stage.DEEP_SAMPLE), 0, None)
    with folder.connect(writer=True) as db:
        names = scalar(db, "SELECT count(*) FROM hosts")
        manifest.deep = {"started": now(), **(manifest.deep or {})}
        manifest.deep |= with_defaults(DeepSampleKeywords, {"budget": names})
        manifest.deep |= {"seed": DEFAULT_SEED, "versions": versions(), "archived": True, "finished": None}
        folder.save()
        # The draw takes every family. Its frame needs an address, which an archive may not have recorded.
        source = folder.hosts().unlabelled().source()
        db.execute(f"CREATE TEMP VIEW hosts AS SELECT * REPLACE (coalesce(ip, host) AS ip) FROM {source}")
        store_sample(folder, db, Design.FAMILIES, DEFAULT_SEED, names)
        db.execute(f"CREATE TABLE sites AS {_SITES}; COPY sites TO {literal(sites_file)}")
        archives.hold(db)
        db.execute(f"COPY ({_PAGES}) TO {literal(pages_file)}")
    sites, pages = parquet([sites_file]), parquet([pages_file])
    _read_forms(archives, pages, workers, progress)
    with folder.connect(writer=True) as db:
        step = len(folder.files(CRAWLS)) + 1
        append_missing(folder, db, CRAWLS, _crawls_sql(sites, pages, _forms_so_far(folder), step))
    derive_sites(folder, sites, Design.FAMILIES, progress)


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


def _forms_so_far(folder: Folder) -> str:
    [(_, select)] = table_views(_FORMS, folder.files(_FORMS), None)
    return f"({select})"


def _read_forms(archives: Archives, pages: str, workers: Pool, progress: Progress) -> None:
    def plan(db: duckdb.DuckDBPyConnection) -> Todo:
        db.execute(f"CREATE TABLE pages AS FROM {pages}")
        slices = f"SELECT file, min(rowid), max(rowid) FROM pages GROUP BY file, rowid // {_SHARD_PAGES} ORDER BY 2"
        spans = db.execute(slices).fetchall()
        done = set(stream(db, f"SELECT DISTINCT shard FROM {_forms_so_far(archives.folder)}"))
        shards = (shard_of(db, number, *span) for number, span in enumerate(spans) if number not in done)
        return Todo(shards, len(done), len(spans), counts_shards=True)

    def shard_of(db: duckdb.DuckDBPyConnection, number: int, file: int, first: int, last: int) -> _FormShard:
        rows = db.sql(
            f"SELECT * EXCLUDE (file) FROM pages WHERE rowid BETWEEN {first} AND {last} ORDER BY record"
        )
        return _FormShard(number, archives.sources[file], pack_rows(batches(rows)))

    with local_pool(workers) as readers:
        fill(
            archives.folder, _FORMS, readers, read_shard, plan, partial(progress, label(Stage.ARCHIVED_FORMS))
        )


def read_shard(shard: _FormShard, emit: Emit) -> None:
    """A form that many of a site's pages show has one row, with their number."""
    firsts: dict[tuple[str, str, str], _FormRow] = {}
    sightings = Counter[tuple[str, str, str]]()
    for site, url, reply in _replies(shard):
        for form in read_outline(reply.body, url, headers=reply.headers).forms:
            key = (site, form.identity, str(form.kind))
            sightings[key] += 1
            if key not in firsts:
                about = (form.action, form.method, form.kind, form.database, form.to_json(), form.score)
                firsts[key] = _FormRow(shard.number, site, url, form.identity, *about)
    rows = [row._replace(sightings=sightings[key]) for key, row in firsts.items()]
    emit(Results(_FORMS.batch([*rows, _FormRow(shard.number)])))


def _replies(shard: _FormShard) -> Iterator[tuple[str, str, Reply]]:
    with shard.source.open() as file:
        archive = ArchiveReader(file)
        for (record, offset, stored_url, kind), pages in groupby(
            unpack_rows(shard.pages), lambda row: row[:4]
        ):
            records = archive.from_record(record, offset, stored_url)
            if kind != CaptureKind.VISIT:
                reply = read_reply(records)
                yield from ((site, url, reply) for *_, url, site in pages if reply.answered)
            elif visit := read_own(records):
                *_, site = next(pages)
                replies = visit.journal.replies.items()
                yield from ((site, request.url, reply) for request, reply in replies if reply.status == 200)


def _crawls_sql(sites: str, pages: str, forms: str, step: int) -> str:
    """As in a crawl, a form has the kind that it was most often given."""
    return f"""
        WITH kinds AS (
            SELECT host, identity, sum(sightings) AS sightings, arg_min({{
                'url': url, 'depth': NULL::SMALLINT, 'action': action, 'method': method, 'kind': kind,
                'score': score, 'database': database, 'form': form
            }}, (length(url), url)) AS found
            FROM {forms} WHERE host NOTNULL GROUP BY host, identity, kind
        ), found_forms AS (
            SELECT host, list(found ORDER BY found.url, identity) AS forms
            FROM (SELECT host, identity, arg_max(found, (sightings, found.kind)) AS found FROM kinds GROUP BY ALL)
            GROUP BY host
        )
        SELECT host, {step} AS step, '{VisitState.DONE}' AS state, outcome, url, coalesce(forms, []) AS forms,
               coalesce(held, 0) AS pages, coalesce(held, 0) AS pages_seen
        FROM {sites} LEFT JOIN found_forms USING (host)
        LEFT JOIN (SELECT site AS host, count(*) AS held FROM {pages} GROUP BY site) USING (host)
        WHERE distinct_site
    """
