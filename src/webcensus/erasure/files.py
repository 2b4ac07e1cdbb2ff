"""Erasing from the files of a survey that are neither tables nor pages, by what each is declared to hold."""

import codecs
import contextlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from webcensus.audits.sheet import without_hosts
from webcensus.erasure.traces import Traces
from webcensus.errors import InputError
from webcensus.names.stand_ins import StandIns
from webcensus.present.report.kept import kept_reports
from webcensus.present.report.publish import STALE_PAGE
from webcensus.store.folder import Folder
from webcensus.store.personal import Keeps
from webcensus.store.stale import reports_in

_LARGEST_SEARCHED = 64 * 2**20  # bytes, of a file that is not ours


def erased(path: Path, kind: Keeps | None, stand_ins: StandIns, traces: Traces) -> bytes | None:
    """What is to replace a file. It is None for one that stays as it is."""
    match kind:
        case Keeps.HOSTS:
            lines = path.read_text("utf-8").splitlines()
            hosts = (host for host in lines if host not in traces.own and stand_ins.text(host) == host)
            return "".join(f"{host}\n" for host in hosts).encode()
        case Keeps.RULES:
            rows = (_without_title(row, traces) for row in path.read_bytes().splitlines(keepends=True))
            return stand_ins.content(b"".join(rows))
        case Keeps.SETTINGS:
            return _settings(path, stand_ins, traces)
        case Keeps.SHEET:
            return _sheet(path, stand_ins, traces)
    return None


def emptied_reports(folder: Folder, stand_ins: StandIns) -> Iterator[tuple[Path, bytes]]:
    """Our reports and their tables that have a name. Those whose options are kept are written again afterwards."""
    for page in reports_in(folder.path):
        if mentions(page, stand_ins):
            yield page, STALE_PAGE.encode()
    tables = {folder.path / name for report in kept_reports(folder) for name in report.csv_files}
    yield from ((path, b"") for path in still_naming(tables & {*folder.path.rglob("*.csv")}, stand_ins))


def mentions(path: Path, stand_ins: StandIns) -> bool:
    if path.stat().st_size > _LARGEST_SEARCHED:
        return False
    return stand_ins.is_in(path.read_bytes())


def still_naming(paths: Iterable[Path], stand_ins: StandIns) -> Iterator[Path]:
    """Those of the files that have a name."""
    for path in paths:
        with contextlib.suppress(OSError):
            if path.is_file() and mentions(path, stand_ins):
                yield path


def _without_title(row: bytes, traces: Traces) -> bytes:
    """The label of a template has a page's title for its note."""
    cells = row.split(b"\t")
    return b"\t".join([*cells[:2], b"\n"]) if cells[0].decode(errors="replace") in traces.templates else row


def _settings(path: Path, stand_ins: StandIns, traces: Traces) -> bytes:
    def without_title(record: dict[str, object]) -> dict[str, object]:
        return record | {"note": ""} if record.get("template") in traces.templates else record

    text = path.read_text("utf-8", "replace")
    with contextlib.suppress(ValueError):  # escapes would hide a name in another script
        text = json.dumps(json.loads(text, object_hook=without_title), indent=1, ensure_ascii=False)
    return stand_ins.text(text).encode(errors="backslashreplace")


def _sheet(path: Path, stand_ins: StandIns, traces: Traces) -> bytes | None:
    """It may hold a person's edits, so it loses only the names' rows, and what other rows show of their pages."""
    try:
        before = without_hosts(path, lambda _: False)
        after = stand_ins.text(without_hosts(path, stand_ins.covers, traces.showing | traces.framing))
    except InputError as fault:
        if path.name.startswith("audit") and mentions(path, stand_ins):
            raise InputError(
                f"a name cannot be erased from a sheet, so mend or delete that: {fault}"
            ) from None
        return None
    has_mark = path.read_bytes().startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return None if after == before else after.encode("utf-8-sig" if has_mark else "utf-8", "surrogateescape")
