"""Fuzz one of our parsers with atheris: python fuzz/parsers.py TARGET [libFuzzer's flags and corpus folders]

    pip install atheris
    python fuzz/parsers.py warc -max_total_time=45 -artifact_prefix=/tmp/
    python fuzz/parsers.py warc /tmp/crash-...   # one finding again

A finding is any exception but InputError, text that cannot be stored, or an input that takes seconds.
"""

import contextlib
import json
import logging
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["webcensus"], enable_loader_override=False):
    from webcensus.audits.descriptions import AuditOfDeepWeb
    from webcensus.audits.sheet import read_sheet
    from webcensus.errors import InputError
    from webcensus.facts.core.registry import Registry
    from webcensus.facts.ipdb import find_locations
    from webcensus.facts.software.read import read_software
    from webcensus.facts.software.system import judge_system
    from webcensus.names.lists import read_list
    from webcensus.net.messages import Reply, final_response
    from webcensus.net.responses import decoded
    from webcensus.observe.archives.reading import CaptureKind, scan
    from webcensus.observe.archives.shards import ReplayShard, WantedRecord, replay_shard
    from webcensus.observe.archives.sources import Source
    from webcensus.observe.engine.shards import pack_rows
    from webcensus.observe.pcap import read_servers
    from webcensus.observe.visit.front import header_text
    from webcensus.signature import Signature

import duckdb
import pyarrow as pa
from seeds import SEEDS

from webcensus.store.tables import CAPTURES, CaptureRow


def host_list(path: Path) -> object:
    return [*read_list(path), *read_list(path, keep=["2"])]


def banner(path: Path) -> object:
    lines = path.read_bytes().decode(errors="replace").split("\n")
    software = read_software(line.partition(":")[::2] for line in lines)
    return software, judge_system(None, software)


def tcp_options(path: Path) -> object:
    packet = path.read_bytes().ljust(40, b"\0")
    signature = Signature.of_ipv4(packet[:20], packet[20:], "STW")
    assert Signature.parse(str(signature)) == signature
    return judge_system(str(signature), None)


def address_database(path: Path) -> object:
    places = find_locations(["192.0.2.7", "198.51.100.1", "2001:db8::7"], [path])
    assert all(0 < (place.asn or 1) < 2**32 for place in places.values())
    return places


def warc(path: Path) -> object:
    """Index the file, then make each visit's first step."""
    captures = list(scan(Source(str(path))))
    CAPTURES.batch([CaptureRow(0, capture) for capture in captures])
    wanted = [
        WantedRecord(
            front.host, front.record, front.offset, front.kind, front.url, front.url, front_url=front.url
        )
        for front in captures
        if front.kind in (CaptureKind.FRONT, CaptureKind.VISIT)
    ]
    if wanted:
        rows = pa.Table.from_pylist([record._asdict() for record in wanted])
        replay_shard(
            ReplayShard(Registry(), Source(str(path)), pack_rows(duckdb.from_arrow(rows))), lambda _: None
        )
    return captures


def sheet(path: Path) -> object:
    read_label = partial(AuditOfDeepWeb.read_label, None)  # it needs no survey
    return read_sheet(path, AuditOfDeepWeb.columns, read_label)


def http_head(path: Path) -> object:
    head, body = final_response(path.read_bytes())
    reply = decoded(Reply(None, head, body or b""), "content-encoding", "transfer-encoding")
    return reply.status, reply.headers, reply.location, header_text(reply)


TARGETS: dict[str, Callable[[Path], object]] = {
    "list": host_list,
    "zone": lambda path: list(read_list(path)),
    "banner": banner,
    "tcp": tcp_options,
    "capture": read_servers,
    "ipdb": address_database,
    "sheet": sheet,
    "warc": warc,
    "head": http_head,
}


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"name a target: {', '.join(TARGETS)}")
    program, name, *flags = sys.argv
    logging.disable(logging.WARNING)
    scratch = Path(tempfile.mkdtemp(prefix="webcensus-fuzz-"))  # libFuzzer exits without unwinding
    if all(flag.startswith("-") for flag in flags):
        (corpus := scratch / "corpus").mkdir()
        for number, seed in enumerate(SEEDS[name]):
            (corpus / str(number)).write_bytes(seed)
        flags.append(str(corpus))

    def try_one(data: bytes) -> None:
        (scratch / "input").write_bytes(data)
        with contextlib.suppress(InputError):
            json.dumps(TARGETS[name](scratch / "input"), default=str, ensure_ascii=False).encode()

    atheris.Setup([program, "-timeout=5", "-max_len=8192", *flags], try_one)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
