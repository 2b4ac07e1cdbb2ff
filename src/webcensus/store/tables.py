"""The tables of a survey folder. docs/reference/tables.md says what each column means.

A table whose rows are made in Python has a record, and the record's fields are its columns.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

import pyarrow as pa

from webcensus.facts.category.categories import Category
from webcensus.facts.core.declaration import MIXED, Declaration, ValueType
from webcensus.facts.core.observation import DomainRecords
from webcensus.outcomes import Outcome
from webcensus.store.manifest import Input

TEXT, TEXTS, FLAG = pa.string(), pa.list_(pa.string()), pa.bool_()
SMALL, COUNT = pa.int16(), pa.int64()

_PLAIN_TYPES = {str: TEXT, bool: FLAG, int: COUNT, float: pa.float64(), bytes: pa.binary()}
Small = Annotated[int, SMALL]
OwnerKey = Annotated[int, pa.uint32()]


class Table(NamedTuple):
    name: str
    schema: pa.Schema
    appended: bool = False  # a folder of parts that grows commit by commit, and not one file

    @property
    def has_findings(self) -> bool:
        """Whether its rows are visits to front pages."""
        return "headers" in self.schema.names and "step" in self.schema.names

    def batch(self, rows: Sequence[Sequence[Any]]) -> pa.RecordBatch:
        """The rows are the table's records, or else have their values in the order of the schema."""
        columns = _columns_of(rows) if rows else [()] * len(self.schema)
        arrays = [pa.array(values, field.type) for values, field in zip(columns, self.schema, strict=True)]
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)


def _columns_of(rows: Sequence[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    for values in zip(*rows, strict=True):
        if _is_record(values[0]):
            yield from _columns_of(values)
        else:
            yield values


def schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(columns)


def schema_of(record: type, **narrowed: type) -> pa.Schema:
    """A column for each field. A field that is itself a record stands for that record's fields.

    `narrowed` gives the type of a field that may have one of several.
    """
    fields: list[pa.Field] = []
    for name, hint in (get_type_hints(record, include_extras=True) | narrowed).items():
        fields += schema_of(hint) if _is_record(hint) else [pa.field(name, _arrow_type(hint))]
    return pa.schema(fields)


def _arrow_type(hint: Any) -> pa.DataType:
    if get_origin(hint) is Annotated:
        return get_args(hint)[1]
    if get_origin(hint) in (list, Sequence):
        return pa.list_(_arrow_type(get_args(hint)[0]))
    if get_args(hint):  # `X | None`. Any column may be null.
        return _arrow_type(get_args(hint)[0])
    if _is_record(hint):
        return pa.struct(schema_of(hint))
    return TEXT if issubclass(hint, StrEnum) else _PLAIN_TYPES[hint]


def _is_record(value_or_type: object) -> bool:
    return hasattr(value_or_type, "_fields")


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


class AnswerRow(NamedTuple):
    host: str
    step: Small  # nothing is overwritten: in each table that has steps, a name's highest is the one in force
    outcome: Outcome
    resolved_as: str | None
    ip: str | None
    owner: OwnerKey | None
    addresses: Sequence[str]
    cnames: Sequence[str]


class DomainAnswerRow(NamedTuple):
    """What was found for a registered domain. A kind of record is null where this step did not learn it."""

    host: str
    step: Small
    records: DomainRecords


ANSWERS = Table("answers", schema_of(AnswerRow), appended=True)
DOMAIN_ANSWERS = Table("domain_answers", schema_of(DomainAnswerRow), appended=True)


class Findings(NamedTuple):
    """What a visit found. A name is a site if it has `headers`."""

    outcome: Outcome
    first_status: Small | None = None  # these two only where the last response is not the first
    first_headers: str | None = None
    status: Small | None = None
    headers: str | None = None
    complete: bool | None = None
    final_url: str | None = None
    final_host: str | None = None  # None where the redirects left the domain or went nowhere
    category: Category | None = None
    title: str | None = None
    structure: str | None = None
    content: str | None = None
    evidence: str | None = None  # what decided the category
    destination: str | None = None  # of a redirect out of the domain: same_suffix or elsewhere
    certificate: str | None = None
    discovered: Sequence[str] = ()
    secure: bool | None = None  # whether `final_url` is HTTPS, and no bad certificate was met there
    facts: str | None = None  # in JSON, the readings of the facts that need the certificate or the page
    found_at: str | None = None  # the `www.` name that stands for a domain with no content of its own


class FoundForm(NamedTuple):
    url: str
    depth: Small
    action: str | None
    method: str
    kind: str
    score: Annotated[float, pa.float32()]
    database: str | None
    form: str  # all of it, in JSON


class CrawlResult(NamedTuple):
    outcome: Outcome
    url: str | None = None
    pages: int | None = None
    pages_seen: int | None = None
    forms: list[FoundForm] | None = None
    discovered: list[str] | None = None
    unrendered: Small | None = None  # the pages that `deep --render` would have given to the browser


class SizedDatabase(NamedTuple):
    database: str | None
    action: str | None
    evidence: str | None
    records: int | None
    queries: Small


class SizingResult(NamedTuple):
    outcome: Outcome
    sitemap_pages: int | None = None
    databases: list[SizedDatabase] | None = None


TaskResult = Findings | CrawlResult | SizingResult


class VisitState(StrEnum):
    DONE = "done"
    CARRIED = "carried"  # it goes on in the next round, at the owner of `next_ip`
    WAITING = "waiting"  # its address seems to have shut us out, so it goes on after a review
    RETRY = "retry"  # it met a failure that may pass, and is tried again in the next round


class LoggedRequest(NamedTuple):
    time: Annotated[int, pa.timestamp("us")]
    ip: str
    url: str
    purpose: str
    status: Small | None
    failure: Outcome | None
    signature: str | None  # of the TCP handshake


class ReplyNote(NamedTuple):
    """What the controls need to know of a reply."""

    kind: str
    ip: str
    url: str
    look: str  # the reply's signature
    time: float  # A silence keeps that of the first try, or all dead names would seem to die at the end of a run.
    failure: str | None = None
    delay: Annotated[float, pa.float32()] = 0.0  # the host's Crawl-delay
    repeatable: bool = True  # false where the request carried a cookie


class TaskRow(NamedTuple):
    """One step of a visit, a crawl or a sizing."""

    host: str
    step: Small
    attempt: Small
    state: VisitState
    next_ip: str | None
    next_owner: OwnerKey | None
    journal: str | None  # what an unfinished task needs to go on
    requests: Sequence[LoggedRequest]
    result: TaskResult
    looks: Sequence[ReplyNote] | None


VISITS = Table("visits", schema_of(TaskRow, result=Findings), appended=True)


class CheckRow(NamedTuple):
    """A run of like results was checked against a control."""

    task: str
    scope: str
    look: str
    began: float
    ended: float
    verdict: str
    requests: Sequence[LoggedRequest]


CONTROLS = Table("controls", schema_of(CheckRow), appended=True)

# The visits as `analyse` last read them. These rows stand in for all the parts of `visits` that it had then.
READINGS = Table("readings", VISITS.schema)


class Capture(NamedTuple):
    """What an import's index says of one record of an archive."""

    record: int
    offset: int
    kind: str
    host: str | None = None
    url: str | None = None
    ip: str | None = None
    date: str | None = None
    status: Small | None = None
    headers: str | None = None
    html: bool | None = None  # whether it may be a page
    id: str | None = None
    digest: str | None = None  # of the payload
    refers_to: str | None = None
    refers_to_url: str | None = None
    refers_to_date: str | None = None
    head: bytes | None = None  # a revisit's own, where that may be of a page or a redirect
    protocols: str | None = None  # those that the crawler noted, as in "h2 tls/1.3"


class CaptureRow(NamedTuple):
    file: Annotated[int, pa.int32()]  # a position among the inputs, where each WARC of a WACZ counts
    capture: Capture


CAPTURES = Table("captures", schema_of(CaptureRow), appended=True)

# What the address databases said of each home address. Kept, so that the survey does not need them again.
NETWORKS = Table("networks", schema(ip=TEXT, asn=COUNT, network=TEXT, country=TEXT))

# A person's labels. `kind` says whether `key` is a template or a host. A null `category` is a skip.
CATEGORY_LABELS = Table("category_labels", schema(kind=TEXT, key=TEXT, category=TEXT, note=TEXT))

# A person's answers to the questions of a user's own. A null `answer` is a skip.
QUESTION_LABELS = Table("question_labels", schema(question=TEXT, host=TEXT, answer=TEXT))

# The sample of each finished audit. It is a table of its own, since 0.2.0 fails on more columns among the labels.
AUDIT_CHANCES = Table(
    "audit_chances",
    schema(
        audit=TEXT,
        place=COUNT,
        unit=TEXT,
        stratum=COUNT,
        chance=pa.float64(),
        scale=pa.float64(),
        labels=COUNT,
        templates=COUNT,
        frame=COUNT,
    ),
)

# What an unfinished `analyse` has done so far: its visits, and its index of a run's own WARC.
ANALYSIS_VISITS = VISITS._replace(name="analysis_visits")
ANALYSIS_CAPTURES = CAPTURES._replace(name="analysis_captures")

# It is derived from the others. It has FIRST_COLUMNS, the kept columns, those of later facts, and the last two here.
HOSTS = "hosts"
FIRST_FACTS = ("category", "network", "software", "system")  # their columns are among the first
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
STRATUM = "_stratum"  # how its page was judged or, where it has none, the page that decided its domain's use


# The sites that `render` drew, and its visits to them. Their findings are of the rendered pages.
RENDER_SAMPLE = Table("render_sample", schema(host=TEXT, priority=pa.float64(), chance=pa.float64()))
RENDERS = VISITS._replace(name="renders")


# The tables that a deep-web survey adds to its run's folder.

# The drawn families, with their design's own columns.
DEEP_UNITS = Table("deep_units", schema(unit=TEXT, family=TEXT, ip=TEXT))
DEEP_NAMES = Table("deep_names", schema(host=TEXT, unit=TEXT, priority=pa.float64()))

DEEP_VISITS = VISITS._replace(name="deep_visits")
FOUND_ANSWERS = ANSWERS._replace(name="found_answers")

CRAWLS = Table("crawls", schema_of(TaskRow, result=CrawlResult), appended=True)
SIZES = Table("sizes", schema_of(TaskRow, result=SizingResult), appended=True)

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


def stored_value_sql(fact: Declaration, field: str, *, parsed: str | None = None) -> str:
    """SQL for one value of a fact, from the column `facts` of a visit.

    A query that takes many is faster if it has `parsed` that once, to a struct of each fact's list of texts.
    """
    place = [column.field for column in fact.columns].index(field)
    text = f'{parsed}."{fact.key}"[{place + 1}]' if parsed else f"""(facts ->> '$."{fact.key}"[{place}]')"""
    kind = fact.columns[place].type
    return f"""from_json({text}, '["TEXT"]')""" if kind is ValueType.TEXTS else f"try_cast({text} AS {kind})"


STAMP_KEY = "webcensus.stamp"


@dataclass(frozen=True, slots=True)
class Stamp:
    """How the values of a file were derived. It is in that file, so the two change together."""

    facts: tuple[Declaration, ...] = ()
    ip_dbs: tuple[Input, ...] = ()
    last_part: int = 0
    """For `readings`, the number of the last part of `visits` that it stands in for."""

    def to_json(self) -> str:
        return json.dumps(asdict(self))


def read_stamp(metadata: Mapping[bytes, bytes] | None) -> Stamp | None:
    if not (text := (metadata or {}).get(STAMP_KEY.encode())):
        return None
    stored = json.loads(text)
    facts = tuple(map(Declaration.from_json, stored["facts"]))
    return Stamp(facts, tuple(stored["ip_dbs"]), stored["last_part"])


def with_all_versions(facts: Iterable[Declaration]) -> list[Declaration]:
    """The facts of rows that were read at several times, given in that order. Each has all its versions.

    Where a fact's columns have changed, only the last rows have values for it, so only their version counts.
    """
    last: dict[str, Declaration] = {}
    for fact in facts:
        if fact.name in last and last[fact.name].key == fact.key:
            versions = {*f"{last[fact.name].version}{MIXED}{fact.version}".split(MIXED)}
            fact = replace(fact, version=MIXED.join(sorted(versions)))
        last[fact.name] = fact
    return list(last.values())
