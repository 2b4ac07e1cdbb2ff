"""Tasks, and what passes between the parent and the workers that do them.

A task is all that is asked on behalf of one name: its visit, its crawl, or the sizing of its databases.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from webcensus.net.dns_controls import Resolved
from webcensus.net.link import Endpoint
from webcensus.net.messages import Reply, Request
from webcensus.net.options import NetworkOptions
from webcensus.observe.engine.shards import Results
from webcensus.observe.visit.browser import Web
from webcensus.observe.visit.journal import Journal
from webcensus.store.commits import Kept
from webcensus.store.tables import LoggedRequest, Table, TaskResult

ATTEMPTS = 2


class Job(NamedTuple):
    ip: str  # where its next request goes
    host: str
    step: int
    attempt: int
    resolved_as: str | None
    addresses: list[str]
    cnames: list[str]
    journal: str | None
    detail: str | None  # what else the task must know
    looks: list[dict[str, Any]] | None = None

    @property
    def start_host(self) -> str:
        return self.resolved_as or self.host


class Done(NamedTuple):
    result: TaskResult
    worth_retrying: bool = False
    keep: Callable[[], Kept] | None = None  # gives what is kept of the pages, if this try counts


class LiveWeb(Web, Protocol):
    def hang_up(self) -> None:
        """Give up the kept connection, before a wait for anything but the network."""


class Task(ABC):
    table: Table
    result_type: type[TaskResult]
    keeps_connection = False  # whether it asks one host for page after page

    def at_work(self) -> contextlib.AbstractAsyncContextManager[None]:
        """A worker runs the jobs of a round inside this."""
        return contextlib.nullcontext()

    @abstractmethod
    async def run(self, job: Job, options: NetworkOptions, web: LiveWeb, journal: Journal) -> Done:
        """Called again with the stored journal, at another owner, when `web` leaves this one's blocks."""


class Restraints(NamedTuple):
    """What the survey has learnt so far of how servers want to be asked."""

    pauses: dict[str, float]  # for the addresses that have asked for one, its end in Unix time
    intervals: dict[str, float]  # for those that refuse a faster pace, in seconds
    notices: frozenset[str]  # the signatures of the pages and redirects that have turned out to be refusals
    closed: list[str]  # the addresses and blocks that have shut us out


class TaskShard(NamedTuple):
    task: Task
    options: NetworkOptions
    number: int
    of: int
    controls: list[Endpoint]
    resolved: Resolved
    restraints: Restraints
    jobs: bytes  # rows of Job: the largest addresses first, each in its sampling order


class ShardReport(NamedTuple):
    """A worker sends one at least twice a second."""

    shard: int
    results: Results
    onward: list[Job]  # the tasks among the results that go on at another owner
    idle_after: int | None  # if the worker has nothing to do, the number of letters that it has read
    has_held_back: bool  # whether a brake has left tasks for the review
    seconds_left: float  # at its slowest address
    pauses: dict[str, float]  # those that were asked for since the last report


def logged(request: Request, reply: Reply) -> LoggedRequest:
    time = int(reply.time * 1e6)
    return LoggedRequest(
        time, request.ip, request.url, request.purpose, reply.status, reply.failure, reply.signature
    )
