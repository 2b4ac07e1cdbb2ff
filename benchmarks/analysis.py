"""What keeping the pages costs on disk, and what `analyse` costs beside the HTTPS run that fetched them."""

import argparse
import codecs
import gzip
import json
import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import webcensus
from benchmarks import cpu
from benchmarks.contenders import Job
from benchmarks.speed import add_data_option, make_sites, serving
from webcensus.store.folder import PAGES

_ROWS = "SELECT * EXCLUDE (tcp_signature) FROM hosts ORDER BY host"


def front_pages(data: Path) -> list[bytes]:
    """The byte order mark overrides whatever charset a page declares."""
    with gzip.open(data / "fronts" / "pages.jsonl.gz") as lines:
        return [codecs.BOM_UTF8 + json.loads(line)["html"].encode(errors="replace") for line in lines]


def run(job: Job, out: Path, *flags: str) -> cpu.Cost:
    shutil.rmtree(out, ignore_errors=True)
    return cpu.webcensus(
        *("run", job.names, "--out", out, "--method", "census", "--no-report", *flags),
        *("--resolver", f"127.0.0.1:{job.dns_port}", "--within", "127.0.0.0/8", "--ca-file", job.ca_file),
        *("--http-port", job.http_port, "--https-port", job.https_port),
        *("--per-ip-rate", 1000, "--contact", "benchmark@example.test"),
        timeout=1800,
    )


def analyse(survey: Path, copy: Path) -> cpu.Cost:
    shutil.rmtree(copy, ignore_errors=True)
    cost = cpu.webcensus("analyse", shutil.copytree(survey, copy), "--no-report", timeout=1800)
    before, after = (webcensus.open_survey(path).query(_ROWS) for path in (survey, copy))
    if before != after or not (copy / "readings.parquet").exists():
        raise SystemExit("analyse did not give the run's table from its pages")
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument(
        "--copies", type=int, default=1, help="how many sites show each page, with a line of their own"
    )
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    originals = front_pages(arguments.data)
    pages = [
        page + b"<!-- %d -->" % copy if copy else page
        for copy in range(arguments.copies)
        for page in originals
    ]
    sites = [
        replace(site, page=page) for site, page in zip(make_sites(len(pages), pages), pages, strict=True)
    ]
    with tempfile.TemporaryDirectory() as name, serving(sites, usual=False) as job:
        kept, scratch = Path(name, "kept"), Path(name, "scratch")
        run(job, kept)
        trials = {
            "run": partial(run, job, scratch),
            "run --no-pages": partial(run, job, scratch, "--no-pages"),
            "analyse": partial(analyse, kept, scratch),
        }
        costs = cpu.medians(cpu.in_turns(trials, arguments.rounds))
        stored, gzipped = (kept / PAGES).stat().st_size, sum(len(gzip.compress(page, 6)) for page in pages)
    print(
        f"{len(pages):,} pages: {sum(map(len, pages)) / 1e6:.1f} MB, and {gzipped / 1e6:.1f} MB under gzip -6"
    )
    print(f"the store: {stored / 1e6:.1f} MB, {stored / gzipped:.2f} times that")
    for trial, cost in costs.items():
        print(f"{trial}: {cost}; {cost.cpu_seconds / costs['run'].cpu_seconds:.2f} of the run's CPU")


if __name__ == "__main__":
    main()
