"""survey.json: what a survey was made from, with which settings, and how far it has come."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, TypedDict

from webcensus.errors import InputError

FORMAT = 3


class Stage(StrEnum):
    """`stages.py` says what each reads and writes."""

    INDEX = "index"
    NAMES = "names"
    RESOLVE = "resolve"
    SAMPLE = "sample"
    LOCATE = "locate"
    VISIT = "visit"
    REPLAY = "replay"
    RECORDS = "records"
    REREAD = "reread"
    DERIVE = "derive"
    RENDER = "render"
    DEEP_SAMPLE = "deep_sample"
    FRONT_PAGES = "front_pages"
    CRAWL = "crawl"
    ARCHIVED_FORMS = "archived_forms"
    FOUND_HOSTS = "found_hosts"
    SIZE = "size"
    DEEP_SITES = "deep_sites"


# The manifest lists these. Each other stage finds in its own table what is left to do.
_LISTED_STAGES = (Stage.NAMES, Stage.RESOLVE, Stage.SAMPLE, Stage.VISIT, Stage.DERIVE)


class Input(TypedDict):
    path: str
    sha256: str | None  # None for a stream, which can be read only once


class Wildcard(TypedDict):
    suffix: str
    addresses: list[str]  # those of a made-up name under it
    names: int  # the listed names under it whose home is one of them


class StoredQuestion(TypedDict):
    choices: list[str]
    where: str | None
    labels: int  # the size of its sample


def describe_input(path: str) -> Input:
    if path == "-" or not Path(path).is_file():
        return Input(path=path, sha256=None)
    try:
        with Path(path).open("rb") as file:
            return Input(
                path=str(Path(path).absolute()), sha256=hashlib.file_digest(file, "sha256").hexdigest()
            )
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def hashes_of(inputs: Iterable[Input]) -> list[str | None]:
    return [file["sha256"] for file in inputs]


def column_word(title: str) -> str:
    """A user's title of a column as an SQL word, as `kept_columns` has it."""
    return re.sub(r"\W+", "_", title.lower()).strip("_")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(slots=True)
class Manifest:
    command: str  # "run" or "import"
    date: str
    format: int = FORMAT
    started: str = field(default_factory=now)
    finished: str | None = None
    published: bool | None = None  # by `monthly`; None for a survey that it did not make
    versions: dict[str, str] = field(default_factory=dict)  # of the program that began the survey
    inputs: list[Input] = field(default_factory=list)
    ip_dbs: list[Input] = field(default_factory=list)
    rules: list[str] = field(default_factory=list)  # the names of the user's rule files
    facts: list[str] = field(default_factory=list)  # the names of the user's facts
    analysis: str | None = None  # while one is unfinished, a digest of all that its results depend on
    names_digest: str | None = None
    kept_columns: list[str] = field(default_factory=list)
    # The `names` and `registrations` of a sampled list.
    list_size: dict[str, int] = field(default_factory=dict)
    list_tlds: list[str] = field(default_factory=list)  # the top-level domains of the whole list
    settings: dict[str, Any] = field(default_factory=dict)
    network: dict[str, Any] = field(default_factory=dict)
    collection: str | None = None  # what an import's archives call themselves
    captured: list[str] = field(default_factory=list)  # the first and last day of an import's captures
    wildcards: list[Wildcard] = field(default_factory=list)
    # By address, the end of its Retry-After in Unix time. A try that a person asks for sets them aside.
    pauses: dict[str, float] = field(default_factory=dict)
    deep: dict[str, Any] | None = None  # its settings, and when it `finished`
    render: dict[str, Any] | None = None  # likewise
    category_audit: dict[str, int] = field(default_factory=dict)  # the `templates` and `labels` wanted
    questions: dict[str, StoredQuestion] = field(default_factory=dict)  # a user's own, by name
    audit_places: dict[str, float] = field(default_factory=dict)  # of forgotten names, in that audit's order
    forgotten: list[str] = field(default_factory=list)  # the entries of its `Erasures`
    # By purpose and stand-in, the places that the forgotten names had in each draw.
    places: dict[str, dict[str, float]] = field(default_factory=dict)
    # By host, what the facts read in the headers and records that `forget` has erased.
    last_readings: dict[str, dict[str, Any]] = field(default_factory=dict)
    archive_pruned: bool = False  # whether its WARC was given up on purpose
    # What the folder must hold: see `holdings.py`.
    files: list[str] | None = field(default_factory=list)  # None as an earlier release wrote it
    parts: dict[str, int] = field(default_factory=dict)  # the number of each growing table's last part
    lost_parts: dict[str, int] = field(default_factory=dict)  # each with its table's last part at the time
    stages: dict[str, str] = field(default_factory=lambda: dict.fromkeys(_LISTED_STAGES, "pending"))

    def is_done(self, stage: Stage) -> bool:
        if stage in (Stage.DEEP_SITES, Stage.RENDER):
            return bool(self.addition(stage).get("finished"))
        return self.stages.get(stage) == "done"

    def addition(self, milestone: Stage) -> dict[str, Any]:
        """The entry of the command that adds this to a finished survey. It is empty if that was never given."""
        return (self.render if milestone is Stage.RENDER else self.deep) or {}

    @property
    def is_complete(self) -> bool:
        """A run that met its deadline has figures, and is not complete."""
        return all(map(self.is_done, _LISTED_STAGES))

    @property
    def list_share(self) -> float:
        """That of the list's families which the survey holds."""
        return float(self.settings.get("sample", 1.0))

    @property
    def lacks_listed_names(self) -> bool:
        """A sample leaves some out, and an import those that its archives lack."""
        return bool(self.list_size or self.settings.get("lists"))

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2) + "\n"

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        try:
            fields = json.loads(path.read_bytes())
            version = fields["format"]
            if version <= FORMAT:
                fields.setdefault("files", None)
                return cls(**{name: fields[name] for name in cls.__dataclass_fields__ if name in fields})
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged: restore it from a backup") from None
        raise InputError(
            f"{path.parent} is a survey of format {version}, and this webcensus reads up to {FORMAT}: upgrade it"
        )
