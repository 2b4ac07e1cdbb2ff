"""Look-ups in a text table of address ranges."""

import csv
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import TextIO

from webcensus.facts.network.places import NOWHERE, DatabaseFault, Place, read_place
from webcensus.facts.network.ranges.layout import (
    BAD_RANGE,
    NOT_A_DATABASE,
    PFX2AS,
    Layout,
    find_layout,
    split,
)

LOCATIONS = "*-Locations-*.csv"

MAX_LINE = 8192

_SAMPLE_LINES = 200
_MEND = "mend that line, or download the file again"


def look_up(path: Path, numbers: Sequence[int], beside: Path) -> list[Place]:
    """The place of each of the sorted `numbers`. `beside` is where MaxMind's file of locations would be.

    The table streams past the addresses, so it needs no order, and only the ranges that hold one are kept.
    """
    hits = []
    for first, last, place in _ranges(path, beside):
        start = bisect_left(numbers, first)
        if start < len(numbers) and numbers[start] <= last:
            hits.append((last - first, start, bisect_right(numbers, last, start), place))
    places = [NOWHERE] * len(numbers)
    # The narrowest range is painted last, and of equal ones the earliest.
    hits.sort(key=itemgetter(0))
    for _, start, end, place in reversed(hits):
        places[start:end] = [place] * (end - start)
    return places


def _open(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace")


def _lines(file: TextIO) -> Iterator[str]:
    for count, line in enumerate(iter(partial(file.readline, MAX_LINE + 2), ""), 1):
        if len(line) > MAX_LINE + 1:
            raise DatabaseFault(f"{NOT_A_DATABASE} (line {count} is longer than {MAX_LINE:,} characters)")
        yield line


def _ranges(path: Path, beside: Path) -> Iterator[tuple[int, int, Place]]:
    with _open(path) as file:
        lines = _lines(file)
        head = list(islice(lines, _SAMPLE_LINES))
        layout = find_layout(head)
        place_of = _place_reader(layout, beside)
        delimiter, span, at = layout.delimiter, layout.notation.span, layout.at
        for count, line in enumerate(chain(head[layout.first_row :], lines), layout.first_row + 1):
            cells = []
            try:
                cells = split(line, delimiter)
                first, last = span(cells, at)
            except BAD_RANGE:
                # An IPv4 and an IPv6 file that were joined have the header twice.
                if line.startswith("#") or not line.strip(delimiter + ' "\n\x1a') or cells == layout.header:
                    continue
                raise DatabaseFault(
                    f"line {count} has no address range ({line.strip()[:80]!r}): {_MEND}"
                ) from None
            try:
                yield first, last, place_of(cells)
            except ValueError as error:
                raise DatabaseFault(f"line {count}: {error}: {_MEND}") from None


def _place_reader(layout: Layout, beside: Path) -> Callable[[list[str]], Place]:
    columns = [layout.asn, layout.name, layout.country, *layout.geonames]
    # Cells that a row lacks, and columns that the table lacks, are read from the padding.
    padding = [""] * (2 + max(place or 0 for place in columns))
    pick = itemgetter(*(-1 if place is None else place for place in columns))
    countries = _countries(beside) if layout.geonames else {}

    @cache
    def place(asn: str, name: str, country: str, *geonames: str) -> Place:
        if layout.notation != PFX2AS and re.fullmatch(r"\d{1,3}(,\d{3})+", asn.strip()):
            raise ValueError(f"{asn!r} may be one AS number or several")
        return read_place(asn, name, next(filter(None, map(countries.get, geonames)), country))

    return lambda cells: place(*pick(cells + padding))


def _countries(folder: Path) -> dict[str, str]:
    countries = {}
    # Each language's file has the same codes.
    for path in sorted(folder.glob("*-Locations-en.csv")):
        with _open(path) as file:
            for row in csv.DictReader(file):
                if row.get("country_iso_code") and row.get("geoname_id"):
                    countries[row["geoname_id"]] = row["country_iso_code"]
    if not countries:
        raise DatabaseFault(
            "gives countries as geoname ids: put MaxMind's -Locations-en.csv beside it, or give the whole zip"
        )
    return countries
