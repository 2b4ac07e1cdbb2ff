"""A reply's signature: a short text that is the same for all the replies of one ban, whichever name was asked.

The tables keep it in the column `look`.
"""

import re
import time
import zlib
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum

from webcensus.net.addresses import block_key
from webcensus.net.client import SILENCE, Slowing
from webcensus.net.messages import MISSING, Origin, Purpose, Reply, Request
from webcensus.outcomes import GUARDED, Outcome
from webcensus.store.tables import ReplyNote

LARGE_PAGE = "large page"  # no ban is this generous
RULES = "rules"  # a real robots.txt, which many sites have alike
UNTRUSTED = "bad certificate"

_SMALL_PAGE, _READ = 32_768, 2048  # bytes
_TAG = re.compile(rb"<[a-zA-Z][a-zA-Z0-9]*")
_TITLE = re.compile(rb"<title[^>]{0,200}>([^<]{1,200})", re.IGNORECASE)
_AGENT_LINE = re.compile(rb"^user-agent:", re.IGNORECASE | re.MULTILINE)
_MARKUP = re.compile(rb"<[^<>]*>")
_WORD = re.compile(rb"[^\s/?&=;:,()\"']+")
_DIGIT = re.compile(rb"\d")
_NOT_DIALLED = GUARDED | {Outcome.THROTTLED, Outcome.BAD_REDIRECT}

_LEAST_RUN = 5
_CHANCE = 1e-5  # a run is tested at each reply, so its chance must be very small
_NEW_REFUSALS = 12  # in a row. They stop us also where too few good answers came to make any run unlikely.


class NoteKind(StrEnum):
    ANSWER = "answer"  # the last response from an address for a page
    ROBOTS = "robots"  # its last response for a robots.txt, which may be all that came before a ban
    SILENCE = "silence"  # a port that failed, if its host did not answer afterwards
    PORT = "port"  # what a port gave beside those. It says nothing of the server's attitude, but may of our link.
    SLOWING = "slowing"  # a refusal that went after a rest. Its `delay` is the address's interval since.
    OUTAGE = "outage"  # the time at which this worker found its link down


def is_refusal(signature: str) -> bool:
    return signature == SILENCE or signature[0] in "456789"


def signature_of(url: str, reply: Reply) -> str | None:
    if not reply.answered:
        if reply.failure is Outcome.BAD_CERTIFICATE:
            return UNTRUSTED
        return None if reply.failure in _NOT_DIALLED else SILENCE
    status = reply.status or 200
    host = Origin.of(url).host
    if status >= 400:
        return str(status)
    if reply.lacks_body:
        return SILENCE
    if 300 <= status < 400 and (location := reply.location):
        return f"{status} {_digest(b'', location.partition('?')[0].encode(), host)}"
    if len(reply.body) > _SMALL_PAGE:
        return LARGE_PAGE
    start = reply.body[:_READ]
    if url.endswith("/robots.txt") and _AGENT_LINE.search(start):
        return RULES
    title = _TITLE.search(start)
    words = title[1] if title else _MARKUP.sub(b" ", start)[:200]
    return f"{status} {_digest(b''.join(_TAG.findall(start)), words, host)}"


def _digest(tags: bytes, text: bytes, host: str) -> str:
    """The name that was asked is left out, and so are words with digits, such as dates and ticket numbers."""
    words = _WORD.findall(text.lower().replace(host.encode(), b""))
    return f"{zlib.crc32(b' '.join([tags, *(word for word in words if not _DIGIT.search(word))])):08x}"


class ReplyNotes:
    """The notes of one task, carried from step to step."""

    def __init__(self, earlier: Iterable[ReplyNote] = ()) -> None:
        self._notes = {_key(note): note for note in earlier}
        self.latest: dict[str, str] = {}  # for each address that this step asked

    def note(self, request: Request, reply: Reply, delay: float, first_try: float | None) -> str | None:
        """Give the reply's signature. `first_try` is when the request was first sent, if it was."""
        signature = signature_of(request.url, reply)
        if signature is None or _is_beside_the_point(request, reply):
            return None
        moment = first_try or time.time()
        new = ReplyNote(
            NoteKind.ANSWER,
            request.ip,
            request.url,
            signature,
            moment,
            reply.failure,
            delay,
            not request.cookie,
        )
        # Another request follows a bad certificate at once, and port 80 often looks the same for every name.
        if signature == UNTRUSTED or request.purpose is Purpose.PLAIN:
            self._keep(new._replace(kind=NoteKind.PORT))
            return None
        origin = Origin.of(request.url)
        host = origin.host
        silences = [
            note
            for note in self._notes.values()
            if note.kind == NoteKind.SILENCE and Origin.of(note.url).host == host
        ]
        if signature == SILENCE:
            earlier = self._notes.get((NoteKind.PORT, request.ip, origin))
            if earlier and earlier.look == SILENCE:  # a second try, and its host has answered on another port
                return signature
            since = min(note.time for note in (new, *silences))
            self._keep(new._replace(kind=NoteKind.SILENCE, time=since))
            self.latest[request.ip] = signature
            return signature
        is_robots = request.purpose is Purpose.ROBOTS
        for silence in silences:
            if not is_robots or silence.url.endswith("/robots.txt"):
                del self._notes[_key(silence)]
                self.latest.pop(silence.ip, None)
                self._keep(silence._replace(kind=NoteKind.PORT))
        if request.verify:  # it has opened since
            self._notes.pop((NoteKind.PORT, request.ip, origin), None)
        if is_robots:
            self._keep(new._replace(kind=NoteKind.ROBOTS))
        if not is_robots or (reply.status or 200) >= 429:  # with these, robots.txt is the end of the task
            self._keep(new)
            self.latest[request.ip] = signature
        return signature

    def note_slowing(self, slowing: Slowing) -> None:
        request, refusal, interval = slowing
        self._keep(ReplyNote(NoteKind.SLOWING, request.ip, request.url, refusal, time.time(), delay=interval))

    def note_outage(self, ip: str, moment: float) -> None:
        self._keep(ReplyNote(NoteKind.OUTAGE, ip, "", SILENCE, moment))

    def _keep(self, note: ReplyNote) -> None:
        self._notes[_key(note)] = note

    def all(self) -> list[ReplyNote]:
        return list(self._notes.values())


def _key(note: ReplyNote) -> tuple[str, str, Origin | None]:
    """An address has one note of each kind, but each port has its own failure."""
    is_of_port = note.kind in (NoteKind.SILENCE, NoteKind.PORT)
    return note.kind, note.ip, Origin.of(note.url) if is_of_port else None


def _is_beside_the_point(request: Request, reply: Reply) -> bool:
    """A query or a script's request is never repeated, and a crawl has controls of its own for broken links.

    A 429 that says when to come back is heeded by the pacer.
    """
    if request.purpose in (Purpose.CRAWL, Purpose.SITEMAP, Purpose.CONTROL) and reply.status in MISSING:
        return True
    return request.purpose in (Purpose.QUERY, Purpose.SCRIPT) or (
        reply.status == 429 and reply.header("retry-after") is not None
    )


class _Sequence:
    __slots__ = ("_chance", "_counts", "_run", "_signature", "_total")

    def __init__(self, first: str) -> None:
        self._counts = Counter([first])
        self._signature = first
        self._run = self._total = 1
        self._chance = 1.0

    def has_turned(self, signature: str) -> bool:
        """Add a result. The chance of each is the share of its signature so far, with half a result added."""
        if signature != self._signature:
            self._signature = signature
            self._run = 0
            self._chance = 1.0
        # The first of its kind is no surprise: real sites all differ.
        if self._run or self._counts[signature]:
            self._chance *= (self._counts[signature] + 0.5) / (self._total + 1)
        self._counts[signature] += 1
        self._run += 1
        self._total += 1
        if signature in (LARGE_PAGE, RULES) or self._run < _LEAST_RUN or self._run == self._total:
            return False
        return self._chance < _CHANCE or (
            is_refusal(signature) and self._counts[signature] == self._run >= _NEW_REFUSALS
        )


class _Watch:
    """A sequence for each place, and the places that have turned."""

    def __init__(self) -> None:
        self.turned: set[str | bytes] = set()
        # Most places give one result, and keep just that.
        self._sequences: dict[str | bytes, _Sequence | str] = {}

    def knows(self, place: str | bytes) -> bool:
        return place in self._sequences

    def add(self, place: str | bytes, signature: str) -> None:
        found = self._sequences.get(place)
        if found is None:
            self._sequences[place] = signature
            return
        if isinstance(found, str):
            found = self._sequences[place] = _Sequence(found)
        if found.has_turned(signature):
            self.turned.add(place)


class Brake:
    """Stops a worker from asking an address, or a block, whose replies have all turned alike.

    It decides nothing about results. The names that it holds back wait for the review after the round.
    """

    def __init__(self, closed: Iterable[str] = ()) -> None:
        """`closed` are the addresses, and the blocks in CIDR notation, that a review has stopped already."""
        self._results, self._robots = _Watch(), _Watch()
        self._results.turned.update(
            block_key(place.partition("/")[0]) if "/" in place else place for place in closed
        )

    def note(self, ip: str, signature: str) -> None:
        """How a task ended on an address. A block hears once of each, so a crowded one cannot stop its neighbours."""
        if not self._results.knows(ip):
            self._results.add(block_key(ip), signature)
        self._results.add(ip, signature)

    def note_robots(self, ip: str, signature: str) -> None:
        """With many connections, a ban can come before any page has."""
        self._robots.add(ip, signature)

    def stops(self, ip: str) -> bool:
        turned = self._results.turned
        return ip in self._robots.turned or (bool(turned) and (ip in turned or block_key(ip) in turned))
