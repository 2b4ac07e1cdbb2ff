"""The text of stored front pages, for a person to judge. No script, picture or markup comes with it."""

from collections.abc import Collection, Iterator
from itertools import groupby
from pathlib import Path

from webcensus.facts.category.read import read_page
from webcensus.net.messages import Purpose, Reply
from webcensus.observe.archives.reading import Archive, CaptureKind, read_reply, scan
from webcensus.observe.archives.replaying import Archives, captures_of
from webcensus.observe.archives.shards import read_own
from webcensus.observe.archives.sources import Source
from webcensus.observe.visit.journal import RecordedVisit
from webcensus.store.folder import ARCHIVE, PAGES, Folder
from webcensus.store.pages import read_visits
from webcensus.store.tables import Capture

MOST_SHOWN = 3000  # characters

_Found = Iterator[tuple[str, RecordedVisit | Reply | None]]


def stored_texts(folder: Folder, hosts: Collection[str]) -> dict[str, str]:
    """A host whose page the survey does not hold is left out."""
    with folder.connect() as db:
        query = "SELECT host, final_url, step FROM visits WHERE host IN (SELECT unnest(?::TEXT[]))"
        visits = db.execute(query, [list(hosts)]).fetchall()
    urls = {host: url for host, url, _ in visits}
    found: _Found = iter(())
    if folder.manifest.command == "import":
        found = _in_imported(folder, urls)
    elif (archive := folder.path / ARCHIVE).exists():
        latest = {
            it.host: it
            for it in scan(Source(str(archive)))
            if it.kind is CaptureKind.VISIT and it.host in urls
        }
        found = _in_archive(Source(str(archive)), sorted(latest.values()))
    elif (folder.path / PAGES).exists():
        stored = read_visits(folder, [(host, step) for host, _, step in visits])
        found = ((it.host, RecordedVisit.unpacked(it)) for it in stored)
    return {host: _text(it, urls[host]) for host, it in found if it}


def _in_imported(folder: Folder, urls: dict[str, str]) -> _Found:
    """The record of a host is the last of our own visits to it, or else the response that its visit ended at."""
    if not all(Path(each["path"]).is_file() for each in folder.manifest.inputs):
        return
    archives = Archives.imported(folder)
    query = f"""
        WITH found AS (
            SELECT host, kind, body FROM chosen WHERE kind = '{CaptureKind.VISIT}'
            UNION ALL
            SELECT host, kind, body FROM wanted JOIN ({captures_of("wanted")}) USING (url) WHERE body NOTNULL
        )
        SELECT body.file, body.record, body."offset", kind, host, body.stored_url FROM found
        QUALIFY row_number() OVER (PARTITION BY host ORDER BY kind <> '{CaptureKind.VISIT}') = 1 ORDER BY ALL
    """
    with folder.connect() as db:
        wanted = "CREATE TABLE wanted AS SELECT unnest($1::TEXT[]) AS host, unnest($2::TEXT[]) AS url"
        db.execute(wanted, [list(urls), list(urls.values())])
        archives.choose(db, among="wanted")
        rows = db.execute(query).fetchall()
    for file, captures in groupby(rows, lambda row: row[0]):
        yield from _in_archive(archives.sources[file], [Capture(*row[1:]) for row in captures])


def _in_archive(source: Source, captures: list[Capture]) -> _Found:
    with source.open() as file:
        archive = Archive(file)
        for it in captures:
            records = archive.from_record(it.record, it.offset, it.url or "")
            yield it.host or "", read_own(records) if it.kind == CaptureKind.VISIT else read_reply(records)


def _text(stored: RecordedVisit | Reply, url: str) -> str:
    if isinstance(stored, Reply):
        replies = {url: stored}
    else:
        heard = [(request, reply) for request, reply in stored.journal.replies.items() if reply.answered]
        replies = {request.url: reply for request, reply in heard if request.url == url}
        replies |= {request.url: reply for request, reply in heard if request.purpose is Purpose.FRAME}
    pages = (read_page(it.body, at, headers=it.headers) for at, it in replies.items() if not it.location)
    lines = (" ".join(line.split()) for page in pages for line in page.visible.text.splitlines())
    return "\n".join(filter(None, lines))[:MOST_SHOWN]
