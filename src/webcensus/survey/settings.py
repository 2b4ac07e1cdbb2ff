"""The keywords of the API, which are the flags of the command line, checked and made into settings."""

import datetime
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, TypedDict, TypeVar, cast

from webcensus.errors import InputError
from webcensus.facts.core.fact import Fact
from webcensus.facts.core.registry import Registry
from webcensus.net.options import NetworkOptions, RobotsMode, Scheme
from webcensus.options.commands import DEFAULT_CAP, DEFAULT_SEED, Method
from webcensus.progress import log
from webcensus.store.manifest import Manifest
from webcensus.survey.exclusions import read_exclusions
from webcensus.survey.listing import parse_share

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]
Texts = str | Sequence[str]
Facts = Fact | PathLike | Sequence[Fact | PathLike]

_Choice = TypeVar("_Choice", bound=StrEnum)
_Keywords = TypeVar("_Keywords", bound=Mapping[str, object])


class Ask(StrEnum):
    """Observations that cost more traffic."""

    DNS = "dns"
    HTTP = "http"


class WorkKeywords(TypedDict, total=False):
    workers: int
    scheduler: str
    memory: str | int


class NetworkKeywords(WorkKeywords, total=False):
    resolver: Texts
    within: Texts
    exclude: Paths
    contact: str
    per_ip_rate: float
    agreed_rate: Texts
    source_address: Texts
    robots: str
    scheme: str
    http_port: int
    https_port: int
    ca_file: PathLike
    timeout: float
    concurrency: int
    patience: float


class ReadingKeywords(TypedDict, total=False):
    """What decides the facts of a site, once it is observed."""

    ip_db: Paths
    rules: Paths
    facts: Facts


class RunKeywords(NetworkKeywords, ReadingKeywords, total=False):
    method: str
    seed: str
    max_per_address: int
    column: str
    sheet: str | int
    keep: Texts
    ask: Texts
    sample: str | float
    visit: Paths
    date: str | datetime.date
    warc: bool
    pages: bool
    dry_run: bool
    retry: bool
    deadline: str | float | datetime.datetime


class DeepKeywords(NetworkKeywords, total=False):
    design: str
    budget: int
    depth: int
    pages: int
    sizes: bool
    suffix: str


class RsipKeywords(NetworkKeywords, total=False):
    seed: str
    depth: int
    pages: int


class ImportKeywords(WorkKeywords, ReadingKeywords, total=False):
    date: str | datetime.date
    from_date: str | datetime.date
    to_date: str | datetime.date
    lists: Paths
    column: str
    sheet: str | int
    keep: Texts


class AnalyseKeywords(WorkKeywords, ReadingKeywords, total=False):
    without: Texts


@dataclass(frozen=True, slots=True)
class RunSettings:
    """What decides which names a run visits, and what it keeps."""

    method: Method = Method.DEFAULT
    seed: str = DEFAULT_SEED
    max_per_address: int = DEFAULT_CAP
    column: str | None = None
    sheet: str | None = None
    keep: tuple[str, ...] = ()
    warc: bool = False
    pages: bool = True
    ask: tuple[Ask, ...] = ()
    sample: float = 1.0
    visits_wanted: bool = False
    """Whether some names are visited whatever the draw."""


def given(keywords: _Keywords, known: frozenset[str]) -> _Keywords:
    """The keywords that have a value. Unknown ones are refused as a function would refuse them."""
    if unknown := sorted(keywords.keys() - known):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    return cast(_Keywords, {name: value for name, value in keywords.items() if value is not None})


def several(value: Any) -> tuple[str, ...]:
    """One text or path, or any number of them."""
    return tuple(map(str, [value] if isinstance(value, str | os.PathLike | int) else value))


def network_options(keywords: Mapping[str, Any], base: NetworkOptions | None = None) -> NetworkOptions:
    """`base` with the network's keywords laid over it. Exclusions only ever add up."""
    base = base or NetworkOptions()
    values = {field.name: keywords[field.name] for field in fields(base) if field.name in keywords}
    for name in values.keys() & {"resolver", "within", "source_address", "agreed_rate"}:
        values[name] = several(values[name])
    for name, choices in (("robots", RobotsMode), ("scheme", Scheme)):
        if name in values:
            values[name] = _choice(name, choices, values[name])
    if "ca_file" in values:
        values["ca_file"] = str(Path(values["ca_file"]).absolute())
    names, ranges = read_exclusions(several(keywords.get("exclude", ())))
    options = replace(base, **values).excluding(names, ranges)
    options.check()
    return options


def warn_without_contact(options: NetworkOptions) -> None:
    if not options.contact:
        log.warning("no --contact: server owners who see our requests cannot reach you")


def stored_options(manifest: Manifest) -> NetworkOptions:
    """The options that a survey was last run with."""
    stored: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in manifest.network.items()
    }
    options = NetworkOptions(**stored)
    return replace(options, robots=RobotsMode(options.robots), scheme=Scheme(options.scheme))


def run_settings(keywords: Mapping[str, Any]) -> RunSettings:
    values = {field.name: keywords[field.name] for field in fields(RunSettings) if field.name in keywords}
    values["method"] = _choice("method", Method, values.get("method", Method.DEFAULT))
    values["keep"] = several(values.get("keep", ()))
    values["sheet"] = values.get("sheet") and str(values["sheet"])
    values["ask"] = asked(values.get("ask", ()))
    values["sample"] = parse_share(values.get("sample", 1.0))
    settings = RunSettings(**values)
    if settings.max_per_address < 2:
        raise InputError(f"--max-per-address must be 2 or more, not {settings.max_per_address}")
    if settings.warc and not settings.pages:
        raise InputError("--warc keeps the pages and --no-pages keeps none: give one of them")
    return settings


def asked(texts: Texts) -> tuple[Ask, ...]:
    """One text may hold both, with a comma between them."""
    words = (word.strip().lower() for text in several(texts) for word in text.split(","))
    return tuple(sorted({_choice("ask", Ask, word) for word in words}))


def stored_settings(manifest: Manifest) -> RunSettings:
    """The settings that a survey was last run with. Format 1 kept pages only in a WARC."""
    return run_settings({"pages": bool(manifest.settings.get("warc"))} | manifest.settings)


def registry_of(keywords: ReadingKeywords) -> Registry:
    from webcensus.facts.core.own import load_registry

    return load_registry(several(keywords.get("rules", ())), keywords.get("facts", ()))


def survey_date(keywords: RunKeywords | ImportKeywords) -> str | None:
    """The date given, if any. A month stands for its first day."""
    if "date" not in keywords:
        return None
    text = str(keywords["date"])
    try:
        return datetime.date.fromisoformat(f"{text}-01" if len(text) == len("2026-12") else text).isoformat()
    except ValueError:
        raise InputError(f"--date takes a day such as 2026-12-01, not {text!r}") from None


def _choice(name: str, choices: type[_Choice], value: str) -> _Choice:
    try:
        return choices(value)
    except ValueError:
        raise InputError(f"--{name} takes {', '.join(choices)}, not {value!r}") from None
