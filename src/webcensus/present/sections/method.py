"""How a survey was made, and how to repeat it. Files are named by their hashes, as a path can give a site away."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from webcensus.erasures import MARK
from webcensus.estimators.dimensions import NOT_RECORDED
from webcensus.options.commands import DeepSampleKeywords, ImportKeywords, RunKeywords, ScopeKeywords
from webcensus.options.declaring import Resume, options_of, stored_options_of
from webcensus.present.blocks import Block, Definitions, Paragraph, Tagged
from webcensus.present.figures import percent
from webcensus.present.report.data import ReportData
from webcensus.present.sections import overview
from webcensus.results import Summary
from webcensus.store.manifest import Input, Manifest, hashes_of
from webcensus.store.opt_outs import OptOuts


def blocks(data: ReportData) -> Iterator[Block]:
    summary = data.summary
    if data.of_archive:
        yield Paragraph(
            "The responses come from web archives, and no server was contacted. Every host in them counts once. A "
            "host's software and address are those of its front page, or else of its first response."
        )
    else:
        visits = (
            "On an address with up to 100 names, we asked for every front page. On a fuller one we visited a random "
            "sample, and scaled it up. It is drawn by families, which are names such as a domain and its www."
        )
        if data.manifest.settings.get("method") == "census":
            visits = "The front page of every name was then asked for."
        yield Paragraph(
            f"Each name was looked up in the DNS and given its lowest address. {visits} Redirects were followed "
            "inside the registered domain."
        )
    rates = "an audit measured here" if overview.is_audited(summary) else "were measured on other pages"
    yield Paragraph(
        "Active sites are the distinct layouts (structures of HTML tags) on each address, as in Netcraft's survey of "
        "July 2000. A 95% interval allows for the sample, and for pages taken for the wrong kind at the rates that "
        f"{rates}. For active and content sites it reaches further down, as a page seen once may be shared. Full "
        "bounds add the worst that the names of which we could not tell could hide. Estimates add up to their "
        "total, but ranges do not. To cite a figure, give the 95% interval, with the share of the "
        f"{data.whole} of which we could not tell: {percent(summary['could_not_tell_share'])}."
    )
    yield from overview.rendering(summary)
    yield Paragraph("The rest is for whoever wants to check or repeat the survey.")
    lines = commands(data.manifest, summary["domain"], summary["where"])
    yield Definitions(
        {**facts(data.manifest, summary), "To repeat it": [Tagged("pre", line) for line in lines]}
    )


def facts(manifest: Manifest, summary: Summary) -> dict[str, list[str]]:
    coverage = (
        f"Names: {summary['names']:,}. Visited: {summary['visited']:,}. Addresses: {summary['addresses']:,}. "
        f"Invalid lines: {summary['invalid']:,}."
    )
    found = {
        "Made": [" to ".join(_time(time) for time in (manifest.started, manifest.finished) if time)],
        "Archives" if manifest.command == "import" else "Lists": _hashes(manifest.inputs),
        "Coverage": [coverage],
        "Address databases": _hashes(manifest.ip_dbs) or ["None"],
    }
    if manifest.command != "import" and (network := manifest.network):
        names, ranges = _exclusions(manifest)
        excluded = f"Names and suffixes: {names:,}. Ranges: {ranges:,}."
        found["Excluded"] = [excluded if names or ranges else "Nothing"]
        found["Resolver"] = ["Chosen for the survey" if network.get("resolver") else "The system's"]
        if network.get("contact"):
            found["Contact"] = [network["contact"]]
    programs = [name for name in ("webcensus", "suffix_list") if name in manifest.versions]
    found["Versions"] = [
        "; ".join(f"{name.replace('_', ' ')} {manifest.versions[name]}" for name in programs)
    ]
    versions = (f"{name} {version or NOT_RECORDED}" for name, version in summary["facts"].items())
    found["Versions of the rules"] = ["; ".join(versions)]
    return found


def _exclusions(manifest: Manifest) -> tuple[int, int]:
    """How many names and ranges. Release 0.2.0 put stand-ins among the names, and an erasure is no opt-out."""
    opt_outs = OptOuts().with_those_of([manifest])
    return sum(not name.startswith(MARK) for name in opt_outs.names), len(opt_outs.ranges)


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
        "--exclude": not is_import and any(_exclusions(manifest)),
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
