"""Putting stand-ins into tables."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from webcensus.names.stand_ins import StandIns

_OWN_PATH = re.compile(r"^((?:content-)?location): (?![a-z]*:?//).*", re.MULTILINE)


class Scrubber:
    """A `Change` of any table's rows: it puts stand-ins for the forgotten names, in whichever column they stand.

    `families` has the new key of each family that only forgotten names are in. `cleared` has the kept columns to empty
    for those names, each with its place in the list of them.
    """

    def __init__(self, stand_ins: StandIns, families: Mapping[str, str], cleared: Mapping[str, int]) -> None:
        self._stand_ins = stand_ins
        self._families = families
        self._cleared = cleared

    def __call__(self, rows: pa.RecordBatch, *, of_hosts: bool) -> pa.RecordBatch | None:
        """Only `hosts` has the kept columns by their names, which may be those of any other table's columns."""
        own = self._own(rows)
        column = self._column_of_hosts if of_hosts else self._column
        columns = [column(name, rows[name], own) for name in rows.schema.names]
        if all(new is None for new in columns):
            return None
        arrays = [old if new is None else new for old, new in zip(rows.columns, columns, strict=True)]
        return pa.record_batch(arrays, rows.schema)

    def unit(self, key: str, /) -> str:
        """A family, or a family and an address."""
        family, at, address = key.partition("@")
        return self._families.get(family, self._stand_ins.text(family)) + at + address

    def _own(self, rows: pa.RecordBatch) -> set[int]:
        if "host" not in rows.schema.names:
            return set()
        return {at for at in self._mentions(rows["host"]) if self._stand_ins.covers(rows["host"][at].as_py())}

    def _column_of_hosts(self, name: str, values: pa.Array, own: set[int]) -> pa.Array | None:
        if name in self._cleared:
            return self._column("title", values, own)
        return self._column("" if name in ("journal", "kept", "unit") else name, values, own)

    def _column(self, name: str, values: pa.Array, own: set[int]) -> pa.Array | None:
        if name == "journal":  # it has pages in it, compressed
            return pa.nulls(len(values), values.type) if values.null_count < len(values) else None
        places = self._mentions(values)
        change = self._value
        if name in ("family", "unit"):
            keys = pc.list_element(pc.split_pattern(values, "@"), 0)
            renamed = pc.is_in(keys, pa.array(list(self._families), pa.string()))
            places.update(pc.indices_nonzero(renamed).to_pylist())
            change = self.unit
        emptied = own if name in ("title", "kept", "headers", "first_headers") else set()
        if not (places or emptied):
            return None
        found = values.to_pylist()
        for at in places:
            found[at] = change(found[at])
        for at in emptied:
            found[at] = self._emptied(name, found[at])
        changed = pa.array(found, values.type)
        return None if changed.equals(values) else changed

    def _emptied(self, name: str, value: Any, /) -> Any:
        """What stays of a forgotten name's own value."""
        if value is None or name == "title":
            return None
        if name == "kept":
            return [None if at in self._cleared.values() else cell for at, cell in enumerate(value)]
        return _OWN_PATH.sub(r"\1: /", value)

    def _mentions(self, values: pa.Array) -> set[int]:
        """The rows that may hold a name, at any depth."""
        if pa.types.is_list(values.type):
            inner = sorted(self._mentions(values.flatten()))
            return set(pc.list_parent_indices(values).take(inner).to_pylist()) if inner else set()
        if pa.types.is_struct(values.type):
            return set().union(*map(self._mentions, values.flatten()))
        if pa.types.is_binary(values.type):
            return {at for at, blob in enumerate(values.to_pylist()) if blob and self._stand_ins.is_in(blob)}
        if not pa.types.is_string(values.type):
            return set()
        matches = pc.match_substring_regex(values, self._stand_ins.pattern, ignore_case=True)
        return set(pc.indices_nonzero(matches).to_pylist())

    def _value(self, value: Any, /) -> Any:
        match value:
            case str():
                return self._stand_ins.text(value)
            case bytes():
                return self._stand_ins.text(value.decode("latin-1")).encode("latin-1")
            case list():
                return list(map(self._value, value))
            case dict():
                return {key: self._value(inner) for key, inner in value.items()}
        return value
