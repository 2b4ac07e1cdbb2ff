"""Labels from the audit's CSV, as a person edited it and a spreadsheet saved it."""

import csv
import re
from collections.abc import Container, Iterator
from itertools import chain
from pathlib import Path

from webcensus.deepweb.audit.labels import Label
from webcensus.errors import InputError
from webcensus.names.clean import InvalidName, clean_name
from webcensus.names.entries import ListFault
from webcensus.names.source import read_blocks

HOST, DEEP, DATABASES = "host", "deep", "databases"
YES, NO, SKIP = "yes", "no", "skip"

# These include the words that spreadsheets in these languages write for TRUE and FALSE.
_SPELLINGS = {
    True: "yes y true t 1 x ✓ ✔ да д истина так ja j wahr waar oui vrai sí si verdadero vero sim verdadeiro tak prawda",
    False: "no n false f 0 нет н ложь ні nein falsch nee nej onwaar non faux falso não nao nie fałsz",
    None: "skip",
}
_MEANINGS = {word: meaning for meaning, words in _SPELLINGS.items() for word in words.split()}
_SEPARATORS = ",;\t|"
# A spreadsheet may show 2 as 2.00. 2.000 is refused, because it could as well mean two thousand.
_WHOLE = re.compile(r"([0-9]{1,6})(?:[.,]00?)?")


class _RowFault(Exception):
    """What is wrong with a row, and what to do about it."""


def read_labels(path: Path, known: Container[str]) -> list[Label]:
    """The labels of the file, which must all be clear and for `known` hosts. A row without one is passed over."""
    labels: dict[str, tuple[int, Label]] = {}
    for line, cells in _rows(path):
        try:
            if label := _label(cells, known):
                first_line, first = labels.setdefault(label.host, (line, label))
                if first != label:
                    raise _RowFault(f"{label.host} has another label on line {first_line}: keep one")
        except _RowFault as fault:
            raise InputError(f"{path}, line {line}: {fault}") from None
    if not labels:
        raise InputError(
            f"{path} has no labels: write {YES} or {NO} in its column {DEEP}, and save it as CSV"
        )
    return [label for _, label in labels.values()]


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row below the header: its first line's number, and its cells by title."""
    try:
        lines = [f"{line}\n" for line in chain.from_iterable(read_blocks(path))]
    except ListFault as fault:
        raise InputError(f"{path}: {fault}") from None
    header, separator, titles = _header(path, lines)
    reader = csv.reader(lines[header:], delimiter=separator, skipinitialspace=True, strict=True)
    line = header + 1
    try:
        for cells in reader:
            if _titles(cells) != titles:  # two people's files, joined, have two headers
                yield line, dict(zip(titles, map(str.strip, cells), strict=False))
            line = header + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quote is out of place ({error}): save it as CSV again"
        ) from None


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            titles = _titles(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
            if HOST in titles and DEEP in titles:
                for title in (HOST, DEEP, DATABASES):
                    if titles.count(title) > 1:
                        raise InputError(f"{path}, line {number}: two columns are called {title}: rename one")
                return number, separator, titles
    raise InputError(
        f"{path} has no header with the columns {HOST} and {DEEP}: keep the one that audit wrote"
    )


def _titles(cells: list[str]) -> list[str]:
    return [cell.strip().removeprefix("\ufeff").casefold() for cell in cells]


def _label(cells: dict[str, str], known: Container[str]) -> Label | None:
    name, word, count = (cells.get(title, "") for title in (HOST, DEEP, DATABASES))
    if not word and not (count and name):
        return None
    try:
        host = clean_name(name)
    except InvalidName:
        host = ""
    if host not in known:
        raise _RowFault(
            f"{name!r} is no site of this survey's deep-web sample: mend the name, or delete the row"
        )
    label = Label(host, _meaning(word), _count(count))
    if label.is_contradictory:
        raise _RowFault(f"{DEEP} is {word!r} but {DATABASES} is {count!r}: mend one of them")
    return label


def _meaning(word: str) -> bool | None:
    plain = whole[1] if (whole := _WHOLE.fullmatch(word)) else word.casefold()
    if plain not in _MEANINGS:
        raise _RowFault(
            f"the label {word!r} is unclear: write {YES}, {NO}, or {SKIP} if you cannot tell, and save as CSV (UTF-8)"
        )
    return _MEANINGS[plain]


def _count(text: str) -> int | None:
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if text:
        raise _RowFault(f"{text!r} is no number of databases: write a whole number, or leave it empty")
    return None
