"""Stages beside their limits: names beside sort, resolving beside dnsperf, and import beside bare parsing."""

import argparse
import gzip
import os
import random
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import webcensus
from benchmarks import cpu
from benchmarks.contenders import Job, Webcensus
from benchmarks.speed import add_data_option, make_sites, serving
from harness import servers
from harness.sites import Site, real_pages

_IN_FLIGHT, _TIMEOUT = 100, 1800
_ENVIRONMENT = {"PATH": os.environ["PATH"], "OPENSSL_CONF": os.devnull}  # and so no proxy

_BARE_IMPORT = """
import sys, turbohtml
from fastwarc.warc import ArchiveIterator
for record in ArchiveIterator(open(sys.argv[1], "rb")):
    turbohtml.parse(record.reader.read(), encoding="utf-8", positions=False)
"""


def _write_list(path: Path, lines: int) -> None:
    """In no order. A fifth have a `www.`, a tenth are repeats, and a few are URLs or invalid."""
    draw = random.Random(lines)
    suffixes = ["com"] * 7 + ["net", "org", "de", "pl", "co.uk", "com.br"]
    shapes = ["{}\n"] * 798 + ["www.{}\n"] * 200 + ["https://{}/\n", "_{}\n"]
    with path.open("w") as file:
        for _ in range(lines):
            owner = draw.randrange(3 * lines)
            name = f"{owner * 2654435761 % 2**40:x}shop.{suffixes[owner % len(suffixes)]}"
            file.write(draw.choice(shapes).format(name))


def _resolve(job: Job) -> cpu.Cost:
    with tempfile.TemporaryDirectory() as out:
        return cpu.measure([*Webcensus(1).command(job, Path(out)), "--dry-run"], _ENVIRONMENT, _TIMEOUT)


def _dnsperf(job: Job, sites: Sequence[Site]) -> cpu.Cost:
    queries = job.names.with_name("queries")
    queries.write_text("".join(f"{site.name} A\n{site.name} AAAA\n" for site in sites))
    command = ["dnsperf", "-s", "127.0.0.1", "-p", str(job.dns_port), "-d", str(queries), "-n", "1"]
    return cpu.measure([*command, "-q", str(_IN_FLIGHT)], _ENVIRONMENT, _TIMEOUT)


def _write_archive(path: Path, sites: Sequence[Site]) -> None:
    with path.open("wb") as file:
        for site in sites:
            block = b"HTTP/1.1 200 OK\r\nServer: nginx\r\nContent-Type: text/html; charset=utf-8\r\n\r\n"
            block += site.page or b""
            head = (
                f"WARC/1.1\r\nWARC-Type: response\r\nWARC-Record-ID: <urn:x:{site.name}>\r\n"
                f"WARC-Date: 2026-01-01T00:00:00Z\r\nWARC-Target-URI: http://{site.name}/\r\n"
                f"WARC-IP-Address: {site.addresses[0]}\r\nContent-Type: application/http; msgtype=response\r\n"
                f"Content-Length: {len(block)}\r\n\r\n"
            )
            file.write(gzip.compress(head.encode() + block + b"\r\n\r\n", 6))


def _import(archive: Path, pages: int) -> cpu.Cost:
    with tempfile.TemporaryDirectory() as out:
        cost = cpu.webcensus("import", archive, "--out", out, "--workers", 1, timeout=_TIMEOUT)
        [row] = webcensus.open_survey(out).query("SELECT count(structure) AS pages FROM hosts").to_pylist()
    if row["pages"] != pages:
        raise SystemExit(f"the import read {row['pages']} of {pages} pages")
    return cost


def _show(trials: dict[str, Callable[[], cpu.Cost]], names: int, rounds: int) -> None:
    """The first trial is ours."""
    costs = cpu.medians(cpu.in_turns(trials, rounds))
    ours = next(iter(costs.values())).cpu_seconds
    for name, cost in costs.items():
        print(
            f"| {name} | {names / cost.cpu_seconds:,.0f} | {ours / cost.cpu_seconds:.2f} | {cost} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stages", description=__doc__)
    parser.add_argument("stage", choices=("names", "resolve", "import"))
    parser.add_argument("--names", type=int, default=50_000, help="names in the list (%(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each contender (%(default)s)")
    add_data_option(parser)
    asked = parser.parse_args()
    show = partial(_show, names=asked.names, rounds=asked.rounds)
    print("| contender | names per CPU-second | our cost over its | in all |\n|---|---:|---:|---|")
    if asked.stage == "names":
        with tempfile.NamedTemporaryFile() as listed:
            _write_list(Path(listed.name), asked.names)
            ours = partial(cpu.webcensus, "names", listed.name, timeout=_TIMEOUT)
            bare = partial(cpu.measure, ["sort", "-u", listed.name], _ENVIRONMENT, _TIMEOUT)
            show({"webcensus names": ours, "sort -u": bare})
        return
    if asked.stage == "import":
        with tempfile.TemporaryDirectory() as folder:
            archive = Path(folder, "pages.warc.gz")
            _write_archive(archive, make_sites(asked.names, real_pages(asked.data)))
            bare = partial(
                cpu.measure, [sys.executable, "-c", _BARE_IMPORT, str(archive)], _ENVIRONMENT, _TIMEOUT
            )
            show({"webcensus import": partial(_import, archive, asked.names), "inflate and parse": bare})
        return
    sites = make_sites(asked.names, [b"<title>A site</title>"])
    with serving(sites) as job:
        show({"webcensus run --dry-run": partial(_resolve, job), "dnsperf": partial(_dnsperf, job, sites)})


if __name__ == "__main__":
    try:
        main()
    except (servers.ServerError, cpu.CommandError) as error:
        sys.exit(str(error))
