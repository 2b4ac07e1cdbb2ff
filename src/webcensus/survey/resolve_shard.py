"""A worker's part in resolving."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import uvloop

from webcensus.net.addresses import owner_key
from webcensus.net.dns import Resolver
from webcensus.net.guard import Guard
from webcensus.net.options import NetworkOptions
from webcensus.outcomes import Outcome
from webcensus.store.tables import ANSWERS
from webcensus.survey.shards import Emit, Outbox, reporting, unpack_rows
from webcensus.survey.www_fallback import look_up_with_www


class ResolveShard(NamedTuple):
    options: NetworkOptions
    in_flight: int
    names: bytes  # rows of host, step, and whether to try www.


def resolve_shard(shard: ResolveShard, emit: Emit) -> None:
    uvloop.run(_resolve_all(shard, emit))


async def _resolve_all(shard: ResolveShard, emit: Emit) -> None:
    resolver, names = Resolver(shard.options.resolver, Guard(shard.options)), unpack_rows(shard.names)
    try:
        async with reporting(ANSWERS, emit) as (outbox, tasks):
            for _ in range(shard.in_flight):
                tasks.create_task(_resolve_each(resolver, names, outbox))
    finally:
        resolver.close()


async def _resolve_each(resolver: Resolver, names: Iterator[tuple[Any, ...]], outbox: Outbox) -> None:
    for host, step, try_www in names:
        answer, resolved_as = await look_up_with_www(resolver, host, try_www)
        ip = answer.addresses[0] if answer.outcome is Outcome.OK else None
        owner = owner_key(ip) if ip else None
        outbox.add((host, step, answer.outcome, resolved_as, ip, owner, answer.addresses, answer.cnames))
