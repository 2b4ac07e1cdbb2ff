"""The tables of a survey folder. docs/tables.md says what each column means."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import pyarrow as pa


class Table(NamedTuple):
    name: str
    schema: pa.Schema
    appended: bool = False  # a folder of parts that grows commit by commit, and not one file

    def batch(self, rows: Sequence[Sequence[Any]]) -> pa.RecordBatch:
        """Rows whose values are in the order of the schema."""
        columns = zip(*rows, strict=True) if rows else [()] * len(self.schema)
        arrays = [pa.array(values, field.type) for values, field in zip(columns, self.schema, strict=True)]
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)


class VisitState(StrEnum):
    DONE = "done"
    CARRIED = "carried"  # it goes on in the next round, at the owner of `next_ip`
    RETRY = "retry"  # it met a failure that may pass, and is tried again in the next round


def _schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(columns)


_TEXT, _TEXTS, _FLAG = pa.string(), pa.list_(pa.string()), pa.bool_()
_SMALL, _COUNT = pa.int16(), pa.int64()

NAMES = Table("names", _schema(host=_TEXT, domain=_TEXT, suffix=_TEXT, kept=_TEXTS, family=_TEXT))

INVALID = Table("invalid", _schema(file=_TEXT, line=_COUNT, text=_TEXT, reason=_TEXT))

# Names that an imported run had on its list and did not visit, where a redirect ended at them.
ALSO_LISTED = Table("also_listed", _schema(host=_TEXT))

SAMPLE = Table(
    "sample",
    _schema(
        host=_TEXT, ip=_TEXT, priority=pa.float64(), sampled=_FLAG, families=_COUNT, sampled_families=_COUNT
    ),
)

# In the tables with a `step` nothing is overwritten: a name's row with the highest `step` is the one in force.
ANSWERS = Table(
    "answers",
    _schema(
        host=_TEXT,
        step=_SMALL,
        outcome=_TEXT,
        resolved_as=_TEXT,
        ip=_TEXT,
        owner=pa.uint32(),
        addresses=_TEXTS,
        cnames=_TEXTS,
    ),
    appended=True,
)

_REQUEST = pa.struct(
    {
        "time": pa.timestamp("us"),
        "ip": _TEXT,
        "url": _TEXT,
        "purpose": _TEXT,
        "status": _SMALL,
        "failure": _TEXT,
        "signature": _TEXT,
    }
)

VISITS = Table(
    "visits",
    _schema(
        host=_TEXT,
        step=_SMALL,
        attempt=_SMALL,
        state=_TEXT,
        next_ip=_TEXT,
        next_owner=pa.uint32(),
        journal=_TEXT,
        requests=pa.list_(_REQUEST),
        outcome=_TEXT,
        first_status=_SMALL,
        first_headers=_TEXT,
        status=_SMALL,
        headers=_TEXT,
        complete=_FLAG,
        final_url=_TEXT,
        final_host=_TEXT,
        category=_TEXT,
        title=_TEXT,
        structure=_TEXT,
        content=_TEXT,
        evidence=_TEXT,
        destination=_TEXT,
        certificate=_TEXT,
        discovered=_TEXTS,
    ),
    appended=True,
)

# An import's index of its archives. `file` is a position in the manifest's inputs.
CAPTURES = Table(
    "captures",
    _schema(
        file=pa.int32(),
        record=_COUNT,
        offset=_COUNT,
        kind=_TEXT,
        host=_TEXT,
        url=_TEXT,
        ip=_TEXT,
        date=_TEXT,
        status=_SMALL,
        headers=_TEXT,
    ),
    appended=True,
)

# What the address databases said of each home address. Kept, so that the survey does not need them again.
NETWORKS = Table("networks", _schema(ip=_TEXT, asn=_COUNT, network=_TEXT, country=_TEXT))

OBSERVED = (NETWORKS, NAMES, INVALID, ALSO_LISTED, ANSWERS, SAMPLE, VISITS, CAPTURES)

HOSTS = "hosts"  # derived from the others; its columns depend on the list's kept ones
