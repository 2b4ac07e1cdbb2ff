"""Importing this does what a worker does before its first page."""

import webcensus.deepweb.crawl
import webcensus.observe.archives.shards
import webcensus.observe.engine.rounds
import webcensus.observe.engine.worker
import webcensus.observe.resolving.passes
import webcensus.observe.visit.task  # noqa: F401
from webcensus.facts.core.registry import Registry
from webcensus.net.messages import Reply
from webcensus.observe.archives.shards import ReplayJob, ReplayShard, replay_shard

_URL = "http://warm.test/"
_PAGE = Reply(
    None,
    b"HTTP/1.1 200 OK\r\nServer: nginx\r\n",
    b"<title>Warm</title><p>A few words.<script src=a.js></script>",
)
_JOB = ReplayJob(0, 0, "front", _URL, None, _URL, "warm.test", 1, _URL, None)

replay_shard(ReplayShard(Registry(), None, b"", [([_JOB], _PAGE)]), lambda _: None)
