"""What test_systems.py runs in a process of its own: `python -m tests.real.disguises SCENE`, which prints JSON.

Each scene first moves into a new network namespace, so its firewall rules and addresses touch nothing else.
"""

import asyncio
import ctypes
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

import dpkt

import webcensus
from harness.servers import find_program, nginx, nsd
from harness.sites import Site
from webcensus.net.client import Requester, open_client
from webcensus.net.handshakes import Handshakes, can_capture
from webcensus.net.messages import Request
from webcensus.net.options import NetworkOptions

CLONE_NEWNET, ETH_P_IP, MARK, NOBODY = 0x40000000, 0x0800, 7, 65534
PR_SET_KEEPCAPS, CAPABILITY_V3, CAP_DAC_READ_SEARCH = 8, 0x20080522, 2
LIBC = ctypes.CDLL(None, use_errno=True)

# TTL, window and options. The scale and the timestamps are the real server's, or the connection would break.
DISGUISES = {
    "127.1.0.1": (128, 65535, "020405b4 01 {scale} 0402 {timestamps}"),
    "127.2.0.1": (64, 65535, "020405b4 01 {scale} 0402 {timestamps}"),
    "127.3.0.1": (64, 64436, "0402 {timestamps} 020405b4 01 {scale}"),
}
SITES = [
    Site(f"{name}.test", (f"127.{number}.0.1",), b"<title>Home</title><p>Welcome")
    for number, name in enumerate(["windows", "freebsd", "solaris", "linux"], 1)
]
SITES += [Site(f"more{number}.test", ("127.1.0.1",), b"<p>More") for number in range(12)]


def isolate():
    if LIBC.unshare(CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "no network namespace")
    subprocess.run([find_program("ip"), "link", "set", "lo", "up"], check=True)


def disguise():
    """Drop the servers' SYN-ACKs, and send an edited copy of each that a packet socket saw before the drop."""
    match = f"ip saddr {{ {', '.join(DISGUISES)} }} tcp flags & (syn|ack) == syn|ack meta mark != {MARK}"
    rules = f"table ip disguise {{ chain in {{ type filter hook input priority 0; {match} drop; }}; }}"
    subprocess.run([find_program("nft"), "-f", "-"], input=rules, text=True, check=True)
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ETH_P_IP))
    out = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
    out.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, MARK)
    threading.Thread(target=reinject, args=(tap, out), daemon=True).start()


def reinject(tap, out):
    while True:
        ip = dpkt.ip.IP(tap.recv(200))
        tcp, look = ip.data, DISGUISES.get(socket.inet_ntoa(ip.src))
        # Linux's own SYN-ACKs have the ID 0, and our copies do not.
        if look and isinstance(tcp, dpkt.tcp.TCP) and tcp.flags & 0x12 == 0x12 and ip.id == 0:
            real = dict(dpkt.tcp.parse_opts(tcp.opts))
            ip.ttl, tcp.win, layout = look
            tcp.opts = bytes.fromhex(
                layout.format(scale="0303" + real[3].hex(), timestamps="080a" + real[8].hex())
            )
            ip.id, ip.sum, tcp.sum = 4321, 0, 0
            out.sendto(bytes(ip), (socket.inet_ntoa(ip.dst), 0))


def become_nobody():
    """Keep only the right to read, in our children too: the interpreter may lie in root's home."""
    LIBC.prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0)
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    read = 1 << CAP_DAC_READ_SEARCH
    assert not LIBC.capset((ctypes.c_uint32 * 2)(CAPABILITY_V3, 0), (ctypes.c_uint32 * 6)(read, read, read))
    assert not LIBC.prctl(47, 2, CAP_DAC_READ_SEARCH, 0, 0)  # PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE


def survey(port):
    with tempfile.TemporaryDirectory() as folder:
        names = Path(folder, "names.txt")
        names.write_text("\n".join(site.name for site in SITES))
        options = {"resolver": [f"127.0.0.1:{port}"], "within": ["127.0.0.0/8"], "scheme": "http"}
        done = webcensus.run([names], Path(folder, "out"), per_ip_rate=50, workers=2, **options)
        hosts = {row["host"]: row for row in done.query("FROM hosts").to_pylist()}
        return {"uid": os.getuid(), "can_capture": can_capture(), "hosts": hosts}


def disguised():
    disguise()
    with nsd(SITES) as port, nginx(SITES, 80):
        return survey(port)


def unprivileged():
    with nsd(SITES) as port, nginx(SITES, 80):
        command = [sys.executable, "-m", __spec__.name, "as_nobody", str(port)]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=100).stdout)


async def burst():
    """A thousand connections in one turn of the loop, each beside one that is not watched."""
    handshakes, watched = Handshakes(every=True), []
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server((ip, 0), family=family, backlog=2000))
            for ip, family in (("127.0.0.1", socket.AF_INET), ("::1", socket.AF_INET6))
        ]
        for server in servers * 500:
            peer = server.getsockname()[:2]
            ours, other = (stack.enter_context(socket.socket(server.family)) for _ in range(2))
            handshakes.watch(ours, *peer)
            other.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 600)
            other.connect(peer)
            ours.connect(peer)
            watched.append((ours, peer[0]))
        return [handshakes.finish(ours, ip, fresh=True) for ours, ip in watched]


async def signatures(inspect):
    async with open_client(
        NetworkOptions(within=("127.0.0.0/8",), per_ip_rate=500), inspect=inspect
    ) as client:
        requester = Requester(client)
        return [(await requester.get(Request("http://linux.test/", "127.4.0.1"))).signature for _ in range(3)]


def connections():
    with nginx(SITES, 80):
        return {
            "burst": asyncio.run(burst()),
            "run": asyncio.run(signatures(False)),
            "inspect": asyncio.run(signatures(True)),
        }


if __name__ == "__main__":
    if sys.argv[1] == "as_nobody":
        become_nobody()
        result = survey(sys.argv[2])
    else:
        isolate()
        result = {"disguised": disguised, "unprivileged": unprivileged, "connections": connections}[
            sys.argv[1]
        ]()
    print(json.dumps(result))
