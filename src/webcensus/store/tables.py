"""The tables of a survey folder. docs/reference/tables.md says what each column means."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import pyarrow as pa

from webcensus.facts.core.observation import RECORD_KINDS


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
    WAITING = "waiting"  # its address seems to have shut us out, so it goes on after a review
    RETRY = "retry"  # it met a failure that may pass, and is tried again in the next round


def schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(columns)


TEXT, TEXTS, FLAG = pa.string(), pa.list_(pa.string()), pa.bool_()
SMALL, COUNT = pa.int16(), pa.int64()

NAMES = Table("names", schema(host=TEXT, domain=TEXT, suffix=TEXT, kept=TEXTS, family=TEXT))

# What a zone file on the list says of its delegated names.
ZONE_RECORDS = Table("zone_records", schema(host=TEXT, type=TEXT, value=TEXT))

# The names that are visited whatever the draw.
MUST_VISIT = Table("must_visit", schema(host=TEXT))

INVALID = Table("invalid", schema(file=TEXT, line=COUNT, text=TEXT, reason=TEXT))

# Names that an imported run had on its list and did not visit, where a redirect ended at them.
ALSO_LISTED = Table("also_listed", schema(host=TEXT))

SAMPLE = Table(
    "sample",
    schema(host=TEXT, ip=TEXT, priority=pa.float64(), sampled=FLAG, families=COUNT, sampled_families=COUNT),
)

# In the tables with a `step` nothing is overwritten: a name's row with the highest `step` is the one in force.
ANSWERS = Table(
    "answers",
    schema(
        host=TEXT,
        step=SMALL,
        outcome=TEXT,
        resolved_as=TEXT,
        ip=TEXT,
        owner=pa.uint32(),
        addresses=TEXTS,
        cnames=TEXTS,
    ),
    appended=True,
)

# What `--ask dns` found for a registered domain. A kind of record is null where this step did not learn it.
DOMAIN_ANSWERS = Table(
    "domain_answers", schema(host=TEXT, step=SMALL, **dict.fromkeys(RECORD_KINDS, TEXTS)), appended=True
)

_REQUEST = pa.struct(
    {
        "time": pa.timestamp("us"),
        "ip": TEXT,
        "url": TEXT,
        "purpose": TEXT,
        "status": SMALL,
        "failure": TEXT,
        "signature": TEXT,
    }
)

_LOOK = pa.struct(
    {
        "kind": TEXT,
        "ip": TEXT,
        "url": TEXT,
        "look": TEXT,
        "time": pa.float64(),
        "failure": TEXT,
        "delay": pa.float32(),
        "repeatable": FLAG,
    }
)
LOOKS = pa.list_(_LOOK)  # the last column of each table of tasks

# How each table of tasks begins. `journal` is what an unfinished one needs to go on.
TASK_COLUMNS = {
    "host": TEXT,
    "step": SMALL,
    "attempt": SMALL,
    "state": TEXT,
    "next_ip": TEXT,
    "next_owner": pa.uint32(),
    "journal": TEXT,
    "requests": pa.list_(_REQUEST),
    "outcome": TEXT,
}

VISITS = Table(
    "visits",
    schema(
        **TASK_COLUMNS,
        first_status=SMALL,
        first_headers=TEXT,
        status=SMALL,
        headers=TEXT,
        complete=FLAG,
        final_url=TEXT,
        final_host=TEXT,
        category=TEXT,
        title=TEXT,
        structure=TEXT,
        content=TEXT,
        evidence=TEXT,
        destination=TEXT,
        certificate=TEXT,
        discovered=TEXTS,
        secure=FLAG,
        facts=TEXT,
        found_at=TEXT,
        looks=LOOKS,
    ),
    appended=True,
)

# Each time that a run of like results was checked against a control.
CONTROLS = Table(
    "controls",
    schema(
        task=TEXT,
        scope=TEXT,
        look=TEXT,
        began=pa.float64(),
        ended=pa.float64(),
        verdict=TEXT,
        requests=pa.list_(_REQUEST),
    ),
    appended=True,
)

# The visits as `analyse` last read them. These rows stand in for all the parts of `visits` that it had then.
READINGS = Table("readings", VISITS.schema)

# An import's index of its archives. `file` is a position among the inputs, where each WARC of a WACZ counts.
CAPTURES = Table(
    "captures",
    schema(
        file=pa.int32(),
        record=COUNT,
        offset=COUNT,
        kind=TEXT,
        host=TEXT,
        url=TEXT,
        ip=TEXT,
        date=TEXT,
        status=SMALL,
        headers=TEXT,
        html=FLAG,
        id=TEXT,
        digest=TEXT,
        refers_to=TEXT,
        refers_to_url=TEXT,
        refers_to_date=TEXT,
        head=pa.binary(),
    ),
    appended=True,
)

# What the address databases said of each home address. Kept, so that the survey does not need them again.
NETWORKS = Table("networks", schema(ip=TEXT, asn=COUNT, network=TEXT, country=TEXT))

# A person's labels. `kind` says whether `key` is a template or a host. A null `category` is a skip.
CATEGORY_LABELS = Table("category_labels", schema(kind=TEXT, key=TEXT, category=TEXT, note=TEXT))

OBSERVED = (
    NETWORKS,
    NAMES,
    ZONE_RECORDS,
    MUST_VISIT,
    INVALID,
    ALSO_LISTED,
    ANSWERS,
    DOMAIN_ANSWERS,
    SAMPLE,
    VISITS,
    CONTROLS,
    READINGS,
    CAPTURES,
)

# What an unfinished `analyse` has done so far: its visits, and its index of a run's own WARC.
ANALYSIS_VISITS = VISITS._replace(name="analysis_visits")
ANALYSIS_CAPTURES = CAPTURES._replace(name="analysis_captures")

# It is derived from the others. It has FIRST_COLUMNS, the kept columns, those of later facts, and the last two here.
HOSTS = "hosts"
FIRST_COLUMNS = (
    *("host", "domain", "suffix", "ip", "visited", "outcome", "site", "could_not_tell"),
    *("status", "final_url", "title", "complete", "certificate", "server"),
    *("vendor", "product", "version", "front", "origin", "software_evidence"),
    *("os", "os_version", "os_source", "os_confidence", "stack_os", "banner_os", "tcp_signature"),
    *("asn", "network", "country", "category", "evidence", "redirect", "structure", "content", "weight"),
    *("family", "priority", "sampled", "families", "sampled_families", "heads_domain"),
    *("structure_families", "content_families"),
)
NOT_TOLD = "_inconclusive_facts"  # no kept column can have this name, as theirs start with a letter
LIST_WEIGHT = "_list_weight"  # how many of the list's names one stands for, in a survey of a sample of it


# The tables that a deep-web survey adds to its run's folder. docs/reference/tables.md says what each column means.

# The drawn families, with their design's own columns.
DEEP_UNITS = Table("deep_units", schema(unit=TEXT, family=TEXT, ip=TEXT))
DEEP_NAMES = Table("deep_names", schema(host=TEXT, unit=TEXT, priority=pa.float64()))

DEEP_VISITS = VISITS._replace(name="deep_visits")
FOUND_ANSWERS = ANSWERS._replace(name="found_answers")

_FORM = pa.struct(
    {"url": TEXT, "depth": SMALL, "action": TEXT, "method": TEXT, "kind": TEXT}
    | {"score": pa.float32(), "database": TEXT, "form": TEXT}
)
CRAWLS = Table(
    "crawls",
    schema(
        **TASK_COLUMNS,
        url=TEXT,
        pages=COUNT,
        pages_seen=COUNT,
        forms=pa.list_(_FORM),
        discovered=TEXTS,
        looks=LOOKS,
    ),
    appended=True,
)

_SIZE = pa.struct({"database": TEXT, "action": TEXT, "evidence": TEXT, "records": COUNT, "queries": SMALL})
SIZES = Table(
    "sizes",
    schema(**TASK_COLUMNS, sitemap_pages=COUNT, databases=pa.list_(_SIZE), looks=LOOKS),
    appended=True,
)

# Derived: a row for each name of a drawn family, and for each found host that was crawled too.
DEEP_SITES = Table(
    "deep_sites",
    schema(
        host=TEXT,
        unit=TEXT,
        ip=TEXT,
        outcome=TEXT,
        told=FLAG,
        distinct_site=FLAG,
        url=TEXT,
        title=TEXT,
        crawled_as=TEXT,
        copies=COUNT,
        forms=COUNT,
        search_forms=COUNT,
        databases=COUNT,
        pages=COUNT,
        records=COUNT,
        largest_database=COUNT,
    ),
)

AUDIT = Table("audit", schema(host=TEXT, deep=FLAG, databases=COUNT))

DEEP_TABLES = (DEEP_UNITS, DEEP_NAMES, DEEP_VISITS, FOUND_ANSWERS, CRAWLS, SIZES, DEEP_SITES, AUDIT)
