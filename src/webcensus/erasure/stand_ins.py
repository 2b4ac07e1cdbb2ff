"""The made-up names that take the place of forgotten ones, and putting them into text and tables."""

import base64
import contextlib
import hmac
import re
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from webcensus.names.clean import readable, registrable_domain

MARK = "forgotten-"
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----(.*?)-----END", re.DOTALL)
_DOT = r"(?:\.|%(?:25)?2e)"
# A name begins where a word does, or after an escape of a URL, of a URL within a URL, or of JSON.
_START = r"(?:(?<![^\W_])|(?<=%[0-9a-f]{2})|(?<=%25[0-9a-f]{2})|(?<=\\[nrt]))"
_OWN_PATH = re.compile(r"^((?:content-)?location): (?![a-z]*:?//).*", re.MULTILINE)


class StandIns:
    """A name stands for itself and all under it. `secret` is never stored, so no guess can be checked by it."""

    def __init__(self, names: Collection[str], secret: bytes) -> None:
        self._names = frozenset(names)
        self._secret = secret
        self._spelt = {spelling: name for name in names for spelling in (name, readable(name))}
        longest_first = sorted(self._spelt, key=len, reverse=True)
        self.pattern = "|".join(_DOT.join(map(re.escape, name.split("."))) for name in longest_first)
        """It finds every mention, and also longer names. Python and RE2 read it alike."""
        self._find = re.compile(
            rf"{_START}((?:[a-z0-9-]{{1,63}}\.){{0,20}}?)({self.pattern})(?![^\W_])"
            r"""((?::\d+)?/[^\s"'\\<>]*)?""",
            re.IGNORECASE,
        )
        self._in_bytes = re.compile(self.pattern.encode(), re.IGNORECASE).search
        self.spared: set[str] = set()
        """Other listed names that hold a forgotten one, as `my-shop.example` holds `shop.example`."""

    def covers(self, host: str) -> bool:
        labels = host.split(".")
        return any(".".join(labels[at:]) in self._names for at in range(len(labels)))

    def of(self, name: str) -> str:
        """The suffix stays, and so does the registered domain of a name that is under one."""
        label, _, rest = name.partition(".")
        return f"{self.label(label)}.{rest}"

    def label(self, text: str) -> str:
        return MARK + self._digest(text)[:12]

    def text(self, text: str) -> str:
        """With stand-ins for the names. A URL of theirs loses its path."""

        def replace(found: re.Match[str]) -> str:
            if self._is_spared(text, found):
                return found[0]
            name = self._spelt.get(re.sub(_DOT, ".", found[2].lower()), found[2])
            # Which name of a domain speaks for it depends on `www.` and on their lengths.
            under = (
                label if label in ("www", "") else self._digest(label + name)[: len(label)]
                for label in found[1].lower().split(".")
            )
            path = "/" if found[3] else ""
            return ".".join(under) + self.of(name) + path

        return self._find.sub(replace, text)

    def is_in(self, content: bytes) -> bool:
        """Whether stored bytes may mention a name, as text or in a certificate."""
        if self._in_bytes(content):
            return True
        for pem in _CERTIFICATE.findall(content):
            with contextlib.suppress(ValueError):
                if self._in_bytes(base64.b64decode(re.sub(rb"\\+[nr]", b"", pem))):
                    return True
        return False

    def _is_spared(self, text: str, found: re.Match[str]) -> bool:
        before = re.search(r"[\w.-]*\Z", text[max(0, found.start() - 253) : found.start()])
        after = re.match(r"[\w.-]*", text[found.end(2) :])
        assert before and after, "both may be empty"
        whole = f"{before[0]}{found[1]}{found[2]}{after[0]}".lower().strip(".")
        return not self.covers(whole) and (whole in self.spared or registrable_domain(whole) in self.spared)

    def _digest(self, text: str) -> str:
        return base64.b32encode(hmac.digest(self._secret, text.encode(), "sha512")).decode().lower()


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
