"""JSON objects whose keys are data, such as ids or host names, and not the titles of fields.

Such an object stands for an array, and each item gets its key as the field `key`. Which objects those are is learnt
once, from the first records, so that all records come out in one shape.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from webcensus.names.entries import ListFault, is_name_like
from webcensus.names.layout import title_strength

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
