"""`forget`: a survey with made-up names in place of some real ones, and with the same figures."""

import codecs
import contextlib
import json
import re
import secrets
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from webcensus.audits.sheet import without_hosts
from webcensus.erasure.scrubbing import Scrubber
from webcensus.erasures import Erasure
from webcensus.errors import InputError
from webcensus.estimators.sample import u
from webcensus.names.clean import given_name, public_suffix
from webcensus.names.stand_ins import MARK, StandIns
from webcensus.observe.archives.records import LEFT_OUT_FIELD, NAME_FIELD, closing_record
from webcensus.options.commands import DEFAULT_SEED
from webcensus.present.report.publish import STALE_PAGE, renew_report
from webcensus.progress import log
from webcensus.store.commits import ARCHIVE_SIZE, committed_archive_size
from webcensus.store.database import literal, stream
from webcensus.store.folder import (
    ARCHIVE,
    AUDIT_RULES,
    DISCOVERED,
    FOUND_HOSTS,
    MANIFEST,
    PAGES,
    REPORT,
    REPORT_OPTIONS,
    Folder,
    replace_files,
    surveys_in,
)
from webcensus.store.manifest import Manifest
from webcensus.store.opening import open_to_write
from webcensus.store.pages import SCHEMA, split_hashes
from webcensus.store.rewriting import needs_change, rewrite
from webcensus.store.tables import AUDIT, CATEGORY_LABELS, HOSTS, VISITS
from webcensus.unpacking import zstd
from webcensus.www import without_www

MOST_NAMES = 1000


class Forgotten(NamedTuple):
    """What `forget` did to one survey."""

    path: Path
    names: int
    """How many names of its list were replaced."""
    visits: int
    """How many stored visits were dropped, because they were of such a name or mention one."""


def forget_names(path: Path, names: Sequence[str], clear: Sequence[str]) -> list[Forgotten]:
    """In a folder of surveys a name gets one stand-in, so that the months still compare."""
    stand_ins = StandIns(_checked(names), secrets.token_hex(16))
    folders = [Folder.open_finished(survey) for survey in surveys_in(path) or [path]]
    cleared = {column.lower() for column in clear}
    kept = {column for folder in folders for column in folder.manifest.kept_columns}
    if unknown := sorted(cleared - kept):
        raise InputError(f"--clear {unknown[0]}: the kept columns are {', '.join(sorted(kept)) or 'none'}")
    return [_forget(folder, stand_ins, cleared) for folder in folders]


def _checked(names: Sequence[str]) -> set[str]:
    """A name and its `www.` go together, and a name that is under another needs no entry."""
    if not 0 < len(names) <= MOST_NAMES:
        raise InputError(f"give from 1 to {MOST_NAMES:,} names to forget")
    found = set()
    for name in map(given_name, names):
        if public_suffix(f"x.{name}") == name:
            raise InputError(f"{name} is a public suffix: give the names under it, or delete the survey")
        bare = without_www(name)
        found.add(name if public_suffix(f"x.{bare}") == bare else bare)
    return {name for name in found if not any(name.endswith(f".{other}") for other in found)}


def _forget(opened: Folder, stand_ins: StandIns, clear: set[str]) -> Forgotten:
    with open_to_write(opened.path) as folder:
        # What a kill or a damaged disk has left behind may hold the names too.
        folder.drop_analysis()
        for leftover in [*folder.path.rglob("*.damaged"), *folder.path.rglob(".*.draft")]:
            leftover.unlink()
        with folder.connect(writer=True) as db:
            own, scrubber = _plan(db, folder, stand_ins, clear)
            manifest = _manifest(db, folder, stand_ins, scrubber, own)
        staged = folder.work / "staged"
        staged.mkdir()
        visits, notes = _stage_pages(folder, staged, stand_ins)
        for file in [*folder.path.glob("*.parquet"), *folder.path.glob("*/[0-9]*.parquet")]:
            change = partial(scrubber, of_hosts=file.stem == HOSTS)
            if file in notes or needs_change(file, change):
                rewrite(file, _place(staged, folder, file), change, notes.get(file))
        _stage_texts(folder, staged, stand_ins)
        _stage_sheets(folder, staged, stand_ins)
        (staged / MANIFEST).write_text(manifest.to_json(), encoding="utf-8")
        replace_files(folder.path, staged)
    renew_report(Folder.open(folder.path))
    if manifest.command == "import":
        log.warning(
            f"the archives of {folder.path} are not changed, and `analyse` or `deep` reads them again"
        )
    return Forgotten(folder.path, len(own), visits)


def _plan(
    db: DuckDBPyConnection, folder: Folder, stand_ins: StandIns, clear: set[str]
) -> tuple[list[str], Scrubber]:
    """The listed names that are to be forgotten, and what replaces them in tables."""
    mentions = f"regexp_matches(host, {literal(stand_ins.pattern)})"
    rows = db.execute(f"SELECT host, domain FROM hosts WHERE {mentions}").fetchall()
    own = [host for host, _ in rows if stand_ins.covers(host)]
    stand_ins.spared = {host for host, _ in rows if not stand_ins.covers(host)}
    stand_ins.spared |= {
        domain for host, domain in rows if host in stand_ins.spared and stand_ins.is_in(domain.encode())
    }
    db.execute("CREATE TABLE own AS SELECT unnest(?::TEXT[]) AS host", [own])
    alone = """
        SELECT family FROM hosts WHERE family IN (SELECT family FROM hosts SEMI JOIN own USING (host))
        GROUP BY family HAVING bool_and(host IN (FROM own))
    """
    # A key that is itself a name changes as that name does: an audit's `unit` may be either.
    families = {
        family: stand_ins.label(family) for family in stream(db, alone) if not stand_ins.covers(family)
    }
    cleared = {name: at for at, name in enumerate(folder.manifest.kept_columns) if name in clear}
    return own, Scrubber(stand_ins, families, cleared)


def _manifest(
    db: DuckDBPyConnection, folder: Folder, stand_ins: StandIns, scrubber: Scrubber, own: Sequence[str]
) -> Manifest:
    """An audit takes its sample in an order that the names decide, so one that has begun keeps their places."""
    old = folder.manifest
    new = Manifest(**json.loads(stand_ins.text(old.to_json())))
    seed = old.settings.get("seed", DEFAULT_SEED)
    if folder.files(CATEGORY_LABELS):
        new.audit_places |= {stand_ins.text(host): u(seed, "category audit", host) for host in own}
    if new.deep and folder.files(AUDIT):
        units = (unit for unit in stream(db, "SELECT unit FROM deep_units") if scrubber.unit(unit) != unit)
        places = {scrubber.unit(unit): u(new.deep["seed"], "audit", unit) for unit in units}
        new.deep["audit_places"] = (new.deep.get("audit_places") or {}) | places
    new.forgotten += [Erasure(name, stand_ins.key).entry for name in sorted(stand_ins.names)]
    if new.network:  # nobody must be sent to a stand-in, which a stranger could register
        barred = {MARK + stand_ins.text(host).rpartition(MARK)[2] for host in own}
        new.network["excluded_names"] = sorted({*new.network["excluded_names"], *barred})
    return new


def _stage_pages(
    folder: Folder, staged: Path, stand_ins: StandIns
) -> tuple[int, dict[Path, dict[bytes, bytes]]]:
    """It gives the number of visits dropped, and new metadata for the part that says how long the WARC is."""
    dropped = 0
    notes = {}
    if (folder.path / PAGES).exists():
        dropped += _copy_store(folder.path / PAGES, staged / PAGES, stand_ins)
    if (folder.path / ARCHIVE).exists():
        visits, size = _copy_warc(
            folder.path / ARCHIVE, staged / ARCHIVE, stand_ins, committed_archive_size(folder)
        )
        dropped += visits
        if parts := folder.files(VISITS):
            notes[parts[-1]] = (pq.read_schema(parts[-1]).metadata or {}) | {ARCHIVE_SIZE: b"%d" % size}
    return dropped, notes


def _stage_texts(folder: Folder, staged: Path, stand_ins: StandIns) -> None:
    for path in (folder.path / DISCOVERED, folder.path / FOUND_HOSTS):
        if path.exists():
            with path.open() as lines, (staged / path.name).open("w") as out:
                out.writelines(line for line in lines if stand_ins.text(line) == line)
    for path in (folder.path / AUDIT_RULES).glob("*.tsv"):
        _place(staged, folder, path).write_text(stand_ins.text(path.read_text("utf-8")), "utf-8")
    if (folder.path / REPORT_OPTIONS).exists():
        options = (folder.path / REPORT_OPTIONS).read_text("utf-8", "replace")
        with contextlib.suppress(ValueError):  # escapes would hide a name in another script
            options = json.dumps(json.loads(options), ensure_ascii=False)
        (staged / REPORT_OPTIONS).write_text(stand_ins.text(options), "utf-8", "backslashreplace")
    if (folder.path / REPORT).exists():
        (staged / REPORT).write_text(STALE_PAGE, "utf-8")


def _stage_sheets(folder: Folder, staged: Path, stand_ins: StandIns) -> None:
    """An audit's sheet may hold a person's edits, so it loses only the names' own rows."""
    for path in folder.path.glob("audit*.csv"):
        try:
            before = without_hosts(path, lambda _: False)
            after = stand_ins.text(without_hosts(path, stand_ins.covers))
        except InputError as fault:
            if stand_ins.is_in(path.read_bytes().replace(b"\0", b"")):  # in UTF-16 too
                raise InputError(
                    f"a name cannot be erased from a sheet, so mend or delete that: {fault}"
                ) from None
            continue
        if after != before:
            has_mark = path.read_bytes().startswith(codecs.BOM_UTF8)
            (staged / path.name).write_text(after, "utf-8-sig" if has_mark else "utf-8", "surrogateescape")


def _place(staged: Path, folder: Folder, path: Path) -> Path:
    target = staged / path.relative_to(folder.path)
    target.parent.mkdir(exist_ok=True)
    return target


# Copies of a survey's page store and WARC, without the visits that mention a forgotten name.


def _copy_store(path: Path, target: Path, stand_ins: StandIns) -> int:
    """It gives the number of visits that were left out. A new file has nothing of them in its free space."""

    def mentions(packed: bytes) -> bool:
        with contextlib.suppress(zstd.ZstdError, TypeError):
            return stand_ins.is_in(zstd.decompress(packed))
        return True  # what cannot be read is of no use

    dropped = 0
    try:
        with (
            contextlib.closing(sqlite3.connect(path)) as old,
            contextlib.closing(sqlite3.connect(target)) as new,
        ):
            old.executescript(SCHEMA)
            new.executescript(SCHEMA)
            tainted = {key for key, packed in old.execute("SELECT * FROM contents") if mentions(packed)}
            for host, step, note, hashes in old.execute("SELECT * FROM visits"):
                if stand_ins.covers(host) or mentions(note) or not tainted.isdisjoint(split_hashes(hashes)):
                    dropped += 1
                    continue
                new.execute("INSERT INTO visits VALUES (?, ?, ?, ?)", (host, step, note, hashes))
                for key in split_hashes(hashes):
                    if not new.execute("SELECT 1 FROM contents WHERE hash = ?", [key]).fetchone():
                        found = old.execute("SELECT * FROM contents WHERE hash = ?", [key])
                        new.executemany("INSERT INTO contents VALUES (?, ?)", found)
            new.commit()
    except sqlite3.Error as error:
        raise InputError(
            f"{path} cannot be copied ({error}): make room, or drop it with `webcensus prune`"
        ) from None
    return dropped


class _PackedRecord(NamedTuple):
    offset: int
    packed: bytes
    plain: bytes

    def field(self, name: str) -> str | None:
        found = re.search(rb"(?m)^%b: *(.*?)\r?$" % name.encode(), self.plain.partition(b"\r\n\r\n")[0])
        return found[1].decode() if found else None


def _copy_warc(path: Path, target: Path, stand_ins: StandIns, committed: int) -> tuple[int, int]:
    """It gives the number of visits that were left out, and the new length of the first `committed` bytes."""
    dropped = size = 0
    with target.open("wb") as out:
        for name, group in groupby(_records(path), lambda record: record.field(NAME_FIELD)):
            records = list(group)
            if name and any(stand_ins.is_in(record.plain) for record in records):
                dropped += 1
                continue
            for record in records:
                out.write(_closing(record, stand_ins) if stand_ins.is_in(record.plain) else record.packed)
                if record.offset < committed:
                    size = out.tell()
    return dropped, size


def _closing(record: _PackedRecord, stand_ins: StandIns) -> bytes:
    """The one record with names that belongs to no visit."""
    hosts = stand_ins.text(record.plain.partition(b"\r\n\r\n")[2].decode()).split()
    return closing_record(hosts, int(record.field(LEFT_OUT_FIELD) or 0))


def _records(path: Path) -> Iterator[_PackedRecord]:
    """Each is a gzip member of its own. One that a kill cut off was never committed, and is left out."""
    offset = 0
    rest = b""
    with path.open("rb") as file:
        while True:
            member = zlib.decompressobj(wbits=31)
            packed, plain = [], []
            while not member.eof:
                if not (block := rest or file.read(2**16)):
                    return
                try:
                    plain.append(member.decompress(block))
                except zlib.error:
                    raise InputError(
                        f"{path} is damaged: restore it, or drop it with `webcensus prune --warc`"
                    ) from None
                rest = member.unused_data
                packed.append(block[: len(block) - len(rest)])
            record = _PackedRecord(offset, b"".join(packed), b"".join(plain))
            yield record
            offset += len(record.packed)
