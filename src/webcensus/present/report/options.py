"""What a publisher chooses about a report."""

import base64
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from webcensus.errors import InputError
from webcensus.estimators.columns import parse
from webcensus.estimators.measures import Measure
from webcensus.options.commands import SECTIONS, SMALLEST_GROUP, StyleKeywords

MAX_LOGO = 2**20
TABLE_KEYS = "title, by, where, count, sum and join. The other options go above the first [[table]]"
_IMAGES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


@dataclass(frozen=True, slots=True)
class OwnTable:
    """A `[[table]]` of a config file: a title, and a question as `estimate` takes it."""

    title: str
    by: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    count: Measure = Measure.SITES
    sum: str | None = None
    join: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ReportOptions:
    title: str | None = None
    publisher: str | None = None
    logo: str | None = None
    """A data: URL."""
    sections: tuple[str, ...] = SECTIONS
    smallest_group: int = SMALLEST_GROUP
    tables: tuple[OwnTable, ...] = ()


USUAL = ReportOptions()


def report_options(given: StyleKeywords, base: ReportOptions = USUAL) -> ReportOptions:
    """`base` with the given options laid over it."""
    logo = given.get("logo")
    tables: Any = given.get("table")
    return ReportOptions(
        given.get("title") or base.title,
        given.get("publisher") or base.publisher,
        _embedded(Path(logo)) if logo else base.logo,
        tuple(given.get("sections") or base.sections),
        given.get("smallest_group", base.smallest_group),
        tuple(map(_own_table, tables)) if "table" in given else base.tables,
    )


def _own_table(given: Mapping[str, Any]) -> OwnTable:
    """All is checked that needs no survey."""
    title = given.get("title")
    if not (isinstance(title, str) and title.strip()):
        raise InputError('each [[table]] needs a title, as in title = "Domains by registrar"')

    def texts(key: str, *, takes_several: bool = True) -> tuple[str, ...]:
        value = given.get(key)
        values = (
            value if takes_several and isinstance(value, list | tuple) else [] if value is None else [value]
        )
        if not all(isinstance(one, str | os.PathLike) and str(one).strip() for one in values):
            wanted = "a text or a list of texts" if takes_several else "one text"
            raise InputError(f"{key} takes {wanted}, not {value!r:.200}")
        return tuple(map(str, values))

    try:
        if unknown := [key for key in given if key not in OwnTable.__slots__]:
            raise InputError(f"{unknown[0]!r} is no key of a table, which takes {TABLE_KEYS}")
        [count] = texts("count", takes_several=False) or [Measure.SITES]
        by, where, summed = texts("by"), texts("where"), texts("sum", takes_several=False)
        with duckdb.connect() as db:
            for expression in (*by, *where, *summed):
                parse(db, expression)
        files = tuple(map(os.path.abspath, texts("join")))
        if missing := [file for file in files if not Path(file).exists()]:
            raise InputError(f"there is no file {missing[0]} to join")
        return OwnTable(title, by, where, Measure.named(count), next(iter(summed), None), files)
    except InputError as error:
        raise InputError(f"the table {title!r}: {error}") from None


def _embedded(path: Path) -> str:
    """As an image, an SVG runs no script and loads nothing."""
    try:
        with path.open("rb") as file:
            image = file.read(MAX_LOGO + 1)
    except OSError as error:
        raise InputError(f"--logo {path}: {error.strerror}") from None
    kind = next((kind for magic, kind in _IMAGES.items() if image.startswith(magic)), None)
    if kind is None and b"<svg" in image[:4096]:
        kind = "svg+xml"
    if not kind or len(image) > MAX_LOGO:
        raise InputError(f"--logo {path}: give a PNG, JPEG, GIF, WebP or SVG file of at most 1 MiB")
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
