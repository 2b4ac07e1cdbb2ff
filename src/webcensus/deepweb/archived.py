"""The deep web of an import: the forms in all the pages that its archives hold. It is a floor, and needs no network."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import duckdb

from webcensus.deepweb.crawl import found_form
from webcensus.deepweb.sites import derive_sites, store_sample
from webcensus.erasures import is_stand_in_sql
from webcensus.errors import InputError
from webcensus.facts.category.categories import Category
from webcensus.facts.core.registry import versions
from webcensus.net.messages import Reply
from webcensus.observe.archives.reading import CaptureKind
from webcensus.observe.archives.replaying import BEST, RESPONSES, SHOWS_PAGE, Archives, slices_of_files
from webcensus.observe.archives.shards import read_records
from webcensus.observe.archives.sources import Source
from webcensus.observe.archives.stored import changed_archive
from webcensus.observe.engine.retrying import Todo, fill
from webcensus.observe.engine.shards import Emit, Results, pack_rows, unpack_rows
from webcensus.observe.engine.workers import Pool, local_pool
from webcensus.observe.visit.journal import RecordedVisit
from webcensus.options.commands import DEFAULT_SEED, DeepKeywords, DeepSampleKeywords, Design
from webcensus.options.declaring import options_of, with_defaults
from webcensus.outcomes import Outcome
from webcensus.page.outline import read_outline
from webcensus.progress import Progress
from webcensus.store.commits import append_missing
from webcensus.store.database import literal, parquet, scalar, stream
from webcensus.store.folder import WORK, Folder
from webcensus.store.manifest import Stage
from webcensus.store.stages import label
from webcensus.store.tables import CRAWLS, FoundForm, Table, VisitState, schema_of
from webcensus.store.views import table_views
from webcensus.www import without_www_sql

_SHARD_PAGES = 2000
_WANTED = 'site, record, "offset", kind, stored_url, url'


class _FormRow(NamedTuple):
    """A form that many of a site's pages show has one row in a shard, with their number."""

    shard: int
    host: str
    identity: str
    sightings: int
    first: FoundForm


_FORMS = Table(f"{WORK}/archived_forms", schema_of(_FormRow), appended=True)


class _FormShard(NamedTuple):
    number: int
    source: Source
    pages: bytes  # rows of WantedRecord, whose host is the site


def count_archived(folder: Folder, given: DeepKeywords, workers: Pool, progress: Progress) -> None:
    for keyword, option in options_of(DeepSampleKeywords).items():
        if given.get(keyword):
            raise InputError(
                f"{option.name} is for a crawl: an import is counted whole, from the pages that it holds"
            )
    if fault := changed_archive(folder):
        raise InputError(fault)
    archives = Archives.imported(folder)
    sites_file, pages_file = folder.work / "sites.parquet", folder.work / "pages.parquet"
    progress(label(Stage.DEEP_SAMPLE), 0, None)
    with folder.connect(writer=True) as db:
        names = scalar(db, "SELECT count(*) FROM hosts")
        # The draw takes every family. Its frame needs an address, which an archive may not have recorded.
        source = folder.hosts().unlabelled().source()
        db.execute(f"CREATE TEMP VIEW hosts AS SELECT * REPLACE (coalesce(ip, host) AS ip) FROM {source}")
        settings = with_defaults(DeepSampleKeywords, {"budget": names})
        store_sample(folder, db, {**settings, "seed": DEFAULT_SEED, "versions": versions(), "archived": True})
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
        slices = slices_of_files(db, "pages", _SHARD_PAGES)
        # A shard without a form leaves no row, and is read again after a worker's death.
        done = set(stream(db, f"SELECT DISTINCT shard FROM {_forms_so_far(archives.folder)}"))
        shards = (
            _FormShard(number, archives.sources[file], pack_rows(db.sql(f"SELECT {_WANTED} {rows}")))
            for number, (file, rows) in enumerate(slices)
            if number not in done
        )
        return Todo(shards, len(done), len(slices), counts_shards=True)

    report = partial(progress, label(Stage.ARCHIVED_FORMS))
    with local_pool(workers) as readers:
        fill(archives.folder, _FORMS, readers, read_shard, plan, report)


def read_shard(shard: _FormShard, emit: Emit) -> None:
    rows: dict[tuple[str, str, str], _FormRow] = {}
    for site, url, reply in _replies(shard):
        for form in read_outline(reply.body, url, headers=reply.headers).forms:
            key = (site, form.identity, form.kind)
            row = rows.get(key) or _FormRow(shard.number, site, form.identity, 0, found_form(form, url, 0))
            rows[key] = row._replace(sightings=row.sightings + 1)
    emit(Results(_FORMS.batch(list(rows.values()))))


def _replies(shard: _FormShard) -> Iterator[tuple[str, str, Reply]]:
    for page, found in read_records(shard.source, unpack_rows(shard.pages)):
        if isinstance(found, RecordedVisit):
            replies = found.journal.replies.items()
            yield from ((page.host, request.url, reply) for request, reply in replies if reply.status == 200)
        elif found and found.answered:
            yield page.host, page.url, found


def _crawls_sql(sites: str, pages: str, forms: str, step: int) -> str:
    """As in a crawl, a form has the kind that it was most often given.

    A forgotten name's pages are not read. It keeps the crawl that it has, and is otherwise one that we could not tell.
    """
    is_forgotten = is_stand_in_sql("host")
    return f"""
        WITH kinds AS (
            SELECT host, identity, sum(sightings) AS sightings, arg_min({{
                'url': url, 'depth': NULL::SMALLINT, 'action': action, 'method': method, 'kind': kind,
                'score': score, 'database': database, 'form': form
            }}, (length(url), url)) AS found
            FROM {forms} GROUP BY host, identity, kind
        ), found_forms AS (
            SELECT host, list(found ORDER BY found.url, identity) AS forms
            FROM (SELECT host, identity, arg_max(found, (sightings, found.kind)) AS found FROM kinds GROUP BY ALL)
            GROUP BY host
        )
        SELECT host, {step} AS step, '{VisitState.DONE}' AS state,
               if({is_forgotten}, '{Outcome.EXCLUDED}', outcome) AS outcome, url, coalesce(forms, []) AS forms,
               coalesce(held, 0) AS pages, coalesce(held, 0) AS pages_seen
        FROM {sites} LEFT JOIN found_forms USING (host)
        LEFT JOIN (SELECT site AS host, count(*) AS held FROM {pages} GROUP BY site) USING (host)
        WHERE distinct_site AND NOT ({is_forgotten} AND host IN (SELECT host FROM crawls))
    """
