"""Importing this does what a worker does before its first page."""

import gc

import webcensus.deepweb.crawl
import webcensus.observe.archives.shards
import webcensus.observe.engine.rounds
import webcensus.observe.engine.worker
import webcensus.observe.resolving.passes
import webcensus.observe.visit.task  # noqa: F401
from webcensus.facts.core.registry import Registry
from webcensus.net.messages import Reply
from webcensus.observe.archives.shards import ReplayShard, WantedRecord, replay_shard

_URL = "http://warm.test/"
_PAGE = Reply(
    None,
    b"HTTP/1.1 200 OK\r\nServer: nginx\r\n",
    b"<title>Warm</title><p>A few words.<script src=a.js></script>",
)
_WANTED = WantedRecord("warm.test", 0, url=_URL, front_url=_URL)

replay_shard(ReplayShard(Registry(), held=[(_WANTED, _PAGE)]), lambda _: None)
gc.freeze()  # or each worker's first collection would copy all the memory that it shares
