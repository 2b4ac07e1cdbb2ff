"""The commands that ask what single servers run."""

import dataclasses
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.console import Console
from typer import Argument

import webcensus
from webcensus.cli.options import AsJson, with_options
from webcensus.cli.status import busy, progress_shown, tell
from webcensus.options import commands
from webcensus.present import figures
from webcensus.present.plain_text import Format, print_rows, printable
from webcensus.present.terminal import Sheet

if TYPE_CHECKING:
    from webcensus.survey.site import Mix, ServerShare, SiteFacts


_LABEL_WIDTH = 13


@with_options(commands.SiteKeywords)
def site(
    name: Annotated[str, Argument(metavar="NAME", help="A host name, or a URL whose host is meant.")],
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show what one site is running, now."""
    with progress_shown() as progress:
        found = webcensus.look_up_site(name, progress=progress, **options)
    if as_json:
        print(json.dumps(dataclasses.asdict(found), indent=2))
        return
    for label, value in _lines(found):
        if value:
            print(f"{printable(label):{_LABEL_WIDTH - 1}} {printable(value)}")
    page = Sheet(Console())
    if found.mix:
        _print_mix(found.mix, page)
    elif options.get("samples"):
        page.gap()
        page.say(f"No samples were taken: {found.outcome.meaning}.")


def _lines(facts: "SiteFacts") -> Iterator[tuple[str, str | None]]:
    from webcensus.present.headings import labelled
    from webcensus.survey.site import later_facts

    yield "Name", _noted(facts.host, facts.resolved_as and f"as {facts.resolved_as}")
    doubt = "could not tell, " if facts.could_not_tell else ""
    yield "Outcome", _noted(facts.outcome, doubt + facts.outcome.meaning)
    yield "CNAMEs", " -> ".join(facts.cnames)
    yield "Addresses", ", ".join(facts.addresses)
    yield "Network", facts.network
    yield "Country", facts.country
    for number, hop in enumerate(facts.chain):
        yield "" if number else "Requests", _noted(f"{hop.status or '-'} {hop.url} at {hop.ip}", hop.server)
    if facts.chain and facts.final_url != facts.chain[-1].url:
        yield "Points to", facts.final_url
    yield "Title", facts.title
    yield "Category", _noted(facts.category, facts.evidence)
    yield "Software", _noted(" ".join(filter(None, (facts.product, facts.version))), facts.software_evidence)
    yield "Vendor", facts.vendor
    yield "In front", facts.front
    yield "Origin", facts.origin
    source = facts.os_source and f"by {facts.os_source}, {facts.os_confidence} confidence"
    yield "OS", _noted(facts.os, source)
    yield "  Version", facts.os_version
    if len({facts.stack_os, facts.banner_os} - {"unknown"}) > 1:
        yield "  Disagree", f"the stack says {facts.stack_os}, the banner {facts.banner_os}"
    for fact in labelled(later_facts(facts), dataclasses.asdict(facts)):
        yield fact["label"], fact["text"]
    if certificate := facts.certificate:
        yield "Certificate", certificate.validity
        yield "  Issuer", certificate.issuer
        yield "  Expires", certificate.expires
        yield "  Names", ", ".join(certificate.names)


def _noted(value: str | None, note: str | None) -> str | None:
    return f"{value} ({note})" if value and note else value


def _described(share: "ServerShare") -> str:
    on = "" if share.os == "unknown" else f" on {share.os}"
    behind = "" if share.stack_os in ("unknown", share.os) else f", behind {share.stack_os}"
    return share.product + on + behind


def _print_mix(mix: "Mix", page: Sheet) -> None:
    page.gap()
    page.say(f"Responses from {mix.url}: {figures.number(mix.responses)}")
    rows = [
        [
            _described(share),
            figures.number(share.responses),
            figures.percent(share.share, 0),
            str(figures.share_bounds({"low": share.low, "high": share.high}, 0)),
        ]
        for share in mix.shares
    ]
    page.table(["Server", "Responses", "Share", "95% interval"], rows)
    for failure in mix.failures:
        page.say(f"{figures.number(failure.samples)} left out at {failure.ip}: {failure.outcome.meaning}.")


_IN_TABLE = ("ip", "os", "os_version", "os_confidence", "banner_os", "tcp_signature")


def fingerprint(
    capture: Annotated[Path, Argument(metavar="PCAP", help="A pcap or pcapng file, gzipped or not.")],
    as_json: AsJson = False,
) -> None:
    """Print the operating system of each server in a packet capture. No network."""
    import pyarrow as pa

    from webcensus.observe.pcap import read_servers

    with busy("Reading"):
        servers = list(read_servers(capture))
    rows = [
        {
            "ip": server.ip,
            **server.verdict._asdict(),
            "tcp_signature": server.tcp_signature,
            "ports": server.ports,
            "syn_acks": server.syn_acks,
        }
        for server in servers
    ]
    if not rows:
        tell("warning", f"{capture} has no whole SYN-ACK; start the capture before the connections open")
    table = pa.Table.from_pylist(rows)
    if as_json:
        print_rows(table.to_reader(), Format.JSON, sys.stdout)
    elif rows:
        print_rows(table.select(_IN_TABLE).to_reader(), Format.TABLE, sys.stdout)
