"""Records, such as JSON and Parquet have, as a table with a row for each value of the key that holds the names.

A key is known by its path from the top of a record, and arrays on the way count for nothing. So
`{"registrar": "R", "domains": [{"name": "a.test"}, {"name": "b.test"}]}` has the keys `registrar` and
`domains.name`, and makes two rows. Each has the values of all the objects that it lies in.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import IO, Any, NamedTuple

from webcensus.names.entries import SURT, ListFault, from_surt, is_name_like, likely_names
from webcensus.names.layout import SampledColumn, choose_column, names_its_row, title_strength
from webcensus.progress import log

# JSON objects whose keys are data, such as ids or host names, and not the titles of fields.
# Such an object stands for an array, and each item gets its key as the field `key`. Which objects those are is learnt
# once, from the first records, so that all records come out in one shape.

MAX_DEPTH = 32
OWN_KEY, OWN_VALUE = "key", "value"

_SAMPLE = 50
# Fewer words than these may well be fields, as `old` and `new` are.
_LEAST_OBJECTS, _LEAST_NAMES = 3, 10
# A number, a date or an address; a code such as `AS64500`; a hash or a UUID.
_is_id = re.compile(r"[\d\W_]+|\D*\d{3}.*|(?i:[\da-f:-]{16,})").fullmatch


class Keying(NamedTuple):
    """What to do at one place in the records. `below` has only the ways to a keyed object."""

    is_keyed: bool
    below: dict[str, "Keying"]  # by field. The items of a keyed object share the one entry OWN_VALUE

    def unkeyed(self, value: Any, depth: int = 0) -> Any:
        check_depth(depth)
        if isinstance(value, list):
            return [self.unkeyed(item, depth + 1) for item in value]
        if not isinstance(value, dict):
            return value
        if not self.is_keyed:
            found = ((field, keying) for field, keying in self.below.items() if field in value)
            return value | {field: keying.unkeyed(value[field], depth + 1) for field, keying in found}
        if inner := self.below.get(OWN_VALUE):
            value = {key: inner.unkeyed(item, depth + 1) for key, item in value.items()}
        return [
            {**item, OWN_KEY: key} if isinstance(item, dict) else {OWN_KEY: key, OWN_VALUE: item}
            for key, item in value.items()
        ]


def find_keying(values: Iterable[Any], asked: Container[str], depth: int = 0) -> Keying | None:
    """`values` are all those at one place in the records. A word in `asked`, which the user gave, is a field."""
    objects = [value for value in _flat(values, depth) if isinstance(value, dict) and value]
    if not objects:
        return None
    fields: dict[str, list[Any]] = defaultdict(list)
    for key, value in chain.from_iterable(map(dict.items, objects)):
        fields[key].append(value)
    if is_keyed := _are_data(fields, asked):
        fields = {OWN_VALUE: list(chain.from_iterable(fields.values()))}
    below = {key: found for key, held in fields.items() if (found := find_keying(held, asked, depth + 1))}
    return Keying(is_keyed, below) if is_keyed or below else None


def _are_data(fields: dict[str, list[Any]], asked: Container[str]) -> bool:
    keys = list(islice(fields, _SAMPLE))
    # A key such as `_comment` or `$schema` says nothing of the others.
    if _mostly(is_name_like, [key for key in keys if not key.startswith(("_", "$", "@"))]):
        return True
    if any(title_strength(key) == 2 for key in keys) or any(key.casefold() in asked for key in fields):
        return False
    values = [fields[key][0] for key in keys]
    is_rare = _mostly(lambda key: len(fields[key]) == 1, keys)
    inner = Counter(field for value in values if isinstance(value, dict) for field in value)
    are_alike = max(inner.values(), default=0) >= max(2, 0.6 * len(keys))
    if _mostly(_is_id, keys):
        return is_rare or are_alike
    if are_alike or (len(inner) >= len(keys) and _mostly(_is_id, list(inner))):
        return is_rare and len(keys) >= _LEAST_OBJECTS
    return is_rare and len(keys) >= _LEAST_NAMES and _mostly(_holds_name, values)


def _holds_name(value: Any) -> bool:
    if isinstance(value, list | dict):
        items = islice(value.values() if isinstance(value, dict) else value, _SAMPLE)
        return any(isinstance(item, dict) or (isinstance(item, str) and is_name_like(item)) for item in items)
    return isinstance(value, str) and is_name_like(value)


def _mostly(test: Callable[[Any], object], items: Sequence[Any]) -> bool:
    return bool(items) and sum(bool(test(item)) for item in items) >= 0.8 * len(items)


def _flat(values: Iterable[Any], depth: int) -> Iterator[Any]:
    check_depth(depth)
    for value in values:
        if isinstance(value, list):
            yield from _flat(value, depth + 1)
        else:
            yield value


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ListFault(f"has records that are nested more than {MAX_DEPTH} deep; flatten them")


MAX_KEYS = 2000
_SHALLOW = 3  # deeper keys past MAX_KEYS are details, such as the rarer headers of a response
_HEAD_RECORDS = 1000
_HEAD_VALUES = 200_000
# What a DNS scanner has in these is the answer to a name, and not the name.
_DNS_SECTIONS = frozenset({"answers", "authorities", "additionals", "trace"})
_INDEX_KEY, _INDEX_URLS = "urlkey", ("url", "uri", "original")  # in an index of a web archive
_is_url_title = re.compile(r"(?i)ur[il]|origin").search

Key = tuple[str, ...]
Records = Iterator[tuple[int, Any]]
"""Each record, with the number of its line or row."""


class _Number(str):
    """A number or a truth value, as text."""

    __slots__ = ()


class RecordTable:
    """It learns the keys from the first records.

    `again` is for a file that can give all its records anew, with only the given top keys. `asked` has the paths of
    keys that the user gave.
    """

    def __init__(
        self, records: Records, again: Callable[[list[str]], Records] | None = None, asked: Sequence[str] = ()
    ) -> None:
        self._records = records if again else _unkeyed(_as_objects(records), asked)
        self._again = again
        self._head: list[tuple[int, Any]] = []
        self._values: dict[Key, list[tuple[int, str]]] = defaultdict(list)
        self._depths: dict[Key, int] = {}  # arrays count here
        left = _HEAD_VALUES
        for place, (line, record) in enumerate(islice(self._records, _HEAD_RECORDS)):
            self._head.append((line, record))
            for key, value, depth in _leaves(record, ()):
                if key not in self._depths and len(self._depths) >= MAX_KEYS:
                    if len(key) > _SHALLOW:
                        continue
                    raise ListFault(
                        f"has more than {MAX_KEYS:,} keys; write only the names, and what to keep"
                    )
                self._depths.setdefault(key, depth)
                if (left := left - 1) > 0 or len(self._values[key]) < _HEAD_RECORDS:
                    self._values[key].append((place, value))
            if left <= 0:
                break
        self._nested = any(key[1:] or len(values) > len(self._head) for key, values in self._values.items())
        self.is_empty = not self._values
        self.keys = list(self._values) or [()]
        self.titles = [".".join(key) for key in self.keys]

    def short_titles(self) -> list[str]:
        """Each key's last part where no other key has that, else its whole path."""
        ends = Counter(key[-1:] for key in self.keys)
        return [".".join(key[-1:] if ends[key[-1:]] == 1 else key) for key in self.keys]

    def title_of(self, wanted: str) -> str:
        """The whole path of the one key that ends in `wanted`."""
        folded = wanted.strip().casefold()
        if folded in (title.strip().casefold() for title in self.titles):
            return wanted
        ending = [title for title in self.titles if title.casefold().endswith(f".{folded}")]
        return ending[0] if len(ending) == 1 else wanted

    def column(self, at: int) -> SampledColumn:
        """A record has the first of its names for this key, and those that remain come after all the records."""
        names: list[str | None] = [None] * len(self._head)
        for place, value in self._values[self.keys[at]]:
            for name in likely_names(value):
                if names[place] is None:
                    names[place] = name
                else:
                    names.append(name)
        return SampledColumn(at, "".join(self.keys[at][-1:]), names, label=self.titles[at])

    def choose(self) -> SampledColumn:
        columns = [self.column(at) for at in range(len(self.keys))]
        asked = [column for column in columns if _DNS_SECTIONS.isdisjoint(self.keys[column.index])]
        columns = asked if any(column.found for column in asked) else columns
        for subject in [column for column in columns if self._is_subject(column)]:
            columns = [column for column in columns if not self._is_detail(column, subject)]
        varied = columns
        if self._nested:
            # Such records repeat much: the log that each certificate is from, or the address of the whole document.
            variety = max(len(set(column.found)) for column in columns)
            few = min(max(1, len(self._head) // 10), variety // 3)
            varied = [column for column in columns if len(set(column.found)) > few] or columns
        chosen = choose_column(varied)
        if twin := next((column for column in columns if self._is_twin(column, chosen)), None):
            log.warning(
                f"the names are taken from {chosen.label!r}; --column would read those of {twin.label!r}"
            )
        return chosen

    def _is_twin(self, column: SampledColumn, chosen: SampledColumn) -> bool:
        """Whether it is a second list in one document, beside the chosen one."""
        key, own = self.keys[column.index], self.keys[chosen.index]
        return (
            len(self._head) == 1
            and (len(key), self._depths.get(key)) == (len(own), self._depths.get(own))
            and (key[-1:] == own[-1:] or self._depths[key] > len(key) == 1)
            and not set(column.found) <= set(chosen.found)
        )

    def _is_subject(self, column: SampledColumn) -> bool:
        """Whether it has the name that each of its objects is about. An envelope's own address is always the same."""
        values = len(self._values[self.keys[column.index]])
        return (
            (column.title == OWN_KEY or names_its_row(column))
            and len(column.found) >= 0.8 * values
            and (len(set(column.found)) > max(1, values // 10) or (values == 1 and column.words == "domain"))
        )

    def _is_detail(self, column: SampledColumn, subject: SampledColumn) -> bool:
        """Whether it only describes `subject`, as a site's links or its mail servers do, and lists no names itself."""
        key, own = self.keys[column.index], self.keys[subject.index]
        below = key[len(own) - 1 :]
        if key[: len(own) - 1] != own[:-1] or key == own or not below or below[0] == OWN_VALUE:
            return False
        if len(subject.found) == 1:  # it may be an envelope, whose list would lie near its top
            return len(below) >= _SHALLOW
        is_deeper = self._depths[key] > self._depths[own] or own[-1] == OWN_KEY
        titles = [below[0], *(part for part in below if part.endswith("s"))]
        lists_names = any(title_strength(title) == 2 and not _is_url_title(title) for title in titles)
        with_subject, with_detail = (len({place for place, _ in self._values[it]}) for it in (own, key))
        return is_deeper and not lists_names and with_subject * 2 > with_detail

    def rows(self, column: int, kept: Sequence[int | None]) -> Iterator[tuple[int, list[str]]]:
        """Each row's cells are its name's, and then the kept ones."""
        path = self.keys[column]
        others = [None if at is None else self.keys[at] for at in kept]
        tops = list({key[0]: None for key in (path, *others) if key})
        for line, record in self._again(tops) if self._again else chain(self._head, self._records):
            found = False
            for name, holders in _values_at(record, path, ()):
                found = True
                # A number in an array is a rank or a count beside the names.
                if not (isinstance(name, _Number) and (not path or isinstance(holders[-1][path[-1]], list))):
                    yield line, [name, *(_cell(key, path, holders) if key else "" for key in others)]
            if not found and _text(record) and not isinstance(record, _Number):
                cells = [_cell(key, (), (record,)) if key else "" for key in others]
                yield line, ["", *cells, "(no such key)"]


def _as_objects(records: Records) -> Records:
    """Arrays of cells become objects. The first array has their titles, unless it has a name."""
    titles: list[str] | None = None
    for line, record in records:
        if isinstance(record, list) and not any(isinstance(cell, dict | list) for cell in record):
            if titles is None:
                cells = list(map(_text, record))
                titles = [] if any(map(likely_names, cells)) else cells
                if titles:
                    continue
            record = {titles[at] if at < len(titles) else str(at + 1): cell for at, cell in enumerate(record)}
        if isinstance(record, dict) and _INDEX_KEY in record:
            # The key has lost its `www.`, so it comes last.
            record["url"] = next(
                filter(None, map(record.get, _INDEX_URLS)), from_surt(_text(record[_INDEX_KEY]))
            )
        if numbers := _row_numbers(record):
            yield from ((line, {title: cells[row] for title, cells in record.items()}) for row in numbers)
        else:
            yield line, record


def _row_numbers(record: Any) -> Sequence[str]:
    """Those of a table that is written column by column, as by pandas: `{"domain": {"0": "a.test"}}`."""
    first = next(iter(record.values()), None) if isinstance(record, dict) else None
    if not isinstance(first, dict) or not all(
        row.isdecimal() and not isinstance(first[row], dict) for row in first
    ):
        return ()
    return (
        list(first)
        if all(isinstance(it, dict) and it.keys() == first.keys() for it in record.values())
        else ()
    )


def _unkeyed(records: Records, asked: Sequence[str]) -> Records:
    head: list[tuple[int, Any]] = []
    values = 0
    while len(head) < _HEAD_RECORDS and values < _HEAD_VALUES and (item := next(records, None)):
        head.append(item)
        values += sum(1 for _ in islice(_leaves(item[1], ()), _HEAD_VALUES))
    words = {word for path in asked if not path.isdecimal() for word in (path, *path.split("."))}
    keying = find_keying([record for _, record in head], {word.strip().casefold() for word in words})
    records = chain(head, records)
    return ((line, keying.unkeyed(record)) for line, record in records) if keying else records


def _leaves(value: Any, key: Key, depth: int = 0) -> Iterator[tuple[Key, str, int]]:
    check_depth(depth)
    if isinstance(value, list):
        for item in value:
            yield from _leaves(item, key, depth + 1)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, (*key, name), depth + 1)
    else:
        yield key, _text(value), depth


def _values_at(
    value: Any, path: Key, holders: tuple[Mapping[str, Any], ...], depth: int = 0
) -> Iterator[tuple[str, tuple[Mapping[str, Any], ...]]]:
    """Each value at the end of `path`, with the objects on the way to it."""
    check_depth(depth)
    if isinstance(value, list):
        for item in value:
            yield from _values_at(item, path, holders, depth + 1)
    elif not isinstance(value, dict):
        if not path:
            yield _text(value), holders
    elif path and path[0] in value:
        yield from _values_at(value[path[0]], path[1:], (*holders, value), depth + 1)


def _cell(key: Key, path: Key, holders: Sequence[Mapping[str, Any]]) -> str:
    """It is taken from the innermost object that the key shares with the name. Several values are joined."""
    shared = 0
    while shared < min(len(key), len(path)) - 1 and key[shared] == path[shared]:
        shared += 1
    values = _values_at(holders[shared], key[shared:], ()) if holders else ()
    return ", ".join(text for text, _ in values if text)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return "" if value != value else _Number(f"{value:.15g}")
    if isinstance(value, int):
        return _Number(str(value).lower())
    return "" if value in (None, {}, []) else str(value).lower()


# The records of JSON text, one at a time: the items of an array, or values that follow each other.
#
# The second covers JSON lines, the indented stream that `jq` prints, and a CDXJ index, whose lines have a key and a
# time before the value.

MAX_CHARACTERS = 64 * 2**20  # of one record
MAX_VALUES = 2_000_000  # of one record
_BLOCK = 2**18
_LONGEST_WORD = 16  # such as `-Infinity` or an escape, which the end of a block may cut

_CDXJ_KEY = rf"(?:[!@].*\n\s*)*+(?=[^\s{{\[]\S*+ \d{{4}}|{SURT})(?P<key>\S++)(?: [\w:.-]++){{0,2}} (?=\{{)"
_starts_json = re.compile(rf'\s*(?:\{{\s*["}}]|\[\s*(?:-?[\d.]+\s*,\s*)*+["{{\[\]]|{_CDXJ_KEY})').match
_skip_to_value = re.compile(rf"[\s\ufeff\x1e]*+(?:{_CDXJ_KEY})?").match
_skip_space = re.compile(r"\s*").match
# Numbers stay as they are written.
_decode = json.JSONDecoder(parse_int=_Number, parse_float=_Number).raw_decode


def is_json(head: str) -> bool:
    return bool(_starts_json(head))


def read_json(text: IO[str]) -> Iterator[tuple[int, object]]:
    """Each record with the number of the line that it starts on."""
    cursor = _Cursor(text)
    while first := cursor.peek(top=True):
        if first != "[":
            line, value = cursor.line, cursor.value()
            yield line, value | {_INDEX_KEY: cursor.key} if cursor.key and isinstance(value, dict) else value
            continue
        cursor.step()
        while cursor.peek() != "]":
            yield cursor.line, cursor.value()
            if cursor.peek() == ",":
                cursor.step()
            elif cursor.peek() != "]":
                raise cursor.damage("an array is not closed")
        cursor.step()


class _Cursor:
    """A place in the text, which holds no more of it than the record that starts there."""

    def __init__(self, text: IO[str]) -> None:
        self.line = 1
        self.key: str | None = None  # that of the CDXJ line which the cursor is in
        self._text, self._held, self._at = text, "", 0

    def peek(self, *, top: bool = False) -> str:
        """The next character that is no space, or nothing at the end."""
        while True:
            space = (_skip_to_value if top else _skip_space)(self._held, self._at)
            assert space, "the pattern may be empty"
            # A CDXJ line's key is told only from the whole of it.
            if len(self._held) - space.end() > _BLOCK // 2 or not self._read_more():
                self._move_to(space.end())
                self.key = space["key"] if top else None
                return self._held[self._at : self._at + 1]

    def step(self) -> None:
        self._at += 1

    def value(self) -> object:
        while True:
            try:
                value, end = _decode(self._held, self._at)
            except json.JSONDecodeError as error:
                cut = error.pos > len(self._held) - _LONGEST_WORD or error.msg.startswith("Unterminated")
                if not (cut and self._read_more()):
                    self._move_to(error.pos)
                    raise self.damage(error.msg.removesuffix(" at").removesuffix(" starting")) from None
            except RecursionError:
                raise ListFault(f"the JSON of line {self.line} is nested too deeply; flatten it") from None
            else:
                self._move_to(end)
                return value

    def damage(self, cause: str) -> ListFault:
        return ListFault(f"is damaged or truncated JSON (line {self.line}: {cause}); write or copy it again")

    def _move_to(self, at: int) -> None:
        self.line += self._held.count("\n", self._at, at)
        self._at = at

    def _read_more(self) -> bool:
        """A long record is read in growing steps, since each try decodes it from its start."""
        rest = len(self._held) - self._at
        if not (more := self._text.read(max(_BLOCK, min(rest, MAX_CHARACTERS // 16)))):
            return False
        self._held = self._held[self._at :] + more
        self._at = 0
        if rest > MAX_CHARACTERS or sum(self._held.count(mark, 0, rest) for mark in ",[{") > MAX_VALUES:
            raise ListFault(
                f"the JSON record of line {self.line} has more than {MAX_VALUES:,} values or "
                f"{MAX_CHARACTERS:,} characters; write its names as JSON lines, or as one array"
            )
        return True
