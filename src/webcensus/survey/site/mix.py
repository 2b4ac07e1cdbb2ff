"""The mix of servers behind one name, from asking for one page again and again."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

from webcensus.estimate.intervals import wilson
from webcensus.facts.software.read import read_software
from webcensus.facts.software.rules import System
from webcensus.facts.system.fact import judge_system
from webcensus.net.messages import Purpose, Reply
from webcensus.net.options import NetworkOptions, RobotsMode
from webcensus.observe.visit.browser import Browser, Fetched, Route, Web
from webcensus.observe.visit.journal import Journal
from webcensus.outcomes import Outcome
from webcensus.progress import Progress

MAX_SAMPLES = 1000


@dataclass(frozen=True, slots=True)
class ServerShare:
    """One kind of server's share of the responses, with its 95% interval."""

    vendor: str
    product: str
    os: str
    stack_os: str
    responses: int
    share: float
    low: float
    high: float
    addresses: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Failure:
    ip: str
    outcome: Outcome
    samples: int


@dataclass(frozen=True, slots=True)
class Mix:
    url: str
    responses: int
    shares: tuple[ServerShare, ...]
    failures: tuple[Failure, ...]


async def sample_mix(
    url: str, addresses: Sequence[str], samples: int, options: NetworkOptions, web: Web, progress: Progress
) -> Mix:
    """Ask the addresses in turn. `web` must make a new connection each time, or a balancer may not choose anew."""
    # No browser asks a hundred times, so robots.txt holds here even with --robots crawl.
    journal = Journal()
    browser = Browser(replace(options, robots=RobotsMode.ALWAYS), web, journal)
    seen: dict[tuple[str, str, str, str], list[str]] = defaultdict(list)
    failures: Counter[tuple[str, Outcome]] = Counter()
    unverified: set[str] = set()
    for done, ip in enumerate(islice(cycle(addresses), samples)):
        progress("Sampling", done, samples)
        journal.replies.clear()  # or the browser would answer from it; it keeps the rules of robots.txt itself
        fetched = await browser.fetch(url, Purpose.PAGE, route=Route(ip, ip not in unverified))
        if fetched.failure is Outcome.BAD_CERTIFICATE:
            unverified.add(ip)
            fetched = await browser.fetch(url, Purpose.PAGE, route=Route(ip, False))
        failure = _failure(fetched)
        if failure is None:
            seen[_kind(fetched.reply)].append(ip)
            continue
        failures[ip, failure] += 1
        if failure is Outcome.THROTTLED or failure.stage == "robots":
            break
    total = sum(map(len, seen.values()))
    shares = (
        ServerShare(*kind, len(ips), len(ips) / total, *wilson(len(ips), total), tuple(dict.fromkeys(ips)))
        for kind, ips in sorted(seen.items(), key=lambda each: (-len(each[1]), each[0]))
    )
    return Mix(url, total, tuple(shares), tuple(Failure(*key, count) for key, count in failures.items()))


def _failure(fetched: Fetched) -> Outcome | None:
    return Outcome.THROTTLED if fetched.reply.status == 429 else fetched.failure


def _kind(reply: Reply) -> tuple[str, str, str, str]:
    software = read_software(reply.headers)
    system = judge_system(reply.signature, software)
    # The stack may be the balancer's, and the question is what stands behind it: here the banner comes first.
    os = system.os if system.banner_os is System.UNKNOWN else system.banner_os
    return software.vendor, software.product, os, system.stack_os
