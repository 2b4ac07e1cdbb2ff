"""Some registries, and some resolvers, give an address for every name under a suffix, registered or not."""

import contextlib

from webcensus.net.resolver import unheard_of
from webcensus.observe.resolving.shard import ResolveShard, resolve_shard
from webcensus.observe.rounds import RunContext, resolved_name
from webcensus.observe.scheduling.shards import pack_rows
from webcensus.observe.scheduling.workers import WorkerDied
from webcensus.store.database import batches, literal, literals, scalar, stream
from webcensus.store.manifest import Wildcard

MOST_SUFFIXES = 20
_LEAST_SHARE = 0.01  # of the list's names


def find_wildcards(context: RunContext) -> list[Wildcard]:
    """Look up a random name under each main suffix of the list, on a worker, as only those may have a resolver."""
    with context.folder.connect(writer=True) as db:
        resolved = resolved_name(db)
        if resolved is None:
            return []
        main = f"""
            SELECT suffix FROM names WHERE suffix NOTNULL GROUP BY suffix
            HAVING count(*) >= {_LEAST_SHARE} * (SELECT count(*) FROM names)
            ORDER BY count(*) DESC, suffix LIMIT {MOST_SUFFIXES}
        """
        suffixes = {unheard_of(suffix): suffix for suffix in stream(db, main)}
        # Their step is 2, since the first pass has checked that the resolver recurses.
        asked = db.sql("SELECT unnest(?::TEXT[]), 2, false", params=[list(suffixes)])
        shard = ResolveShard(
            context.options, resolved, MOST_SUFFIXES, MOST_SUFFIXES, pack_rows(batches(asked))
        )
        answers: dict[str, list[str]] = {}
        while len(answers) < len(suffixes):
            with contextlib.suppress(WorkerDied):
                for results in context.workers.run(resolve_shard, iter([shard])):
                    answers |= {row["host"]: row["addresses"] for row in results.rows.to_pylist()}
        found = []
        for host, suffix in suffixes.items():
            if addresses := answers[host]:
                alike = f"""
                    SELECT count(*) FROM answers SEMI JOIN (FROM names WHERE suffix = {literal(suffix)}) USING (host)
                    WHERE ip IN {literals(addresses)}
                """
                found.append(Wildcard(suffix=suffix, addresses=addresses, names=scalar(db, alike)))
        return found
