"""Names per CPU-second on the default job, against nginx and NSD on loopback, beside rivals or a release."""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import mean, median

import certifi

from benchmarks.contenders import Contender, IncompleteRun, Job, Scrapy, Webcensus, check
from benchmarks.cpu import CommandError, Cost, in_turns, measure, medians
from benchmarks.floor import floor
from benchmarks.sources import SourceError, add_release_option, comparison, prepared_sources
from harness import servers
from harness.certificates import Authority
from harness.sites import Site, front_pages

MAX_ADDRESSES = 500
NAMES = 10_000
NAMES_BESIDE_A_RELEASE = 4000  # so that three rounds of both end within five minutes


def add_data_option(parser: argparse.ArgumentParser) -> None:
    def folder(text: str) -> Path:
        if not Path(text, "pages", "pages.jsonl.gz").is_file():
            raise argparse.ArgumentTypeError(f"{text} holds no pages/pages.jsonl.gz")
        return Path(text)

    usual = os.environ.get("WEBCENSUS_DATA", str(Path(__file__).parents[2] / "shared" / "data"))
    parser.add_argument("--data", type=folder, default=usual, help="holds pages/pages.jsonl.gz")


def make_sites(count: int, pages: Sequence[bytes]) -> list[Site]:
    """A registrable domain and a page of its own for each site, ten or more to an address, four addresses to a /24."""
    addresses = [f"127.1.{n // 4}.{n % 4 + 1}" for n in range(min(MAX_ADDRESSES, count // 10 + 1))]
    return [
        Site(f"site{n}.test", (addresses[n * len(addresses) // count],), _own(pages[n % len(pages)], n))
        for n in range(count)
    ]


def _own(page: bytes, number: int) -> bytes:
    """With a word that no other page has, so that nothing that is worked out for one page serves another."""
    word = str(number).translate(str.maketrans("0123456789", "bcdfghjklm"))
    return page + f"<p>{word}</p>".encode()


@contextmanager
def serving(sites: Sequence[Site], *, usual: bool = True) -> Iterator[Job]:
    """Start the servers, and yield the job of visiting the sites."""
    addresses = servers.names_by_address(sites)
    http_port = servers.free_port(addresses)
    tls = servers.Tls(servers.free_port(addresses, besides=http_port), Authority())
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.nginx(sites, http_port, tls, usual=usual),
        servers.nsd(sites) as dns_port,
    ):
        job = Job(Path(folder, "names.txt"), dns_port, http_port, tls.port, Path(folder, "ca.pem"))
        job.names.write_text("".join(f"{site.name}\n" for site in sites))
        job.ca_file.write_bytes(Path(certifi.where()).read_bytes() + tls.authority.pem)
        yield job


def run_once(contender: Contender, job: Job, sites: Sequence[Site]) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        environment = {
            key: value for key, value in contender.environment().items() if not key.lower().endswith("_proxy")
        }
        # A system's trust store takes time to load.
        environment |= {"SSL_CERT_FILE": str(job.ca_file), "SSL_CERT_DIR": folder}
        out = Path(folder, "out")
        cost = measure(contender.command(job, out), environment, timeout=60 + len(sites) / 20)
        check(contender, out, sites)
    return cost


def race(
    contenders: Sequence[Contender], sites: Sequence[Site], rounds: int, *, with_floor: bool
) -> dict[str, list[Cost]]:
    with serving(sites) as job:
        trials = {contender.name: partial(run_once, contender, job, sites) for contender in contenders}
        if with_floor:
            trials["the floor"] = partial(floor, job, sites)
        return in_turns(trials, rounds)


def table(costs: dict[str, list[Cost]], names: int) -> str:
    rates = {name: [names / cost.cpu_seconds for cost in runs] for name, runs in costs.items()}
    scrapy_rates = rates.get(Scrapy().name)
    header = ["contender", "names per CPU-second", "range", "wall seconds"]
    if scrapy_rates:
        header.append("times Scrapy")
    header.append("peak MB")
    lines = [f"| {' | '.join(header)} |", "|---|" + "--:|" * (len(header) - 1)]
    for name, cost in medians(costs).items():
        rate, spread = median(rates[name]), f"{min(rates[name]):,.0f} to {max(rates[name]):,.0f}"
        cells = [name, f"{rate:,.0f}", spread, f"{cost.wall_seconds:.1f}"]
        if scrapy_rates:
            cells.append(f"{rate / median(scrapy_rates):.2f}")
        cells.append(f"{cost.peak_bytes / 1e6:,.0f}" if cost.peak_bytes else "")
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument(
        "--names", type=int, help=f"names in the list ({NAMES}, or {NAMES_BESIDE_A_RELEASE} with --release)"
    )
    parser.add_argument("--rounds", type=int, default=3, help="runs of each contender (%(default)s)")
    parser.add_argument("--workers", type=int, default=1, help="webcensus's --workers (%(default)s)")
    add_release_option(parser)
    parser.add_argument("--all", action="store_true", help="with --release, run Scrapy and the floor too")
    add_data_option(parser)
    options = parser.parse_args()
    if options.names is None:
        options.names = NAMES if options.release is None else NAMES_BESIDE_A_RELEASE
    if min(options.names, options.rounds, options.workers) < 1:
        parser.error("--names, --rounds and --workers must be at least 1")
    return options


def main() -> None:
    options = _options()
    with_rivals = options.release is None or options.all
    try:
        with prepared_sources(options.release) as sources:
            sites = make_sites(options.names, front_pages(options.data))
            contenders: list[Contender] = [Webcensus(options.workers, source) for source in sources]
            if with_rivals:
                contenders.append(Scrapy())
            costs = race(contenders, sites, options.rounds, with_floor=with_rivals)
    except (servers.ServerError, CommandError, IncompleteRun, SourceError) as error:
        sys.exit(str(error))
    programs = [f"webcensus {version('webcensus')} with --workers {options.workers}"]
    if with_rivals:
        programs.append(f"Scrapy {version('scrapy')}")
    print(
        f"{len(sites):,} names, pages of {mean(len(site.page or b'') for site in sites) / 1000:.1f} kB, "
        f"medians of {options.rounds}; {', '.join(programs)}, Python {sys.version.split()[0]}\n"
    )
    print(table(costs, len(sites)))
    if options.release is not None:
        checkout, release = contenders[:2]
        print(f"\n{comparison(costs, checkout.name, release.name)}")


if __name__ == "__main__":
    main()
