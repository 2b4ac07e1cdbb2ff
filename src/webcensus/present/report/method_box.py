"""What a reader needs to repeat a survey. Files are named by their hashes, as a path can give a site away."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from webcensus.estimate.dimensions import NOT_RECORDED
from webcensus.options.commands import DeepSampleKeywords, ImportKeywords, RunKeywords, ScopeKeywords
from webcensus.options.declaring import Resume, options_of, stored_options_of
from webcensus.results import Summary
from webcensus.store.manifest import Input, Manifest, hashes_of


def facts(manifest: Manifest, summary: Summary) -> Iterator[tuple[str, list[str]]]:
    network, versions = manifest.network, manifest.versions
    yield "Made", [" to ".join(_time(time) for time in (manifest.started, manifest.finished) if time)]
    yield "Archives" if manifest.command == "import" else "Lists", _hashes(manifest.inputs)
    yield (
        "Coverage",
        [
            f"Names: {summary['names']:,}. Visited: {summary['visited']:,}. Addresses: {summary['addresses']:,}. "
            f"Invalid lines: {summary['invalid']:,}."
        ],
    )
    yield "Address databases", _hashes(manifest.ip_dbs) or ["None"]
    if network:
        names, ranges = len(network["excluded_names"]), len(network["excluded_ranges"])
        yield (
            "Excluded",
            [f"Names and suffixes: {names:,}. Ranges: {ranges:,}." if names or ranges else "Nothing"],
        )
        yield "Resolver", ["Chosen for the survey" if network.get("resolver") else "The system's"]
        if network.get("contact"):
            yield "Contact", [network["contact"]]
    program = (
        f"{name.replace('_', ' ')} {versions[name]}"
        for name in ("webcensus", "suffix_list")
        if name in versions
    )
    yield "Versions", ["; ".join(program)]
    yield (
        "Facts",
        ["; ".join(f"{name} {version or NOT_RECORDED}" for name, version in summary["facts"].items())],
    )


def commands(manifest: Manifest, domain: str | None, where: Sequence[str] = ()) -> list[str]:
    """Words in capitals stand for files."""
    is_import = manifest.command == "import"
    first = [manifest.command, "WARC" if is_import else "LIST", "--out", "DIR", "--date", manifest.date]
    first += _flags(ImportKeywords if is_import else RunKeywords, manifest.settings | manifest.network)
    for _ in manifest.ip_dbs:
        first += ["--ip-db", "FILE"]
    was_given = {
        "--rules": manifest.rules,
        "--facts": manifest.facts,
        "--visit": manifest.settings.get("visits_wanted"),
        "--exclude": manifest.network.get("excluded_names") or manifest.network.get("excluded_ranges"),
    }
    for flag in filter(was_given.get, was_given):
        first += [flag, "RULES" if flag == "--rules" else "FILE"]
    lines = [first]
    if manifest.deep:
        lines.append(
            ["deep", "DIR"] if is_import else ["deep", "DIR", *_flags(DeepSampleKeywords, manifest.deep)]
        )
    scope = options_of(ScopeKeywords)
    lines.append(
        ["report", "DIR", "--out", "FILE", *scope["domain"].words(domain), *scope["where"].words(where)]
    )
    return [shlex.join(["webcensus", *words]) for words in lines]


def _flags(record: type, values: Mapping[str, Any]) -> Iterator[str]:
    """An option that decides the sample or the visits is given even at its default, which a release may change."""
    for option, stored in stored_options_of(record):
        value = values.get(option.keyword, option.default)
        decides = stored.resume is not Resume.FREE or stored.inherited
        if not stored.private and (decides or value != option.default):
            yield from option.words(value)


def _hashes(files: Sequence[Input]) -> list[str]:
    return [f"SHA-256 {digest}" if digest else "A stream, which has no hash" for digest in hashes_of(files)]


def _time(stamp: str) -> str:
    return f"{stamp[:10]} {stamp[11:16]} UTC"
