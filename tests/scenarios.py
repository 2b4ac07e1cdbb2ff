"""Running the product against a lab."""

import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from urllib.parse import urlsplit

import webcensus
from harness.shortcuts import cli as cli
from harness.shortcuts import filled_once
from webcensus.lab import Lab

FAST = {"per_ip_rate": 500, "timeout": 3, "patience": 6, "contact": "test@example.test", "workers": 2}


@dataclass
class Result:
    survey: webcensus.Survey
    log: object

    def __post_init__(self):
        self.hosts = {row["host"]: row for row in self.survey.query("FROM hosts").to_pylist()}

    def facts(self, host, *columns):
        return tuple(self.hosts[host][column] for column in columns)

    def paths(self, host):
        return [request.path for request in self.requests if request.host == host]

    @property
    def requests(self):
        """Those that the lab got, without the controls, which repeat one now and then."""
        requests = self.log.requests[::-1]
        for url in self._controls:
            repeats = [it for it in requests if (it.host, it.path) == (url.hostname, url.path)]
            if repeats[1:]:
                requests.remove(repeats[0])
        return requests[::-1]

    @cached_property
    def _controls(self):
        urls = self.survey.query("SELECT url FROM requests WHERE purpose = 'control'")["url"]
        return list(map(urlsplit, urls.to_pylist()))

    def total(self, figure):
        return self.survey.summary()[figure]


def write_list(folder, names):
    path = folder / "names.txt"
    path.write_text("".join(f"{name}\n" for name in names))
    return path


def run_in(lab, folder, names, **options):
    listed = write_list(folder, names)
    return Result(
        webcensus.run([listed], folder / "survey", **(FAST | {"report": False} | lab.options | options)),
        lab.log,
    )


def survey_of(world, folder, names, **options):
    with Lab(world) as lab:
        return run_in(lab, folder, names, **options)


def made_once(tmp_path_factory, name, fill):
    """A folder that all of xdist's processes read. The first that needs it calls `fill` with it."""
    base = tmp_path_factory.getbasetemp()
    return filled_once((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name, fill)


def addresses():
    """Loopback addresses, each in a /24 of its own."""
    return (f"127.{10 + n // 256}.{n % 256}.1" for n in count())


def count_of(figure):
    """A row's figure without its share."""
    return {key: figure[key] for key in exactly(0)}


def exactly(number):
    return dict.fromkeys(("seen", "estimate", "low", "high", "ci_low", "ci_high"), number)


def most_in_window(requests, seconds):
    times = sorted(request.time for request in requests)
    return max(sum(start <= time < start + seconds for time in times[at:]) for at, start in enumerate(times))


def command(*arguments):
    return [sys.executable, "-m", "webcensus", *map(str, arguments)]


def cli_process(*arguments, **options):
    return subprocess.run(
        command(*arguments), capture_output=True, text=True, timeout=200, check=False, **options
    )
