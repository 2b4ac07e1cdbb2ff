"""Erasing from a survey's tables, by what each column is declared to hold.

In every row a forgotten name gives way to its stand-in. The name's own rows also lose all that is not safe.
"""

import codecs
import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from webcensus.audits.sheet import without_hosts
from webcensus.erasure.traces import Traces, mentioning
from webcensus.errors import InputError
from webcensus.facts.category.rulebook import parking_service
from webcensus.facts.core.declaration import Declaration
from webcensus.names.clean import registrable_domain
from webcensus.names.stand_ins import StandIns
from webcensus.observe.visit.reading import ERASED, READ_BY
from webcensus.present.report.kept import kept_reports
from webcensus.present.report.publish import STALE_PAGE
from webcensus.store.folder import Folder
from webcensus.store.personal import Holds, Keeps, holds
from webcensus.store.stale import reports_in
from webcensus.store.tables import HOSTS, INVALID

Row = dict[str, Any]

_HOST = re.compile(r"(?<![\w.-])(?:[a-z0-9_-]+\.)+[a-z][a-z0-9-]*", re.IGNORECASE)
_ORIGIN = re.compile(r"(https?://)(?:[^/@?#]*@)?(\[[^\]]*\]|[^/:?#]*)(:\d+)?", re.IGNORECASE)
_SERVER = re.compile("(?m)^server: (.*)")
_KEYS = ("host", "key", "family", "unit")  # the columns that tell whose a row is


@dataclass(frozen=True)
class Scrubber:
    """A `Change` of one table's rows."""

    table: str
    stand_ins: StandIns
    traces: Traces

    def __call__(self, rows: pa.RecordBatch) -> pa.RecordBatch | None:
        places = sorted(set().union(*(self._touched(name, rows[name]) for name in rows.schema.names)))
        old = rows.take(pa.array(places, pa.int64())).to_pylist()
        new = list(map(self.row, old))
        if new == old:
            return None
        order = list(range(len(rows)))
        for at, place in enumerate(places):
            order[place] = len(rows) + at
        return pa.concat_batches([rows, pa.RecordBatch.from_pylist(new, rows.schema)]).take(order)

    def row(self, row: Row) -> Row:
        traces, host = self.traces, row.get("host")
        is_own = host in traces.own or (host in traces.showing and "title" in row)
        if host is None:
            is_own = row.get("key") in traces.own | traces.templates
        if self.table == INVALID.name:
            is_own = self._replaced(row["text"]) != row["text"]
        if self.table == HOSTS:
            return {name: self._column_of_hosts(name, value, host, is_own) for name, value in row.items()}
        new = self._record(row, is_own)
        if traces.kept and row.get("kept"):
            new["kept"] = [self._kept(*cell, host) for cell in zip(traces.kept, row["kept"], strict=True)]
        if new.get("facts") and (is_own or host in traces.framing):
            new["facts"] = json.dumps(json.loads(new["facts"]) | {ERASED: True})
        return new

    def unit(self, key: str) -> str:
        """A family, or a family and an address."""
        family, at, address = key.partition("@")
        return (self.traces.families.get(family) or self.stand_ins.text(family)) + at + address

    def _touched(self, name: str, values: pa.Array) -> set[int]:
        """The rows that may change because of this column."""
        if name == "journal" and self.table != HOSTS:
            return set(pc.indices_nonzero(pc.is_valid(values)).to_pylist())
        places = mentioning(values, self.stand_ins)
        if name in _KEYS and pa.types.is_string(values.type):
            keys = pc.list_element(pc.split_pattern(values, "@"), 0)
            places.update(pc.indices_nonzero(pc.is_in(keys, self.traces.keys)).to_pylist())
        return places

    def _column_of_hosts(self, name: str, value: Any, host: str | None, is_own: bool) -> Any:
        """A kept column or a user's fact may have the name of another table's column."""
        if name in self.traces.kept:
            return self._kept(name, value, host)
        if name == "family":
            return self.unit(value)
        if not is_own:
            return self._replaced(value)
        return self._erased(name, self.traces.fact_columns.get(name) or holds(name), value)

    def _record(self, record: Row, is_own: bool) -> Row:
        return {name: self._column(name, value, is_own) for name, value in record.items()}

    def _column(self, name: str, value: Any, is_own: bool) -> Any:
        if value is None:
            return None
        if isinstance(value, list) and value and isinstance(value[0], dict):
            # A form or a request belongs to the site that its URL is on, whoever framed that.
            return [self._record(inner, is_own or self._is_own_url(inner.get("url"))) for inner in value]
        if name == "journal":  # it has pages in it, compressed. Its task begins again.
            return None
        if name in ("family", "unit"):
            return self.unit(value)
        if not is_own:
            return self._replaced(value)
        if name == "facts":
            return json.dumps(self._readings(json.loads(value)))
        if name in ("headers", "first_headers"):  # having some is what makes a name a site
            server = _SERVER.search(value)
            return server[0] if server and server[1] in self.traces.safe.get("server", ()) else ""
        return self._erased(name, holds(name, self.table), value)

    def _erased(self, name: str, held: Holds, value: Any) -> Any:
        """What stays of a value in a forgotten name's own row."""
        if value is None or held is Holds.TEXT:
            return None
        if isinstance(value, list):
            return [self._erased(name, held, item) for item in value]
        match held:
            case Holds.HOST:
                return _HOST.sub(lambda host: self._host(host[0].lower()), value)
            case Holds.URL:
                origin = _ORIGIN.match(value)
                return origin and f"{origin[1]}{self._erased(name, Holds.HOST, origin[2])}{origin[3] or ''}/"
            case Holds.VALUE if self.stand_ins.covers(str(value)):  # a domain that is its own operator
                return self._replaced(value)
            case Holds.VALUE if str(value) not in self.traces.safe.get(name, ()):
                # A value of its own keeps the counts of all other rows as they were.
                return self.stand_ins.made_up(value) if isinstance(value, str) else None
        return self._replaced(value)

    def _host(self, host: str) -> str:
        if (replaced := self.stand_ins.text(host)) != host and self.stand_ins.covers(host):
            return replaced
        if registrable_domain(host) in self.traces.domains:  # redirects within a domain decide its use
            return replaced
        return parking_service([host], "") or self.stand_ins.of_other(host)

    def _readings(self, stored: Mapping[str, Any]) -> Row:
        """Those of a visit. Only a fact that the survey declares keeps its reading."""
        facts: dict[str, Declaration] = {fact.key: fact for fact in self.traces.facts}
        readings = {key: value for key, value in stored.items() if key in (READ_BY, ERASED)}
        for key, reading in stored.items():
            if key in facts and isinstance(reading, list):
                names = (column.name for column in facts[key].columns)
                readings[key] = [
                    self._erased(name, self.traces.fact_columns[name], value)
                    for name, value in zip(names, reading, strict=True)
                ]
        return readings

    def _kept(self, name: str, value: str | None, host: str | None) -> str | None:
        if host in self.traces.own and value not in self.traces.kept[name]:
            return None
        return value and self.stand_ins.text(value)

    def _is_own_url(self, url: str | None) -> bool:
        origin = _ORIGIN.match(url or "")
        return bool(origin and self.stand_ins.covers(origin[2].lower()))

    def _replaced(self, value: Any) -> Any:
        match value:
            case str() if value in self.traces.found_through_them:
                return self.stand_ins.of_other(value)
            case str():
                return self.stand_ins.text(value)
            case bytes():
                return self.stand_ins.content(value)
            case list():
                return list(map(self._replaced, value))
        return value


# Erasing from the files of a survey that are neither tables nor pages, by what each is declared to hold.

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
