"""The command that reads a packet capture."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from webcensus.cli.commands.read import AsJson
from webcensus.cli.status import busy, tell
from webcensus.present.terminal.rows import Format, print_rows

_IN_TABLE = ("ip", "os", "os_version", "os_confidence", "banner_os", "tcp_signature")


def fingerprint(
    capture: Annotated[Path, Argument(metavar="PCAP", help="A pcap or pcapng file, gzipped or not.")],
    as_json: AsJson = False,
) -> None:
    """Print the operating system of each server in a packet capture. No network."""
    import pyarrow as pa

    from webcensus.observe.pcap import read_servers

    with busy("Reading"):
        servers = list(read_servers(capture))
    rows = [
        {
            "ip": server.ip,
            **server.verdict._asdict(),
            "tcp_signature": server.tcp_signature,
            "ports": server.ports,
            "syn_acks": server.syn_acks,
        }
        for server in servers
    ]
    if not rows:
        tell("warning", f"{capture} has no whole SYN-ACK; start the capture before the connections open")
    table = pa.Table.from_pylist(rows)
    if as_json:
        print_rows(table.to_reader(), Format.JSON, sys.stdout)
    elif rows:
        print_rows(table.select(_IN_TABLE).to_reader(), Format.TABLE, sys.stdout)
