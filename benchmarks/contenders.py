"""How each contender is run, and how its results are checked against what was served."""

import json
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from scrapy import Selector

from benchmarks import scrapy_survey
from benchmarks.sources import CHECKOUT, PYTHON, Source
from harness.sites import Site

_TIMEOUT = 120
_MOST_UNHASHED = 0.01
_PRINT_STRUCTURES = """
import pickle, sys, webcensus
headers = {"Content-Type": "text/html; charset=utf-8"}
for page in pickle.load(sys.stdin.buffer):
    print(webcensus.read_page(page, "http://a.test/", headers=headers).structure)
"""


class IncompleteRun(Exception):
    """A contender did not get every page, so its time means nothing."""


@dataclass(frozen=True, slots=True)
class Job:
    names: Path
    dns_port: int
    http_port: int
    https_port: int
    ca_file: Path


@dataclass(frozen=True, slots=True)
class Result:
    host: str
    status: int | None
    server: str | None
    structure: str | None


class Contender(Protocol):
    @property
    def name(self) -> str: ...

    def command(self, job: Job, out: Path) -> list[str]: ...

    def environment(self) -> dict[str, str]: ...

    def results(self, out: Path) -> list[Result]: ...

    def structures(self, pages: Sequence[bytes]) -> list[str]:
        """The hash that this contender's parser gives for each whole page."""


@dataclass(frozen=True, slots=True)
class Webcensus:
    workers: int
    source: Source = CHECKOUT

    @property
    def name(self) -> str:
        return "webcensus" if self.source is CHECKOUT else self.source.name

    def command(self, job: Job, out: Path) -> list[str]:
        return [
            *(*PYTHON, "-m", "webcensus", "run", str(job.names), "--out", str(out)),
            *("--method", "census"),
            *("--resolver", f"127.0.0.1:{job.dns_port}", "--within", "127.0.0.0/8"),
            *("--http-port", str(job.http_port), "--https-port", str(job.https_port)),
            *("--ca-file", str(job.ca_file), "--per-ip-rate", "1000"),
            *("--contact", "benchmark@example.test", "--workers", str(self.workers)),
        ]

    def environment(self) -> dict[str, str]:
        return self.source.environment()

    def results(self, out: Path) -> list[Result]:
        sql = "SELECT host, status, server, structure FROM hosts"
        command = [*PYTHON, "-m", "webcensus", "query", str(out), sql, "--format", "json"]
        rows = subprocess.check_output(command, env=self.environment(), timeout=_TIMEOUT)
        return [Result(**row) for row in json.loads(rows)]

    def structures(self, pages: Sequence[bytes]) -> list[str]:
        """In a process of its own, since a release may hash a page otherwise than the checkout."""
        command = [*PYTHON, "-c", _PRINT_STRUCTURES]
        hashes = subprocess.check_output(
            command, input=pickle.dumps(pages), env=self.environment(), timeout=_TIMEOUT
        )
        return hashes.decode().splitlines()


@dataclass(frozen=True, slots=True)
class Scrapy:
    name: str = "Scrapy"

    def command(self, job: Job, out: Path) -> list[str]:
        return [
            *(sys.executable, scrapy_survey.__file__, str(job.names), "--out", str(out)),
            *("--port", str(job.https_port), "--dns-port", str(job.dns_port)),
        ]

    def environment(self) -> dict[str, str]:
        return {**os.environ, "OPENSSL_CONF": os.devnull}

    def results(self, out: Path) -> list[Result]:
        return [Result(**json.loads(line)) for line in out.read_text().splitlines()]

    def structures(self, pages: Sequence[bytes]) -> list[str]:
        return [
            scrapy_survey.structure(Selector(text=page.decode("utf-8-sig"), type="html")) for page in pages
        ]


def check(contender: Contender, out: Path, sites: Sequence[Site]) -> None:
    """Raise unless every site has a 200, nginx's banner and the hash of its own page.

    A few real pages redirect or are taken for a wall, and webcensus keeps no hash of those.
    """
    pages = list({site.page for site in sites if site.page})
    hashes = dict(zip(pages, contender.structures(pages), strict=True))
    got = {
        result.host: result.structure
        for result in contender.results(out)
        if result.status == 200 and (result.server or "").startswith("nginx/")
    }
    missed = [site.name for site in sites if site.page and got.get(site.name) != hashes[site.page]]
    unhashed = {host for host, structure in got.items() if structure is None}
    if len(unhashed) <= _MOST_UNHASHED * len(sites):
        missed = [host for host in missed if host not in unhashed]
    if missed:
        raise IncompleteRun(f"{contender.name} missed {len(missed)} of {len(sites)} pages, first {missed[0]}")
