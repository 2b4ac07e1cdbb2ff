"""A table's separator, header and columns, worked out from its first lines."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from itertools import zip_longest
from typing import NamedTuple

from webcensus.names.entries import WIDE_MARKS, ListFault, is_tld, likely_name, likely_names

# Which column holds the host names, judged by its title and its first cells.

_DOMAIN = (
    "(?:n[oa]m(?:e|bre)? (?:de|di|do|a) |nazwa |název |nama |имя )?"
    "(?:dom[aäeéií]{1,2}n(?:e|io|[aey]|iu)?(?:na+me?|nav?n|namn|név)?|домен(?:а|ное имя)?|alan ad[ıi]|verkkotunnus"
    "|tên miền|ドメイン名?|域名|網域(?:名稱)?|도메인(?:명| 이름)?|host|fqdn)"
)
_HOST = f"(?:{_DOMAIN}|url|uri|origin|web ?site|site|сайт)s?"
_is_domain_title = re.compile(rf"{_DOMAIN}s?(?: ?names?)?").fullmatch
_is_host_title = re.compile(rf"{_HOST}(?: ?names?)?").fullmatch
# What certificate logs call all the names of a certificate.
_is_names_title = re.compile(
    r"dns names?|name value|all domains|sans?|subject alt(?:ernative)? names?"
).fullmatch
_mentions_host = re.compile(rf"\b{_HOST}(?:names?)?\b").search
_mentions_reversal = re.compile(r"\b(?:rev|reversed)\b").search
# These titles mark a column of hosts that serve the listed names, such as their name servers.
_mentions_service = re.compile(
    r"\b(?:e?mail|contact|d?ns|n(?:ame)? ?servers?|mx|cname|whois|rdap|registrar|tld|suffix)\d*\b"
).search
_is_name_server = re.compile(r"(?:[^.]+\.)?p?d?ns-?\d*[a-z]?\.[^.]+\.").match


@dataclass(frozen=True)
class SampledColumn:
    """A column of the sample: `names` holds each row's name, or None."""

    index: int
    title: str
    names: Sequence[str | None]
    label: str = ""  # what to call it in a message, if that is not its title

    @property
    def found(self) -> list[str]:
        return [name for name in self.names if name]

    @property
    def words(self) -> str:
        return title_words(self.title)

    def __str__(self) -> str:
        return f"{self.index + 1} ({self.label or self.title[:40] or self.found[0]!r})"


def title_words(title: str) -> str:
    """Spell `IDN_Domain`, `#idnDomain` and ` Idn domain` alike."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def title_strength(title: str) -> int:
    """Rate a cell as the title of the names: 2 for `Domain name`, 1 for `Old domain` or `Name`, else 0."""
    if re.search(r"\w\.\w", title):
        return 0
    words = title_words(title)
    if _is_host_title(words) or _is_names_title(words) or words in ("host rev", "rev host"):
        return 2
    return int(words == "name" or bool(_mentions_host(words)))


def names_its_row(column: SampledColumn) -> bool:
    """Say whether its title is such as `domain`, `url` or `name`, for one name, and its cells bear that out."""
    is_titled = column.words == "name" or (
        title_strength(column.title) == 2 and not column.words.endswith("s")
    )
    return is_titled and _has_real_tlds(column)


def reverse_labels(name: str) -> str:
    """Turn `com.example.www` into `www.example.com`."""
    return ".".join(reversed(name.strip().split(".")))


def is_reversed(column: SampledColumn) -> bool:
    """Say whether the names start with their top-level domain, as Common Crawl writes them."""
    if _mentions_reversal(column.words) and _mentions_host(column.words):
        return True
    names = set(column.found)
    starts = sum(is_tld(name.partition(".")[0]) for name in names)
    ends = sum(is_tld(name.rpartition(".")[2]) for name in names)
    return len(names) >= 3 and starts >= 0.95 * len(names) and ends < 0.8 * len(names)


def choose_column(columns: Sequence[SampledColumn]) -> SampledColumn:
    """Return the evident column of names, and refuse to guess between equals."""
    most = max(len(column.found) for column in columns)
    if not most or len(columns) == 1:
        return max(columns, key=lambda column: title_strength(column.title))
    # A company called Example.com does not make its column one of names.
    rivals = [
        column
        for column in columns
        if len(column.found) * 10 >= most or (column.found and title_strength(column.title) == 2)
    ]
    if all(map(_serves_others, rivals)):
        raise ListFault(f"only column {rivals[0]} has host names; if those are meant, name it with --column")
    rivals = _prefer(rivals, lambda column: not _serves_others(column))
    # Titles come in any language, so the cells are heard first where they leave no doubt.
    subjects = [column for column in rivals if _differs_in_each_row(column)]
    rivals = _prefer(rivals, lambda column: not any(_describes(column, subject) for subject in subjects))
    rivals = _prefer(rivals, lambda column: title_strength(column.title) == 2)
    rivals = _prefer(rivals, _has_real_tlds)
    rivals = _prefer(rivals, lambda column: bool(_mentions_host(column.words)))
    rivals = _prefer(rivals, lambda column: not _mostly(column, _is_name_server))
    variety = max(len(set(column.found)) for column in rivals)
    rivals = _prefer(rivals, lambda column: len(set(column.found)) * 10 > variety)
    best = max(rivals, key=lambda column: len(column.found))
    for other in rivals:
        differs = any(name and name != ours for name, ours in zip_longest(other.names, best.names))
        if differs and len(other.found) * 2 >= len(best.found):
            first, second = sorted((best, other), key=lambda column: column.index)
            raise ListFault(f"columns {first} and {second} both hold host names; choose one with --column")
    return best


def are_peers(columns: Sequence[SampledColumn]) -> bool:
    """Say whether columns with no titles all hold names of one kind, and none the few servers of the others."""
    found = [name for column in columns[1:] for name in column.found]
    servers = any(_mostly(column, _is_name_server) for column in columns)
    return not servers and len(set(found)) * 2 > len(found) and all(map(_has_real_tlds, columns))


def _differs_in_each_row(column: SampledColumn) -> bool:
    is_varied = len(set(column.found)) >= 0.9 * len(column.found)
    return is_varied and _has_real_tlds(column) and not _mostly(column, _is_name_server)


def _describes(column: SampledColumn, subject: SampledColumn) -> bool:
    """Say whether it has the domain of each row's `name`, or a few sites over and over, such as the registrars'."""
    if subject.words == "name" and subject.names != column.names:
        rows = zip_longest(subject.names, column.names)
        if all(f".{name}".endswith(f".{domain}") for name, domain in rows if domain):
            return True
    variety, rows_with_both = len(set(column.found)), min(len(column.found), len(subject.found))
    is_few = variety <= max(5, rows_with_both // 10) and variety < 0.8 * rows_with_both
    return is_few and len(subject.found) * 2 >= len(column.found) and not _is_domain_title(column.words)


def _serves_others(column: SampledColumn) -> bool:
    return bool(_mentions_service(column.words)) and not _is_names_title(column.words)


def _prefer(columns: list[SampledColumn], test: Callable[[SampledColumn], bool]) -> list[SampledColumn]:
    return [column for column in columns if test(column)] or columns


def _mostly(column: SampledColumn, test: Callable[[str], object]) -> bool:
    return sum(bool(test(name)) for name in column.found) * 2 > len(column.found)


def _has_real_tlds(column: SampledColumn) -> bool:
    """Tell hosts from `report.pdf` and `jane.doe`."""
    return is_reversed(column) or _mostly(column, lambda name: is_tld(name.rpartition(".")[2]))


# From lines of text to rows of cells.

MAX_LINE = 131_072


class Separator(Enum):
    """What stands between cells, in the order of preference."""

    TAB = "\t"
    COMMA = ","
    SEMICOLON = ";"
    PIPE = "|"
    SPACES = " "
    NONE = ""

    @property
    def delimits(self) -> bool:
        """Whether it makes cells as CSV does, and not words or whole lines."""
        return self not in (Separator.SPACES, Separator.NONE)


Row = tuple[int, list[str]]
"""The number of a row's first line, and its cells."""

# A spreadsheet's error cell, such as `#N/A`, starts no comment. Excel's `sep=` line counts as one.
_is_comment = re.compile(r"\s*(?:#(?!N/A|NAME\?|[A-Z/0]+!)|(?://|!)(?:\s|$)|sep=.$)").match
_END_COMMENT = re.compile(r"\s#.*")
_SPACED_MARK = re.compile(rf"(?<!\s)\s*+([{WIDE_MARKS}])\s*")
_has_separator = re.compile(r"[\s,;|\[{]").search


def is_comment(line: str, separator: Separator) -> bool:
    """Say whether a line is a comment. A leading `;` starts one unless it separates cells."""
    return bool(_is_comment(line)) or (line.startswith(";") and separator is not Separator.SEMICOLON)


def split_rows(lines: Iterable[str], separator: Separator) -> Iterator[Row]:
    """Yield every line that is neither empty nor a comment. Cells keep the white space around them."""
    numbered = enumerate(lines, 1)
    return _split_delimited(numbered, separator) if separator.delimits else _split_words(numbered, separator)


def _split_words(lines: Iterator[tuple[int, str]], separator: Separator) -> Iterator[Row]:
    whole = separator is Separator.NONE
    for number, line in lines:
        line = line.strip()
        if not line or (line[0] in "#;/s!" and is_comment(line, separator)):
            continue
        if "#" in line:
            line = _END_COMMENT.sub("", line).rstrip()
        if not line.isascii():
            line = _SPACED_MARK.sub(r"\1", line)
        cells = [line] if whole else line.split()
        if '"' in line:
            cells = [cell[1:-1] if cell[0] == cell[-1] == '"' else cell for cell in cells]
        yield number, cells


def _split_delimited(lines: Iterator[tuple[int, str]], separator: Separator) -> Iterator[Row]:
    delimiter = separator.value
    again: deque[tuple[int, str]] = deque()
    while item := (again.popleft() if again else next(lines, None)):
        number, line = item
        if not line or (line[0] in "#;/s! \t" and is_comment(line, separator)):
            continue
        yield number, _split_quoted(line, delimiter, lines, again) if '"' in line else line.split(delimiter)


def _split_quoted(
    line: str, delimiter: str, lines: Iterator[tuple[int, str]], again: deque[tuple[int, str]]
) -> list[str]:
    """Read a row whose quoted cells may span lines.

    A lenient CSV reader lets one stray quote swallow the rows after it. So a row spans lines only if it
    is well formed; otherwise the first line stands alone and the others go to `again`. Of those only the
    last may span lines: an earlier one that leaves a quote open would run into the same fault.
    """
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        yield line + "\n"
        size = len(line)
        while size <= MAX_LINE and not again and (item := next(lines, None)):
            taken.append(item)
            size += len(item[1]) + 1
            yield item[1] + "\n"

    try:
        return next(csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        again.extend(taken)
        # A sheet's row may be longer than any line, and have line breaks.
        return next(
            csv.reader([" ".join(line[:MAX_LINE].splitlines())], delimiter=delimiter, skipinitialspace=True)
        )


# Which separator and which header the first lines have.

_HEADER_ROWS = 50
_MOST_MENTIONS = 10  # of hosts in a sheet of notes
_is_address = re.compile(r"\d+(?:\.\d+){3}|[\da-f]*:[\da-f:.]+(?:%\w+)?").fullmatch
_is_number = re.compile(r"\s*[-+]?\d[\d.,]*\s*").fullmatch


@dataclass(frozen=True)
class TableLayout:
    """How to read a table. Columns count from 0, and `header_line` is 0 where there is no header."""

    separator: Separator
    header_line: int
    header: list[str]
    width: int
    column: int
    kept: tuple[int | None, ...]
    reversed: bool
    titles: list[str]
    lacking: dict[str, str]
    """Each column that was asked for and is not there, with the words to say so."""
    runs_on: bool = False
    """Whether the cells after `column` hold further names."""


class _Split(NamedTuple):
    """The first lines as one separator splits them."""

    separator: Separator
    rows: list[Row]
    names: list[dict[int, str]]
    """For each row, the names in it by column."""
    score: int
    regular_rows: int
    found: int
    """How many names it brings out, in all its cells."""


def find_layout(
    head: Sequence[str], column: str | None, keep: Sequence[str], separator: Separator | None = None
) -> TableLayout:
    """Work out the layout of the table that starts with these lines."""
    split = _best_split(head) if separator is None else _split_head(head, separator)
    asked = [title for title in (column, *keep) if title is not None and not title.strip().isdecimal()]
    header_line, header = _find_header(split, asked) or _commented_header(head, split, asked) or (0, [])
    body = [index for index, (line, _) in enumerate(split.rows) if line > header_line]
    widths = Counter(len(split.rows[index][1]) for index in body)
    titles = [title.strip() for title in header]
    titles += [""] * (max(widths, default=1) - len(titles))

    filled = {at for names in split.names for at in names}

    def sample(at: int) -> SampledColumn:
        return SampledColumn(
            at, titles[at], [split.names[index].get(at) for index in body] if at in filled else ()
        )

    lacking: dict[str, str] = {}
    place = None if column is None else locate(column, titles, lacking)
    named = [sample(at) for at in sorted(filled)]
    runs_on = place is None and not header and _lists_names(split) and are_peers(named)
    if place is not None or runs_on:
        chosen = named[0] if place is None else sample(place)
    else:
        with lack_first(lacking):
            chosen = choose_column(
                [sample(at) for at, title in enumerate(titles) if at in filled or title or not at]
            )
    return TableLayout(
        separator=split.separator,
        header_line=header_line,
        header=header,
        width=len(header) or max(widths, key=widths.__getitem__, default=1),
        column=chosen.index,
        kept=tuple(locate(wanted, titles, lacking) for wanted in keep),
        reversed=is_reversed(chosen),
        titles=titles,
        lacking=lacking,
        runs_on=runs_on or chosen.index == (len(header) or len(titles)) - 1,
    )


@contextmanager
def lack_first(lacking: dict[str, str]) -> Iterator[None]:
    """One who gave a --column that is not there must be told that, and not to choose a column."""
    try:
        yield
    except ListFault as fault:
        raise ListFault(next(iter(lacking.values()), str(fault))) from None


def rate_as_list(head: Sequence[str]) -> int:
    """2 for lines that are a list of names, 1 for notes that mention a few hosts, else 0."""
    split = _best_split(head)
    if not any(split.names):
        return 0
    header_line, header = _find_header(split, ()) or (0, [])
    body = [
        (cells, names)
        for (line, cells), names in zip(split.rows, split.names, strict=True)
        if line > header_line
    ]
    count = sum(bool(names) for _, names in body)
    titled = {at for at, title in enumerate(header) if title_strength(title) == 2}
    entries = sum(bool(titled & names.keys()) or _is_bare(cells, names) for cells, names in body)
    if count <= 2:
        return 2 if 0 < entries == len(body) else 1
    is_prose = split.separator is Separator.SPACES or count * 2 < len(body)
    return 1 if is_prose and count <= _MOST_MENTIONS and entries <= 2 else 2


def _is_bare(cells: Sequence[str], names: Container[int]) -> bool:
    """Say whether a row has nothing but host names and numbers. A note has words, or gives a link."""
    filled = [(at, cell) for at, cell in enumerate(cells) if cell.strip()]
    return bool(names) and all("/" not in cell if at in names else _is_number(cell) for at, cell in filled)


def _lists_names(split: _Split) -> bool:
    """Say whether each row ends in any number of names, as in a hosts file. Two full columns are no such list."""
    first = min((at for names in split.names for at in names), default=None)
    if first is None:
        return False
    counts = [sum(bool(cell.strip()) for cell in cells[first:]) for _, cells in split.rows]
    if sum(map(len, split.names)) < 0.8 * sum(counts):
        return False
    after_address = first == 1 and all(_is_address(cells[0]) for _, cells in split.rows)
    return after_address or len(counts) == 1 or len(set(counts)) > 1


def _best_split(head: Sequence[str]) -> _Split:
    """Take the separator that brings out the most names."""
    # A tab counts as a space too, since the two may be mixed. NONE is the empty string, so it is always tried.
    text = "\n".join(head).replace("\t", "\t ")
    splits = [_split_head(head, separator) for separator in Separator if separator.value in text]
    top = max(split.score for split in splits)
    if not top:
        regular = (split for split in splits if split.regular_rows * 2 > len(split.rows))
        return next(regular, splits[-1])
    # Several can score alike: a wrong separator passes as part of a URL's path, and spaces also split at tabs.
    close = [split for split in splits if split.score >= 0.8 * top]
    delimited = [split for split in close if split.separator.delimits]
    return max(delimited, key=lambda split: (split.regular_rows, split.found), default=close[0])


def _split_head(head: Sequence[str], separator: Separator) -> _Split:
    rows = [row for row in split_rows(head, separator) if any(map(str.strip, row[1]))]
    every = [_names_by_cell(cells, separator) for _, cells in rows]
    names = [{at: found[0] for at, found in enumerate(cells) if found} for cells in every]
    alone = sum(len(cells) == 1 and bool(found) for (_, cells), found in zip(rows, names, strict=True))
    by_column = Counter(
        at for (_, cells), found in zip(rows, names, strict=True) if cells[1:] for at in found
    )
    score = max(by_column.values(), default=0)
    if separator is Separator.NONE:
        score = alone
    elif score <= alone:
        # A slip in a plain list, such as `example.co m`, must not be read as a row of cells.
        score = 0
    widths = Counter(len(cells) for _, cells in rows if cells[1:])
    found = sum(len(of_cell) for of_row in every for of_cell in of_row)
    return _Split(separator, rows, names, score, max(widths.values(), default=0), found)


def _names_by_cell(cells: list[str], separator: Separator) -> list[list[str]]:
    """A wrong separator leaves several cells in one, so only a delimited row may have separators in a cell."""
    is_delimited = separator.delimits and len(cells) > 1
    return [
        likely_names(cell)
        if is_delimited or not _has_separator(cell)
        else [*filter(None, [likely_name(cell)])]
        for cell in cells
    ]


def _find_header(split: _Split, asked: Sequence[str]) -> Row | None:
    """Pick the header among the titles, notes and units that may stand above the data."""
    counts = Counter(at for names in split.names for at in names)
    most = max(counts.values(), default=0)
    name_columns = [at for at, count in counts.items() if count * 10 >= most]
    best: Row | None = None
    best_rank = (-1, 0, 0)
    names_above = 0
    for row, names in zip(split.rows[:_HEADER_ROWS], split.names, strict=False):
        _, cells = row
        hits = _count_asked(cells, asked)
        titles = [cells[at] for at in name_columns if at < len(cells)] if most else cells
        strength = max(map(title_strength, titles), default=0)
        filled = sum(bool(cell.strip()) for cell in cells)
        wordy = filled > 1 and not any(map(_is_number, cells))
        has_name = any(at in names for at in name_columns)
        if names_above:
            # An export's notes may name a host ("Source,example.org"), so a plain header still counts.
            fits = not has_name and wordy and bool(hits or strength == 2)
        elif has_name:
            fits = hits > 0 and any("." in title for title in asked)
        else:
            undotted = any(title.strip() and not re.search(r"\w\.\w", title) for title in titles)
            fits = bool(hits or strength) or (wordy and undotted)
        if fits and (rank := (hits, strength, filled)) > best_rank:
            best, best_rank = row, rank
        names_above += has_name
        if names_above > 2:
            break
    return best


def _commented_header(head: Sequence[str], split: _Split, asked: Sequence[str]) -> Row | None:
    """Find a header written as a comment, such as Common Crawl's `#harmonicc_pos ... #host_rev`."""
    if not split.rows:
        return None
    first_line, first_cells = split.rows[0]
    for line in range(first_line - 1, 0, -1):
        if not is_comment(head[line - 1], split.separator):
            continue
        bare = re.sub(r"(?<!\S)# ?", "", head[line - 1])
        for _, cells in split_rows([bare], split.separator):
            titled = _count_asked(cells, asked) or any(title_strength(cell) == 2 for cell in cells)
            if titled and len(cells) == len(first_cells):
                return line, cells
    return None


def _count_asked(cells: Sequence[str], asked: Sequence[str]) -> int:
    return len({*map(_fold, cells)} & {*map(_fold, asked)})


def _fold(title: str) -> str:
    return " ".join(title.strip().removeprefix("#").casefold().split())


def locate(wanted: str, titles: Sequence[str], lacking: dict[str, str]) -> int | None:
    """Turn a title or a number from 1 into a column's index. One that is not there is added to `lacking`."""
    if wanted.strip().isdecimal() and 1 <= int(wanted) <= len(titles):
        return int(wanted) - 1
    matches = [at for at, title in enumerate(titles) if title and _fold(title) == _fold(wanted)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        numbers = " or ".join(str(at + 1) for at in matches)
        raise ListFault(f"has {len(matches)} columns called {wanted!r}; give the number, {numbers}")
    by_number = f"a number from 1 to {len(titles)}"
    listed = ", ".join(repr(title[:40]) for title in titles[:30] if title)
    mend = f"; give one of {listed}, or {by_number}" if listed else f" and no header; give {by_number}"
    lacking[wanted] = f"has no column {wanted!r}{mend}"
    return None
