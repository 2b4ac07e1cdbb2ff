"""The least that the default job can cost: curl fetches, and a bare loop inflates and parses the same pages."""

import gzip
import os
import pickle
import sys
from collections.abc import Sequence

from benchmarks.contenders import Job
from benchmarks.cpu import Cost, measure
from harness.sites import Site

_IN_FLIGHT, _TIMEOUT = 100, 1800
_ENVIRONMENT = {"PATH": os.environ["PATH"], "OPENSSL_CONF": os.devnull}  # and so no proxy

_READ = """
import pickle, sys, turbohtml, zlib
for body in pickle.load(open(sys.argv[1], "rb")):
    turbohtml.parse(zlib.decompress(body, 31), encoding="utf-8", positions=False)
"""


def floor(job: Job, sites: Sequence[Site]) -> Cost:
    """It makes no look-ups. A name's two requests share one connection, over HTTP/2."""
    config, bodies = job.names.with_name("curl"), job.names.with_name("bodies")
    options = f'cacert {job.ca_file}\nheader "Accept-Encoding: gzip"\nfail\noutput {os.devnull}\n'
    config.write_text(
        "next\n".join(
            f'url "https://{site.name}:{job.https_port}/{path}"\nconnect-to "::{site.addresses[0]}:"\n{options}'
            for site in sites
            for path in ("robots.txt", "")
        )
    )
    packed = {page: gzip.compress(page, 6) for page in {site.page or b"" for site in sites}}
    bodies.write_bytes(pickle.dumps([packed[site.page or b""] for site in sites]))
    curl = [
        "curl",
        "-q",
        "--no-progress-meter",
        "--fail-early",
        "--parallel",
        "--parallel-max",
        str(_IN_FLIGHT),
    ]
    fetching = measure([*curl, "--config", str(config)], _ENVIRONMENT, _TIMEOUT)
    reading = measure([sys.executable, "-c", _READ, str(bodies)], _ENVIRONMENT, _TIMEOUT)
    return Cost(fetching.cpu_seconds + reading.cpu_seconds, fetching.wall_seconds + reading.wall_seconds)
