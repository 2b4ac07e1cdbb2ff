"""The pacer under any mix of visits, on a clock that jumps to the next timer."""

import asyncio
import selectors
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple
from unittest import mock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from webcensus.net import pacer as pacing
from webcensus.net.pacer import BLOCK_FACTOR, MAX_PAUSE, MAX_STRIKES, Pacer, connections_for
from webcensus.outcomes import Outcome

ROUNDING = 1e-9


class Clock(selectors.SelectSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "every visit waits, and nothing will wake one"
        self.now += timeout
        return []


def simulate(main):
    clock = Clock()
    loop = asyncio.SelectorEventLoop(clock)
    loop.time = lambda: clock.now
    with (
        mock.patch.object(pacing, "monotonic", loop.time),
        asyncio.Runner(loop_factory=lambda: loop) as runner,
    ):
        return runner.run(main())


class Visit(NamedTuple):
    ip: str
    arrives: float
    requests: int
    seconds: float  # that each answer takes
    retry_after: float | None = None  # its last answer is a 429


class Trace:
    """Makes visits as the client does, and notes what a server would see."""

    def __init__(self, visits, rate, slots, agreed=()):
        self.sent, self.pauses = defaultdict(list), []
        self.open, self.peak = defaultdict(int), defaultdict(int)

        async def main():
            pacer = Pacer(rate, slots, agreed)
            await asyncio.gather(*(self._visit(pacer, visit) for visit in visits))

        simulate(main)

    async def _visit(self, pacer, visit):
        await asyncio.sleep(visit.arrives)
        address = await pacer.claim(visit.ip)
        await pacer.first_turn(address)
        self._count(visit.ip, 1)
        for number in range(visit.requests):
            if number:
                await pacer.turn(address)
            self.sent[visit.ip].append(pacing.monotonic())
            await asyncio.sleep(visit.seconds)
        if visit.retry_after is not None:
            address.slow_down(visit.retry_after, strike=False)
            self.pauses.append((visit.ip, pacing.monotonic(), min(visit.retry_after, MAX_PAUSE)))
        self._count(visit.ip, -1)
        pacer.release(address, slot=True)

    def _count(self, ip, change):
        for key in (ip, "all"):
            self.open[key] += change
            self.peak[key] = max(self.peak[key], self.open[key])


def least_gap(times):
    """Where no gap is under 1 / rate, no window of any length holds more than its share and one."""
    return min((later - earlier for earlier, later in pairwise(sorted(times))), default=float("inf"))


ADDRESSES = st.builds("192.0.{}.{}".format, st.integers(2, 3), st.integers(1, 2) | st.integers(1, 60))
# Late arrivals come after idle addresses have been forgotten.
MOMENTS = st.just(0) | st.floats(0, 2) | st.floats(0, 60)
VISITS = st.lists(
    st.builds(Visit, ADDRESSES, MOMENTS, st.integers(1, 4), MOMENTS, st.none() | st.floats(0, 100)),
    min_size=8,
    max_size=30,
)


@given(VISITS, st.sampled_from([0.05, 0.5, 2, 20]), st.sampled_from([1, 2, 5, 1000]))
@example([Visit(f"192.0.2.{n % 60}", 0, 3, 0) for n in range(180)], 2, 1000)
def test_every_request_is_made_and_within_every_limit(visits, rate, slots):
    trace = Trace(visits, rate, slots)
    assert sum(map(len, trace.sent.values())) == sum(visit.requests for visit in visits)
    assert trace.peak["all"] <= slots
    blocks = defaultdict(list)
    for ip, times in trace.sent.items():
        assert least_gap(times) >= 1 / rate - ROUNDING
        assert trace.peak[ip] <= connections_for(rate)
        blocks[ip.rpartition(".")[0]] += times
    assert min(map(least_gap, blocks.values())) >= 1 / (rate * BLOCK_FACTOR) - ROUNDING
    for ip, since, pause in trace.pauses:
        assert not [time for time in trace.sent[ip] if since + ROUNDING < time < since + pause - ROUNDING]


@given(st.integers(1, 40), st.integers(1, 3), st.sampled_from(["192.0.2.9", "192.0.3.9"]), st.floats(0, 5))
def test_a_crowded_address_runs_at_its_rate_and_starves_no_other(crowd, slots, other, arrives):
    trace = Trace([Visit("192.0.2.1", 0, 1, 0)] * crowd + [Visit(other, arrives, 1, 0)], 2, slots)
    assert trace.sent[other][0] - (Clock.now + arrives) <= 0.05
    assert trace.sent["192.0.2.1"][-1] - Clock.now == pytest.approx((crowd - 1) / 2, abs=0.07)


def test_an_agreed_rate_holds_for_its_range_alone():
    visits = [Visit(ip, 0, 5, 0) for ip in ("192.0.2.1", "192.0.2.200")]
    trace = Trace(visits, 2, 10, [("192.0.2.0/25", 20)])
    assert [least_gap(trace.sent[visit.ip]) for visit in visits] == pytest.approx([0.05, 0.5], abs=0.003)


@given(st.sampled_from([0.5, 2, 500]), st.integers(1, MAX_STRIKES - 1))
def test_each_429_in_a_row_doubles_the_pause_until_the_address_is_left_alone(rate, strikes):
    async def main():
        pacer = Pacer(rate, 1)
        address, times = await pacer.claim("192.0.2.1"), [Clock.now]
        for _ in range(strikes):
            address.slow_down(0, strike=True)
            await pacer.turn(address)
            times.append(pacing.monotonic())
        expected = [min(max(2 / rate, 0.1) * 2**n, MAX_PAUSE) for n in range(strikes)]
        assert [later - earlier for earlier, later in pairwise(times)] == pytest.approx(expected, abs=0.002)
        address.slow_down(0, strike=True)
        assert address.hopeless(443) == (Outcome.THROTTLED if strikes + 1 == MAX_STRIKES else None)

    simulate(main)
