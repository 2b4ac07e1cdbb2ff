"""A worker's part in a round: the tasks whose next request goes to a block that it owns."""

import asyncio
from collections import OrderedDict, defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import groupby
from time import monotonic

import uvloop

from webcensus.errors import WebcensusError
from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import gateway_rule
from webcensus.net.addresses import block_key, owner_key
from webcensus.net.client import Client, Requester, open_client, refusal_in
from webcensus.net.messages import Answer, Origin, Purpose, Reply, Request
from webcensus.net.pacer import BLOCK_FACTOR, Pacer, connections_for
from webcensus.observe.controls.signatures import Brake, ReplyNotes, signature_of
from webcensus.observe.engine.shards import Outbox, Results, reporting, unpack_rows
from webcensus.observe.engine.tasks import ATTEMPTS, Done, Job, ShardReport, TaskShard, logged
from webcensus.observe.engine.worker import note_reading, take_letter
from webcensus.observe.visit.journal import Journal
from webcensus.outcomes import Outcome
from webcensus.progress import log
from webcensus.store.tables import ReplyNote, TaskRow, VisitState

SECOND_TRY_AFTER = 10.0  # seconds since the last first try on the address
# Beyond these sizes of their journals, tasks wait in the table for the next round, and not in memory.
MAX_CARRIED, MAX_SECOND_TRIES = 2**26, 2**25

# A lane does one task after another. An address has more lanes than connections, since some of its tasks are
# away at other addresses or wait out a delay.
_LANES_PER_CONNECTION = 4
_MAX_LANES = 50_000
_LANES_PER_TURN = 32
_JOB_BYTES = 2000  # beside its journal
_USUAL_REQUESTS, _TASKS_FOR_A_PACE = 3, 8

_ROBOTS_CACHE = 256
_ROBOTS_CACHE_BODY = 2**18
_MAIL_EVERY = 0.02  # seconds


class _Queue:
    __slots__ = ("block", "carried", "finished", "jobs", "lanes", "requests", "second_tries", "waited")

    def __init__(self, ip: str) -> None:
        self.block = block_key(ip)
        # Tasks that came from another owner go first, since their journals take memory.
        self.carried: deque[Job] | None = None
        self.jobs: deque[Job] = deque()
        self.second_tries = False  # whether `jobs` are such
        self.lanes = self.finished = 0
        self.requests = 0  # of the finished tasks
        self.waited = 0.0  # seconds that their replies took

    def __len__(self) -> int:
        return len(self.jobs) + len(self.carried or ())


def _size(job: Job) -> int:
    return _JOB_BYTES + len(job.journal or "")


class Queues:
    """The tasks that wait in one worker, with a queue for each address so that no address holds up another."""

    def __init__(
        self,
        pacer: Pacer,
        tasks: asyncio.TaskGroup,
        do: Callable[[Job, bool], Awaitable[Sequence[Reply]]],
        holds_back: Callable[[str], bool],
    ) -> None:
        """`do` is told whether the job is a second try, and gives the replies from the job's address.

        The jobs of an address that `holds_back` are dropped.
        """
        self._pacer, self._tasks, self._do, self._holds_back = pacer, tasks, do, holds_back
        self._queues: dict[str, _Queue] = {}
        self._free_lanes = asyncio.Semaphore(_MAX_LANES)
        self._started = self._carried_bytes = self._later_bytes = 0
        self._later: dict[str, list[Job]] = {}
        self._due: OrderedDict[str, float] = OrderedDict()  # for the addresses of `_later`, earliest first

    @property
    def are_empty(self) -> bool:
        """Second tries that are not due do not count. If the round ends first, the next one makes them."""
        return not self._queues

    async def admit(self, ip: str, jobs: Iterable[Job]) -> None:
        """It returns once there are connections and processor time for more."""
        queue = self._queue_of(ip)
        queue.jobs.extend(jobs)
        await self._add_lanes(ip, queue)

    async def admit_carried(self, job: Job) -> None:
        if self._carried_bytes < MAX_CARRIED:
            queue = self._queue_of(job.ip)
            queue.carried = queue.carried or deque()
            queue.carried.append(job)
            self._carried_bytes += _size(job)
            await self._add_lanes(job.ip, queue)

    def keep_for_second_try(self, job: Job) -> None:
        if self._later_bytes < MAX_SECOND_TRIES:
            self._later.setdefault(job.ip, []).append(job)
            self._later_bytes += _size(job)
            self._put_off(job.ip)

    async def admit_second_tries(self) -> None:
        while self._due and self._due[ip := next(iter(self._due))] <= monotonic():
            if ip in self._queues:
                self._put_off(ip)
                continue
            del self._due[ip]
            jobs = self._later.pop(ip)
            self._later_bytes -= sum(map(_size, jobs))
            self._queue_of(ip).second_tries = True
            await self.admit(ip, jobs)

    def seconds_left(self) -> float:
        """What the slowest address or block needs, at its rate and at the speed of its replies.

        An address's own pace so far would mislead, since it shares the processor with others that will be done soon.
        """
        longest = 0.0
        of_blocks: defaultdict[bytes, float] = defaultdict(float)
        for ip, queue in self._queues.items():
            tasks, rate = len(queue) + queue.lanes / 2, self._pacer.rate_of(ip)
            requests, waited = _USUAL_REQUESTS * tasks, 0.0
            if queue.finished >= _TASKS_FOR_A_PACE:
                requests, waited = (
                    tasks * total / queue.finished for total in (queue.requests, queue.waited)
                )
            longest = max(longest, requests * self._pacer.interval_of(ip), waited / connections_for(rate))
            of_blocks[queue.block] += requests / rate / BLOCK_FACTOR
        return max([longest, *of_blocks.values()])

    def _put_off(self, ip: str) -> None:
        self._due[ip] = monotonic() + SECOND_TRY_AFTER
        self._due.move_to_end(ip)

    def _queue_of(self, ip: str) -> _Queue:
        if ip not in self._queues:
            self._queues[ip] = _Queue(ip)
        return self._queues[ip]

    async def _add_lanes(self, ip: str, queue: _Queue) -> None:
        most = _LANES_PER_CONNECTION * connections_for(self._pacer.rate_of(ip))
        wanted = min(len(queue), most - queue.lanes)
        queue.lanes += wanted  # all at once, so that the queue stays until the last of them has run
        for _ in range(wanted):
            await self._free_lanes.acquire()
            self._tasks.create_task(self._lane(ip, queue))
            self._started += 1
            if self._started % _LANES_PER_TURN == 0:
                await asyncio.sleep(0)
                await self._pacer.wait_for_slot()

    async def _lane(self, ip: str, queue: _Queue) -> None:
        while len(queue) and not self._holds_back(ip):
            if queue.carried:
                job = queue.carried.popleft()
                self._carried_bytes -= _size(job)
                replies = await self._do(job, False)
            else:
                replies = await self._do(queue.jobs.popleft(), queue.second_tries)
            queue.finished += 1
            queue.requests += len(replies)
            queue.waited += sum(reply.seconds for reply in replies)
        self._free_lanes.release()
        queue.lanes -= 1
        if not queue.lanes:
            self._carried_bytes -= sum(map(_size, queue.carried or ()))
            del self._queues[ip]


class _Elsewhere(Exception):
    """The next request is for another shard to make, or has to wait for a review."""

    def __init__(self, ip: str, state: VisitState = VisitState.CARRIED) -> None:
        self.ip, self.state = ip, state


class _OwnedWeb:
    """The network as one task sees it from one shard."""

    def __init__(self, worker: "_ShardWorker", job: Job, is_later_try: bool) -> None:
        self.requester = Requester(worker.client, worker.go_on_or_put_off, refusal_in=worker.refusal_in)
        self.notes = ReplyNotes(ReplyNote(**note) for note in job.looks or ())
        self.assumed_refusal = False  # whether a request was not sent, because of what other names had got
        self._worker, self._job, self._is_later_try = worker, job, is_later_try

    def hang_up(self) -> None:
        self.requester.hang_up()

    async def look_up(self, host: str) -> Answer:
        self.hang_up()
        return await self._worker.client.resolver.look_up(host)

    async def get(self, request: Request, delay: float) -> Reply:
        shard = self._worker.shard
        cache = self._worker.robots_cache
        if owner_key(request.ip) % shard.of != shard.number and not self._worker.client.forbids(request):
            raise _Elsewhere(request.ip)
        robots = request.purpose is Purpose.ROBOTS
        if robots and request in cache:
            cache.move_to_end(request)
            return cache[request]
        if self._is_later_try and request.ip not in self._worker.tried_again:
            self._worker.tried_again.add(request.ip)
            self._worker.client.pacer.start_afresh(request.ip)
        note_reading("")
        before = len(self.requester.sent)
        reply = await self.requester.get(
            request, keep_open=robots or shard.task.keeps_connection, delay=delay
        )
        note_reading(self._job.host)  # what came is read before any other task runs
        tries = [tried for _, tried in self.requester.sent[before:]]
        if not tries:
            self.assumed_refusal |= reply.failure is Outcome.REFUSED or (
                reply.failure is Outcome.THROTTLED and self._worker.client.pacer.has_answered(request.ip)
            )
        signature = self.notes.note(request, reply, delay, tries[0].time if tries else None)
        if robots and signature and reply.answered:
            self._worker.brake.note_robots(request.ip, signature)
        # Thousands of parked or framing names can lead to one other host's robots.txt.
        shared = robots and Origin.of(request.url).host != self._job.start_host
        if shared and (reply.status or 500) < 429 and len(reply.body) <= _ROBOTS_CACHE_BODY:
            cache[request] = reply
            if len(cache) > _ROBOTS_CACHE:
                cache.popitem(last=False)
        return reply


class _ShardWorker:
    def __init__(self, shard: TaskShard, client: Client, outbox: Outbox, tasks: asyncio.TaskGroup) -> None:
        self.shard, self.client, self._outbox = shard, client, outbox
        self.robots_cache: OrderedDict[Request, Reply] = OrderedDict()
        self.brake = Brake(shard.restraints.closed)
        client.pacer.keep_intervals(shard.restraints.intervals)
        client.pacer.keep_pauses(shard.restraints.pauses)
        self.tried_again: set[str] = set()  # the addresses whose dead ports have been dialled a second time
        self._queues = Queues(client.pacer, tasks, self._do, self._holds_back)
        self._admission = tasks.create_task(self._admit_all())
        self._onward: list[Job] = []
        self._letters = 0
        self._has_held_back = False

    def report(self, results: Results) -> ShardReport:
        onward, self._onward = self._onward, []
        seconds = self._queues.seconds_left()
        pauses = self.client.pacer.take_pauses()
        return ShardReport(
            self.shard.number, results, onward, self._idle_after(), self._has_held_back, seconds, pauses
        )

    async def serve(self) -> None:
        """Take the tasks that other owners send, until an empty letter ends the round."""
        reported = None
        while True:
            while (letter := take_letter()) is not None:
                if not letter:
                    return
                for job in letter:
                    await self._queues.admit_carried(job)
                self._letters += 1
            if self._admission.done():
                await self._queues.admit_second_tries()
            idle_after = self._idle_after()
            if idle_after not in (None, reported):  # the parent may be waiting only for this to end the round
                self._outbox.flush()
            reported = idle_after
            await asyncio.sleep(_MAIL_EVERY)

    def go_on_or_put_off(self, ip: str) -> None:
        if self._holds_back(ip):
            raise _Elsewhere(ip, VisitState.WAITING)

    def refusal_in(self, request: Request, reply: Reply) -> str | None:
        notices = self.shard.restraints.notices
        if notices and (signature := signature_of(request.url, reply)) in notices:
            return signature
        refusal = refusal_in(request, reply)
        gateway = gateway_rule(reply.status or 0, reply.headers, reply.body) if refusal else None
        # A CDN's word that one site is broken must not slow the others on its address.
        return None if gateway and gateway.category is not Category.BLOCKED else refusal

    def _idle_after(self) -> int | None:
        return self._letters if self._admission.done() and self._queues.are_empty else None

    def _holds_back(self, ip: str) -> bool:
        holds = self.client.uplink.is_lost or self.brake.stops(ip)
        self._has_held_back |= holds
        return holds

    async def _admit_all(self) -> None:
        for ip, jobs in groupby(map(Job._make, unpack_rows(self.shard.jobs)), key=lambda job: job.ip):
            await self._queues.admit(ip, jobs)

    async def _do(self, job: Job, is_second_try: bool) -> list[Reply]:
        task = self.shard.task
        journal = Journal.from_json(job.journal) if job.journal else Journal()
        journal.answers[job.start_host] = Answer(Outcome.OK, tuple(job.addresses), tuple(job.cnames))
        journal.exclude(self.client.guard)
        web = _OwnedWeb(self, job, is_second_try or job.attempt > 1)
        began = monotonic()
        note_reading(job.host)
        state = VisitState.DONE
        attempt = job.attempt
        next_ip = kept = None
        try:
            done = await task.run(job, self.shard.options, web, journal)
        except _Elsewhere as elsewhere:
            state, next_ip = elsewhere.state, elsewhere.ip
            done = Done(task.result_type(Outcome.PENDING))
        except WebcensusError:
            raise
        except Exception as error:  # a fault of ours, which must cost this name and not the run
            log.warning(f"could not finish {job.host}: {error!r}")
            done = Done(task.result_type(Outcome.UNREADABLE))
        else:
            failed = [request for request, reply in web.requester.sent if not reply.answered]
            if self.client.uplink.was_down_since(began) and (spoilt := journal.forget_failures(failed)):
                # They may have come before the outage was noticed.
                state, next_ip = VisitState.RETRY, spoilt[0].ip
            elif attempt < ATTEMPTS and (done.worth_retrying or self._doubts_a_refusal(web, journal)):
                state, next_ip = VisitState.RETRY, job.addresses[0]
                attempt += 1
                journal.forget_passing_failures()
            elif done.keep:
                kept = done.keep()
        finally:
            note_reading("")
            web.requester.hang_up()
        if not is_second_try:  # Those are the failures of an address in a row, which is no sign of a ban.
            for ip, signature in web.notes.latest.items():
                self.brake.note(ip, signature)
        for slowing in web.requester.slowings:
            web.notes.note_slowing(slowing)
        if outages := self.client.uplink.outages:
            web.notes.note_outage(job.ip, outages.pop())
        row = TaskRow(
            host=job.host,
            step=job.step,
            attempt=attempt,
            state=state,
            next_ip=next_ip,
            next_owner=owner_key(next_ip) if next_ip else None,
            journal=journal.to_json() if next_ip else None,
            requests=[logged(*sent) for sent in web.requester.sent],
            result=done.result,
            looks=web.notes.all(),
        )
        if next_ip and state is not VisitState.WAITING:
            notes = [note._asdict() for note in web.notes.all()]
            later = job._replace(
                ip=next_ip, step=job.step + 1, attempt=attempt, journal=row.journal, looks=notes
            )
            if state is VisitState.CARRIED:
                self._onward.append(later)
            else:
                self._queues.keep_for_second_try(later)
        self._outbox.add(row, kept)
        return [reply for request, reply in web.requester.sent if request.ip == job.ip]

    def _doubts_a_refusal(self, web: _OwnedWeb, journal: Journal) -> bool:
        """No name is lost by one assumption. And a port cannot refuse one name and serve another."""
        if not any(reply.answered for reply in journal.replies.values()):
            return web.assumed_refusal
        return any(
            self.client.pacer.has_accepted(request.ip, Origin.of(request.url).port)
            for request, reply in journal.replies.items()
            if reply.failure is Outcome.REFUSED
        )


def run_tasks(shard: TaskShard, emit: Callable[[ShardReport], None]) -> None:
    uvloop.run(_run_all(shard, emit))


async def _run_all(shard: TaskShard, emit: Callable[[ShardReport], None]) -> None:
    async with (
        shard.task.at_work(),
        open_client(shard.options, controls=shard.controls, resolved=shard.resolved) as client,
        reporting(shard.task.table, lambda results: emit(worker.report(results))) as (outbox, tasks),
    ):
        worker: _ShardWorker = _ShardWorker(shard, client, outbox, tasks)
        await worker.serve()
