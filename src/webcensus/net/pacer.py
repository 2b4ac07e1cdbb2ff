"""Pacing: the request rate and the connections allowed to each address, and the rate to its /24 or /48 block.

A pacer sees one process. The limits hold over a whole survey because one worker at a time visits a block.
"""

import asyncio
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from time import monotonic, time

from webcensus.net.addresses import block_key, pack
from webcensus.net.guard import Ranges
from webcensus.outcomes import Outcome

BLOCK_FACTOR = 25  # a /24 or /48 gets at most this many times the rate of one address
MAX_PAUSE = 30.0  # seconds that we wait for a server. One that asks for longer is left alone meanwhile
MAX_LEFT_ALONE = 86_400.0
MAX_STRIKES = 8  # 429s, and pages that answer 503, in a row, after which an address is left alone
MAX_STALLS = 6  # time-outs in a row, after which a port is left alone
MAX_REFUSALS = 3  # after which a port that has never taken a connection is taken for closed
CLOSED_FOR = 30.0  # seconds until such a port is dialled once more
_FORGET_AFTER = 10.0

# Before a refusal is asked again, the address rests for the longest of these. Most limiters count by the second.
_USUAL_INTERVALS_OF_REST, _INTERVALS_OF_REST, LEAST_REST = 12, 5, 1.2
_LARGE_STEP, _SMALL_STEP = 2.5, 1.3  # factors of the interval
_ANSWERS_NEAR_LIMIT = 20  # a pace that has had so many is not far too fast
_LEAST_SLOWED, MAX_INTERVAL = 0.05, 10.0  # seconds
# A server may have refused by chance. Without a way back, a few such would slow a crowded address for the whole run.
_ANSWERS_UNTIL_FASTER = 50


def connections_for(rate: float) -> int:
    """Connections to one address: 2, or as many as a higher rate needs where an answer takes a second."""
    return min(64, max(2, math.ceil(rate)))


def still_running(pauses: Mapping[str, float]) -> dict[str, float]:
    return {ip: end for ip, end in pauses.items() if end > time()}


async def _sleep_until(moment: float) -> None:
    # In a loop because uvloop's timers count in milliseconds and may fire early.
    while (left := moment - monotonic()) > 0:
        await asyncio.sleep(max(left, 0.001))


class Block:
    def __init__(self) -> None:
        self.due = 0.0
        self.door = asyncio.Lock()  # new connections queue here, so that open ones wait behind one at most
        self.turn = asyncio.Lock()


class PacedAddress:
    """When one address may next be asked, and what we have learnt of its ports."""

    def __init__(self, rate: float, block: Block, asked_at: float) -> None:
        """`asked_at` is the latest time at which another pacer may have asked it."""
        self.block = block
        self.due = 0.0
        self.left_alone_until = 0.0
        self.users = 0
        self.door = asyncio.Lock()
        self.turn = asyncio.Lock()
        self.asking_again = asyncio.Lock()
        self.connections = asyncio.Semaphore(connections_for(rate))
        self.least_interval = self.interval = 1 / rate
        self.had_rested = False  # whether the last turn came after a rest
        self.has_answered = False
        self._asked_at = asked_at
        self._last_served: str | None = None  # the host
        self._refusals_met: Counter[str] = Counter()
        self._refusals_gone: set[str] = set()
        self._answers_at_pace = 0
        self._strikes = 0
        self._ports: dict[int, Outcome | None] = {}  # None: it has accepted a connection
        self._stalls: dict[int, int] = {}
        self._refusals: dict[int, tuple[int, float]] = {}  # how many there were, and the time of the last

    def mark(self) -> None:
        """Restart the interval. This is repeated as a request is sent, or a slow handshake could bunch up two."""
        self._asked_at = monotonic()
        self.due = max(self.due, self._asked_at + self.interval)

    @property
    def rested_at(self) -> float:
        rest = max(
            _USUAL_INTERVALS_OF_REST * self.least_interval, _INTERVALS_OF_REST * self.interval, LEAST_REST
        )
        return self._asked_at + min(rest, MAX_PAUSE)

    def take_turn(self) -> bool:
        free = self.due <= monotonic()
        if free:
            self.had_rested = self.rested_at <= monotonic()
            self.mark()
        return free

    def is_worth_asking_again(self, refusal: str) -> bool:
        """While a refusal has always stayed here, only its 1st, 2nd, 4th, 8th and so on are."""
        self._refusals_met[refusal] += 1
        return refusal in self._refusals_gone or self._refusals_met[refusal].bit_count() == 1

    def keep_slower(self, refusal: str) -> None:
        """The refusal went after a rest, so it was aimed at our pace."""
        self._refusals_gone.add(refusal)
        factor = _SMALL_STEP if self._answers_at_pace >= _ANSWERS_NEAR_LIMIT else _LARGE_STEP
        self._answers_at_pace = 0
        slower = min(max(factor * self.interval, _LEAST_SLOWED), MAX_INTERVAL)
        self.interval = max(slower, self.interval)
        self.mark()

    def hopeless(self, port: int) -> Outcome | None:
        """The failure to assume without dialling, so that a dead port is waited for once, not once a name."""
        if self._strikes >= MAX_STRIKES or monotonic() < self.left_alone_until:
            return Outcome.THROTTLED
        refusals, last = self._refusals.get(port, (0, 0.0))
        if refusals >= MAX_REFUSALS and monotonic() < last + CLOSED_FOR:
            return Outcome.REFUSED
        return self._ports.get(port)

    def has_accepted(self, port: int) -> bool:
        return port in self._ports and self._ports[port] is None

    def forget_ports(self) -> None:
        self._ports.clear()
        self._stalls.clear()
        self._refusals.clear()

    def learn(self, port: int, failure: Outcome | None) -> None:
        if failure is Outcome.CONNECT_TIMEOUT and port not in self._ports:
            self._ports[port] = failure
        elif failure in (Outcome.CONNECT_TIMEOUT, Outcome.TIMEOUT):
            self._stalls[port] = self._stalls.get(port, 0) + 1
            stalled = Outcome.ADDRESS_STALLED if self._stalls[port] >= MAX_STALLS else None
            self._ports[port] = self._ports.get(port) or stalled
        elif failure is Outcome.REFUSED and not self.has_accepted(port):
            refusals, _ = self._refusals.get(port, (0, 0.0))
            self._refusals[port] = refusals + 1, monotonic()
        elif failure is None or failure.stage != "connect":
            if not self.has_accepted(port):
                self._refusals.clear()  # The server may just have come up, and its other ports with it.
            self._ports[port] = None
            self._stalls.pop(port, None)

    def slow_down(self, at_least: float, *, strike: bool) -> None:
        """After a 429 or 503 the whole address waits, twice as long after each strike in a row."""
        pause = max(at_least, max(2 * self.interval, 0.1) * 2**self._strikes)
        self._strikes = min(self._strikes + strike, MAX_STRIKES)
        if self._strikes < MAX_STRIKES:
            self.due = max(self.due, monotonic() + min(pause, MAX_PAUSE))

    def recover(self) -> None:
        self._strikes = 0

    def speaks_for_all(self, host: str) -> bool:
        """Whether a long pause that this host asks for is the address's. One customer of a CDN must not hide the rest.

        It is, unless another host's page came since the last such wish.
        """
        served, self._last_served = self._last_served, None
        return served in (None, host)

    def note_answer(self, page_of: str | None = None) -> None:
        self.recover()
        self._last_served = page_of or self._last_served
        self.has_answered = True
        self._answers_at_pace += 1
        if self._answers_at_pace % _ANSWERS_UNTIL_FASTER == 0:
            self.interval = max(self.least_interval, self.interval / _SMALL_STEP)
            if self.interval == self.least_interval:
                self._refusals_gone.clear()


class Pacer:
    def __init__(self, rate: float, connections: int, agreed: Iterable[tuple[str, float]] = ()) -> None:
        self._rate = rate
        self._agreed = [(Ranges([cidr]), its_rate) for cidr, its_rate in agreed]
        self._slots = asyncio.Semaphore(connections)
        self._addresses: dict[str, PacedAddress] = {}
        self._blocks: dict[bytes, Block] = {}
        self._booked: dict[str, float] = {}
        self._began = self._swept_at = monotonic()
        self._pauses: dict[str, float] = {}
        self._slowed: dict[str, float] = {}  # the intervals of the slowed addresses that are not in use

    def rate_of(self, ip: str) -> float:
        return next((rate for ranges, rate in self._agreed if pack(ip) in ranges), self._rate)

    def interval_of(self, ip: str) -> float:
        """The seconds between its requests, which a limiter may have made longer."""
        return self._addresses[ip].interval if ip in self._addresses else 1 / self.rate_of(ip)

    def has_accepted(self, ip: str, port: int) -> bool:
        """Whether the address took a connection on this port a short while ago."""
        return ip in self._addresses and self._addresses[ip].has_accepted(port)

    def has_answered(self, ip: str) -> bool:
        return ip in self._addresses and self._addresses[ip].has_answered

    def forget_ports(self) -> None:
        """Dial again those that were given up, since they may be back."""
        for address in self._addresses.values():
            address.forget_ports()

    def start_afresh(self, ip: str) -> None:
        """Before second tries, dial the address's ports again. A pause that it has asked for still holds."""
        if address := self._addresses.get(ip):
            address.forget_ports()
            address.recover()

    def note_pause(self, ip: str, seconds: float) -> None:
        """The address has asked for this pause, which may outlast the pacer."""
        self._pauses[ip] = max(self._pauses.get(ip, 0.0), time() + min(seconds, MAX_LEFT_ALONE))
        if seconds > MAX_PAUSE:
            self.keep_pauses({ip: self._pauses[ip]})

    def take_pauses(self) -> dict[str, float]:
        """When each pause ends that was noted since the last call, in Unix time."""
        pauses, self._pauses = self._pauses, {}
        return pauses

    def keep_pauses(self, pauses: Mapping[str, float]) -> None:
        """Wait out the short ones. During a long one, the address's requests fail at once and are not sent."""
        for ip, end in pauses.items():
            address, left = self._address(ip), end - time()
            if left > MAX_PAUSE:
                address.left_alone_until = max(address.left_alone_until, monotonic() + left)
            else:
                address.due = max(address.due, monotonic() + left)

    def keep_intervals(self, intervals: Mapping[str, float]) -> None:
        """Keep the slower paces that another pacer has found."""
        self._slowed.update(intervals)

    async def wait_for_slot(self) -> None:
        """Wait until a connection could be opened, after those that are waiting already."""
        async with self._slots:
            pass

    def crawl_delay(self, host: str, delay: float) -> float:
        """Book a host's next request, and give the seconds until it."""
        now = monotonic()
        self._booked[host] = max(now, self._booked.get(host, now)) + delay
        return self._booked[host] - now

    async def claim(self, ip: str) -> PacedAddress:
        """Take one of the address's connections, until `release`."""
        address = self._address(ip)
        address.users += 1
        await address.connections.acquire()
        return address

    def release(self, address: PacedAddress, *, slot: bool) -> None:
        address.users -= 1
        address.connections.release()
        if slot:
            self._slots.release()

    async def turn(self, address: PacedAddress) -> None:
        """Wait until the next request on an open connection may start."""
        async with address.turn:
            await _sleep_until(address.due)
            await self._pass(address)
            while not address.take_turn():  # put off while we queued for the block
                await _sleep_until(address.due)
                await self._pass(address)

    async def first_turn(self, address: PacedAddress) -> None:
        """Wait until a connection may be opened, and take a slot for it.

        No slot is held while we wait for the address. While we wait for a slot, we hold no lock that an open
        connection needs: otherwise the connections that have all the slots could never finish.
        """
        async with address.door:
            while True:
                async with address.turn:
                    await _sleep_until(address.due)
                async with address.block.door:
                    await self._slots.acquire()
                    await self._pass(address)
                if address.take_turn():
                    return
                self._slots.release()

    async def rested_turn(self, address: PacedAddress) -> None:
        """As `first_turn`, but ahead of the new connections that wait, and once the address has had a rest."""
        await self._slots.acquire()
        async with address.turn:
            while True:
                await _sleep_until(max(address.due, address.rested_at))
                await self._pass(address)
                if address.rested_at <= monotonic() and address.take_turn():
                    return

    def _address(self, ip: str) -> PacedAddress:
        address = self._addresses.get(ip)
        if address is None:
            self._sweep()
            key = block_key(ip)
            block = self._blocks.get(key) or self._blocks.setdefault(key, Block())
            address = self._addresses[ip] = PacedAddress(self.rate_of(ip), block, self._began)
            if (slowed := self._slowed.pop(ip, 0.0)) > address.interval:
                address.interval = slowed
                address.due = self._began + slowed
        return address

    async def _pass(self, address: PacedAddress) -> None:
        block = address.block
        async with block.turn:
            await _sleep_until(block.due)
            block.due = monotonic() + address.least_interval / BLOCK_FACTOR

    def _sweep(self) -> None:
        """Forget the addresses that are not in use and whose interval ended long ago."""
        now = monotonic()
        if now - self._swept_at > _FORGET_AFTER:
            self._swept_at = now
            self._booked = {host: moment for host, moment in self._booked.items() if moment > now}
            for ip, address in list(self._addresses.items()):
                if not address.users and max(address.due, address.left_alone_until) <= now - _FORGET_AFTER:
                    del self._addresses[ip]
                    if address.interval > address.least_interval:
                        self._slowed[ip] = address.interval
            self._blocks = {block_key(ip): kept.block for ip, kept in self._addresses.items()}
