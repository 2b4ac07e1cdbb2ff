"""All the answers and replies that one visit has had so far.

A visit is a function of its journal. So a visit that needs another owner's address is carried on by storing
the journal and running it again there, and an archive of journals gives the facts that the run found.
"""

import base64
import json
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from webcensus.names.stand_ins import Eraser
from webcensus.net.guard import Guard
from webcensus.net.messages import Answer, Origin, Purpose, Reply, Request
from webcensus.net.options import NetworkOptions, RobotsMode, Scheme
from webcensus.outcomes import PASSING, Outcome
from webcensus.store.pages import PackedVisit, Packer

ANYWHERE = Answer(Outcome.OK, ("0.0.0.0",))  # an archive's answer for any host, as it is asked by URL alone


@dataclass(slots=True)
class Journal:
    answers: dict[str, Answer] = field(default_factory=dict)
    replies: dict[Request, Reply] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)  # what a task keeps in place of whole pages

    def forget_pages(self) -> None:
        self.replies = {key: reply for key, reply in self.replies.items() if key.purpose is Purpose.ROBOTS}

    def has_passing_failures(self) -> bool:
        return any(reply.may_pass for reply in self.replies.values())

    def forget_passing_failures(self) -> None:
        """Leave what a later try need not ask again. A port that refused is dialled again too."""
        self.answers = {
            host: answer for host, answer in self.answers.items() if answer.outcome not in PASSING
        }
        self.replies = {
            request: reply
            for request, reply in self.replies.items()
            if not reply.may_pass and reply.failure is not Outcome.REFUSED
        }

    def forget_failures(self, requests: Iterable[Request]) -> list[Request]:
        """It gives those of the requests that had no response."""
        failed = [
            request
            for request in dict.fromkeys(requests)
            if request in self.replies and not self.replies[request].answered
        ]
        for request in failed:
            del self.replies[request]
        return failed

    def exclude(self, guard: Guard) -> None:
        """Put the answers before the guard again, as a name may have been excluded since they were stored."""
        for host, answer in self.answers.items():
            if any(map(guard.against_name, (host, *answer.cnames))):
                self.answers[host] = Answer(Outcome.EXCLUDED, (), answer.cnames)

    def erase(self, eraser: Eraser) -> None:
        """Make a journal from somebody's archive what it would be, had its visit known our erasures."""
        self.answers = {
            host: answer._replace(cnames=tuple(map(eraser.host, answer.cnames)))
            for host, answer in self.answers.items()
            if not eraser.erasures.of(host)
        }
        self.exclude(Guard(NetworkOptions()))  # which bars the aliases of stand-ins
        self.replies = {
            request._replace(url=eraser.text(request.url)): reply.erased(eraser)
            for request, reply in self.replies.items()
            if not eraser.erasures.of(Origin.of(request.url).host)
        }

    def to_json(self, **instead: object) -> str:
        """`instead` are values to give for some fields of every reply."""
        replies = [
            (request._asdict(), _as_text(reply._asdict() | instead))
            for request, reply in self.replies.items()
        ]
        return json.dumps(
            {"answers": self.answers, "replies": replies, "notes": self.notes}, default=_latin_1
        )

    @classmethod
    def from_json(cls, text: str) -> "Journal":
        stored = json.loads(text)
        journal = cls(notes=stored["notes"])
        for host, (outcome, addresses, cnames) in stored["answers"].items():
            journal.answers[host] = Answer(Outcome(outcome), tuple(addresses), tuple(cnames))
        for request, reply in stored["replies"]:
            request["purpose"] = Purpose(request["purpose"])
            reply["failure"] = reply["failure"] and Outcome(reply["failure"])
            reply["head"] = None if reply["head"] is None else reply["head"].encode("latin-1")
            reply["body"] = zlib.decompress(base64.b64decode(reply["body"])) if reply["body"] else b""
            journal.replies[Request(**request)] = Reply(**reply)
        return journal


def _as_text(reply: dict[str, Any]) -> dict[str, Any]:
    """As JSON text a byte can take six, and a round's journals pass through the parent's memory."""
    body = reply["body"]
    reply["body"] = base64.b64encode(zlib.compress(body, 1)).decode() if body else ""
    return reply


def _latin_1(raw: bytes) -> str:
    """It maps each byte to one character and back."""
    return raw.decode("latin-1")


# Keeps the values of cookies out of what a survey stores. Only a WARC, which is asked for, has them.

# The header and the cookie's name, and then its value, which may go on over folded lines.
_SET_COOKIE = re.compile(rb"(?im)^(set-cookie2?[ \t]*:[ \t]*(?:[^=;\r\n]*=)?)((?:[^;\r\n]|\r?\n[ \t])*)")


def blanked(head: bytes) -> bytes:
    return _SET_COOKIE.sub(rb"\1", head)


def numbered(journal: Journal) -> Journal:
    """With a number for each value. A visit tells a loop by its cookies, so equal values must stay equal."""
    if not any(
        asked.cookie or b"cookie" in (got.head or b"").lower() for asked, got in journal.replies.items()
    ):
        return journal
    numbers = {b"": b""}

    def number(value: bytes) -> bytes:
        return numbers.setdefault(value.strip(), b"%d" % len(numbers))

    def sent(cookie: str) -> str:
        pairs = []
        for pair in cookie.encode("latin-1").split(b"; "):
            name, equals, value = pair.partition(b"=")
            pairs.append(name + equals + number(value) if equals else number(pair))
        return b"; ".join(pairs).decode("latin-1")

    replies = {
        request._replace(cookie=request.cookie and sent(request.cookie)): reply._replace(
            head=reply.head and _SET_COOKIE.sub(lambda cookie: cookie[1] + number(cookie[2]), reply.head)
        )
        for request, reply in journal.replies.items()
    }
    return replace(journal, replies=replies)


# A finished visit as it is stored: a note of its journal, and apart from that, its bodies.

_DECIDING_OPTIONS = ("robots", "scheme", "http_port", "https_port", "timeout")


class RecordedVisit(NamedTuple):
    """All that it takes to make a visit again with no network."""

    host: str
    options: NetworkOptions
    journal: Journal

    def note(self, *, certificates: bool = True) -> str:
        left_out = {"body": b""} if certificates else {"body": b"", "certificate": None}
        options = {key: getattr(self.options, key) for key in _DECIDING_OPTIONS}
        return json.dumps({"host": self.host, "journal": self.journal.to_json(**left_out)} | options)

    @classmethod
    def from_note(cls, note: str) -> Self:
        stored = json.loads(note)
        values = {key: stored[key] for key in _DECIDING_OPTIONS}
        values |= {"robots": RobotsMode(stored["robots"]), "scheme": Scheme(stored["scheme"])}
        return cls(stored["host"], NetworkOptions(**values), Journal.from_json(stored["journal"]))

    def packed(self, packer: Packer, name: str, step: int) -> PackedVisit:
        """The contents are the body and then the certificate of each reply."""
        replies = self.journal.replies.values()
        contents = [part for reply in replies for part in (reply.body, (reply.certificate or "").encode())]
        note = self._replace(journal=numbered(self.journal)).note(certificates=False)
        return packer.pack(name, step, note, contents)

    @classmethod
    def unpacked(cls, packed: PackedVisit) -> Self | None:
        if (found := packed.unpacked()) is None:
            return None
        note, parts = found
        recorded = cls.from_note(note)
        contents = iter(parts)
        replies = recorded.journal.replies
        for request, reply in replies.items():
            replies[request] = reply._replace(
                body=next(contents), certificate=next(contents).decode() or None
            )
        return recorded
