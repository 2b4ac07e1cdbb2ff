"""Rule files: tables of text that lie beside the code, and a user's rows, which come before the built-in ones."""

import contextlib
import csv
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Generic, TypeVar

from webcensus.errors import InputError

Row = Mapping[str, str]
_Rule = TypeVar("_Rule")
_Choice = TypeVar("_Choice", bound=str)

_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


@dataclass(frozen=True)
class OwnRules:
    """A user's rows, by the name of the rule file that they add to."""

    rows: Mapping[str, Sequence[Row]] = field(default_factory=dict)

    @cached_property
    def digest(self) -> str:
        return digest_of(self.rows)

    @contextlib.contextmanager
    def in_force(self) -> Iterator[None]:
        token = _in_force.set(self)
        try:
            yield
        finally:
            _in_force.reset(token)


_NONE = OwnRules()
_in_force = ContextVar("rules", default=_NONE)


@dataclass(frozen=True)
class RuleFile(Generic[_Rule]):
    path: Path
    parse: Callable[[Row], _Rule]
    """It raises ValueError for a bad row."""

    @cached_property
    def rows(self) -> list[Row]:
        return read_rows(self.path)

    @cached_property
    def columns(self) -> list[str]:
        lines = self.path.read_text("utf-8").splitlines()
        return next(line for line in lines if not line.startswith("#")).split("\t")

    def own_rows(self) -> Sequence[Row]:
        return _in_force.get().rows.get(self.path.stem, ())

    def rules(self) -> list[_Rule]:
        """The user's rules that are in force, and then the built-in ones."""
        return [self.parse(row) for row in (*self.own_rows(), *self.rows)]

    def checked(self, lines: Iterable[str], path: Path) -> list[Row]:
        """The rows of a user's file that is laid out as this one. The first bad row is refused."""
        rows, number = [], 0
        try:
            for number, row in _numbered_rows(lines, self.columns):  # noqa: B007
                self.parse(row)
                rows.append(row)
        except (ValueError, re.error) as error:
            raise InputError(f"{path}, line {getattr(error, 'line', number)}: {error}") from None
        return rows


def read_rows(path: Path) -> list[Row]:
    """The rows of a built-in table."""
    return [row for _, row in _numbered_rows(path.read_text("utf-8").splitlines(), ())]


def compiled(build: Callable[[], _Rule]) -> Callable[[], _Rule]:
    """Keep what a function makes of rule files, once for each set of a user's rules."""
    kept = lru_cache(maxsize=4)(lambda _digest: build())
    return lambda: kept(_in_force.get().digest)


def digest_of(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:10]


def choice(row: Row, column: str, choices: Iterable[_Choice], default: _Choice | None = None) -> _Choice:
    """The one of `choices` that a cell names, in any letter case."""
    named = {option.lower(): option for option in choices}
    if (found := named.get(row[column].lower(), None if row[column] else default)) is None:
        raise ValueError(f"{column} must be one of {', '.join(named.values())}, not {row[column]!r}")
    return found


def required(row: Row, column: str) -> str:
    if not row[column]:
        raise ValueError(f"{column} is empty")
    return row[column]


class _BadLine(ValueError):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def _numbered_rows(lines: Iterable[str], columns: Sequence[str]) -> Iterator[tuple[int, Row]]:
    """The rows below the header. A file that has none has `columns` in their order, with tabs between them."""
    filled = [
        (number, line)
        for number, line in enumerate(lines, 1)
        if line.strip(' \t,;"') and not line.lstrip(' "').startswith("#")
    ]
    start, separator, names = _find_header([line for _, line in filled], columns)
    unknown = set(names) - {*columns, ""}
    if unknown and not set(names).issuperset(columns):
        raise _BadLine(filled[start - 1][0], f"{min(unknown)!r} is none of the columns {', '.join(columns)}")
    for number, line in filled[start:]:
        cells = _cells(line, separator)
        if any(cells[len(names) :]):
            raise _BadLine(number, f"it has more cells than the {len(names)} columns {', '.join(names)}")
        if len(cells) < 2:
            raise _BadLine(number, f"it has one cell: give {', '.join(names)}, with a tab between them")
        found = dict(zip(names, cells, strict=False))
        yield number, {name: found.get(name, "") for name in columns or names}


def _find_header(lines: Sequence[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """How many of the lines stand above the first row, the separator, and the names of the columns."""
    for count, line in enumerate(lines, 1):
        for separator in "\t,;":
            names = _cells(line.lower(), separator)
            if len(set(names).intersection(columns or names)) > 1:
                return count, separator, names
    return 0, "\t", list(columns)


def _cells(line: str, separator: str) -> list[str]:
    if separator != "\t":
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
    # Patterns and markers have quotes of their own, so only those around a whole cell are a spreadsheet's.
    cells = (cell.strip() for cell in line.split("\t"))
    return [found[1].replace('""', '"') if (found := _QUOTED.fullmatch(cell)) else cell for cell in cells]
