"""What the facts of platforms, language and HTTPS cost: python -m benchmarks.facts [--names N] [--rounds N].

It surveys real front pages over HTTPS, with robots.txt and gzip. Two runs differ by more than these facts cost, so
the facts are then timed by themselves on the same pages.
"""

import argparse
import time
from statistics import median

import webcensus
from benchmarks.contenders import Webcensus
from benchmarks.speed import add_data_option, make_sites, run_once, serving
from harness.sites import front_pages
from webcensus.facts.core.observation import Certificate, Connection, Headers, Observation
from webcensus.facts.https import http_version, https, issuer, tls_version
from webcensus.facts.language import language
from webcensus.facts.technologies.fact import technologies
from webcensus.page.parsed import parse


def seconds_for_facts(pages: list[bytes]) -> float:
    """For one page, with the reading of its marks and the building of the matcher."""
    certificate = Certificate("valid", expires="2030-01-01", authority="An authority")
    connection, spent = Connection(True, "TLS 1.3", "HTTP/2", certificate, False, True, None), 0.0
    for body in pages:
        tree, page = parse(body, "https://a.test/", ()).tree, webcensus.read_page(body, "https://a.test/")
        tree.elements()
        site = Observation(
            pages=[page], text=page.visible.text, headers=Headers("server: nginx"), connection=connection
        )
        began = time.process_time()
        tree.marks()
        for fact in (technologies, language, https, tls_version, http_version, issuer):
            fact(site)
        spent += time.process_time() - began
    return spent / len(pages)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.facts", description=__doc__)
    parser.add_argument("--names", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    add_data_option(parser)
    options = parser.parse_args()
    pages = front_pages(options.data)
    with serving(sites := make_sites(options.names, pages)) as job:
        full = median(run_once(Webcensus(1), job, sites).cpu_seconds for _ in range(options.rounds)) / len(
            sites
        )
    facts = seconds_for_facts(pages)
    print(f"A name takes {1000 * full:.2f} ms of CPU, and its facts {1000 * facts:.2f} ms.")
    print(f"They add {facts / (full - facts):.0%}.")


if __name__ == "__main__":
    main()
