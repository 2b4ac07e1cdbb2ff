"""The TCP signatures of the servers that we connect to, from their SYN-ACKs or else from TCP_INFO.

The SYN-ACKs are read from raw sockets. Nothing is sent from here.
"""

import asyncio
import contextlib
import ctypes
import socket
import struct
import sys
from pathlib import Path

from webcensus.net.addresses import pack
from webcensus.signature import Signature

WITHOUT_CAPTURE = (
    "operating systems come from TCP_INFO and banners alone, so more are unknown; with CAP_NET_RAW on Linux "
    "the servers' SYN-ACKs would tell Linux, Windows, the BSDs, Solaris and load balancers apart"
)

_SO_ATTACH_FILTER = 26
_BUFFER = 2**22  # the kernel grants what net.core.rmem_max allows
_HEADERS = 120  # the longest IPv4 header and the longest TCP header
_MOST_AT_ONCE = 4096  # so that a flood cannot hold the event loop

# Classic BPF: (operation, jump if true, jump if false, operand).
_X_IS_IPV4_HEADER_LENGTH = (0xB1, 0, 0, 0)
_X_IS_ZERO = (0x01, 0, 0, 0)  # a raw IPv6 socket's packets start at the TCP header
_PASS_SYN_ACK = (
    (0x50, 0, 0, 13),  # A = the byte at X + 13, TCP's flags
    (0x54, 0, 0, 0x17),  # A &= ACK | RST | SYN | FIN
    (0x15, 0, 1, 0x12),  # unless A == ACK | SYN, skip one
    (0x06, 0, 0, _HEADERS),  # pass this many bytes
    (0x06, 0, 0, 0),  # drop
)

_TRIES = 2  # TCP_INFO is read twice for an address, since a TLS connection hides the first window
_SWITCHES = {"S": "tcp_sack", "T": "tcp_timestamps", "W": "tcp_window_scaling"}

# Linux's struct tcp_info.
_INFO_START = struct.Struct("5xBB9xI")  # options, the two window scales, snd_mss
_INFO_WINDOW = struct.Struct("228xI")  # snd_wnd, since Linux 5.4
_HAS_TIMESTAMPS, _HAS_SACK, _HAS_SCALE = 1, 2, 4
_TIMESTAMPS_SIZE = 12


def can_capture() -> bool:
    """Whether this process may read SYN-ACKs. Where it may not, tell the user WITHOUT_CAPTURE once."""
    listener = _listen(socket.AF_INET)
    if listener is not None:
        listener.close()
    return listener is not None


def _listen(family: socket.AddressFamily) -> socket.socket | None:
    """Open a raw IP socket, if allowed. Unlike a packet socket, it sees only what the firewall lets through."""
    if sys.platform != "linux":
        return None
    start = _X_IS_IPV4_HEADER_LENGTH if family == socket.AF_INET else _X_IS_ZERO
    steps = [struct.pack("HBBI", *step) for step in (start, *_PASS_SYN_ACK)]
    code = ctypes.create_string_buffer(b"".join(steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    with contextlib.suppress(OSError), contextlib.ExitStack() as unless_ready:
        listener = unless_ready.enter_context(socket.socket(family, socket.SOCK_RAW, socket.IPPROTO_TCP))
        listener.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER)
        if family == socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVHOPLIMIT, 1)
        listener.setblocking(False)
        unless_ready.pop_all()
        return listener
    return None


class Handshakes:
    """Watches an address's connections until its signature is known, or all of them with `every`.

    The SYN-ACKs of other sockets, such as other processes', are read and dropped.
    """

    def __init__(self, *, every: bool) -> None:
        self._every = every
        self._offered = _offered()
        self._tries: dict[str, int] = {}
        self._loop = asyncio.get_running_loop()
        self._listeners = {
            family: listener for family in (socket.AF_INET, socket.AF_INET6) if (listener := _listen(family))
        }
        # The key is the server's address and port, since our port is not chosen until libcurl connects.
        self._expected: dict[bytes, dict[socket.socket, Signature | None]] = {}
        self._peers: dict[socket.socket, bytes] = {}
        for family, listener in self._listeners.items():
            self._loop.add_reader(listener.fileno(), self._drain, family)

    def watch(self, ours: socket.socket, ip: str, port: int) -> bool:
        """Call it before `ours` connects. If it says yes, call `finish` or `release` before `ours` is closed."""
        wanted = self._every or self._tries.get(ip, 0) < _TRIES
        if wanted and ours.family in self._listeners:
            # A burst of connections in one turn of the loop must not overflow the buffer.
            self._drain(ours.family)
            peer = self._peers[ours] = pack(ip) + port.to_bytes(2)
            self._expected.setdefault(peer, {})[ours] = None
        return wanted

    def finish(self, ours: socket.socket, ip: str, *, fresh: bool) -> str | None:
        """The signature of a connected socket. `fresh` says that no data has passed yet."""
        signature = self.release(ours) or _from_tcp_info(ours, self._offered, fresh)
        if signature is None:
            return None
        self._tries[ip] = self._tries.get(ip, 0) + (_TRIES if signature.captured else 1)
        return str(signature)

    def release(self, ours: socket.socket) -> Signature | None:
        """Stop watching a socket, and give the signature of its SYN-ACK if that was seen."""
        peer = self._peers.pop(ours, None)
        if peer is None:
            return None
        waiting = self._expected[peer]
        if waiting[ours] is None:
            self._drain(ours.family)
        signature = waiting.pop(ours)
        if not waiting:
            del self._expected[peer]
        return signature

    def close(self) -> None:
        while self._listeners:
            _, listener = self._listeners.popitem()
            self._loop.remove_reader(listener.fileno())
            listener.close()
        self._peers.clear()

    def _drain(self, family: socket.AddressFamily) -> None:
        listener = self._listeners[family]
        read = self._read_ipv4 if family == socket.AF_INET else self._read_ipv6
        try:
            for _ in range(_MOST_AT_ONCE):
                read(listener)
        except OSError:
            return  # nothing is left

    def _read_ipv4(self, listener: socket.socket) -> None:
        packet = listener.recv(_HEADERS)
        segment = packet[(packet[0] & 0x0F) * 4 :]
        if found := self._addressee(packet[12:16], segment):
            waiting, ours = found
            waiting[ours] = Signature.of_ipv4(packet, segment, self._offered)

    def _read_ipv6(self, listener: socket.socket) -> None:
        segment, notes, _, (source, *_) = listener.recvmsg(_HEADERS, socket.CMSG_SPACE(4))
        if notes and (found := self._addressee(pack(source.partition("%")[0]), segment)):
            waiting, ours = found
            waiting[ours] = Signature.of_ipv6(struct.unpack("i", notes[0][2])[0], segment, self._offered)

    def _addressee(
        self, source: bytes, segment: bytes
    ) -> tuple[dict[socket.socket, Signature | None], socket.socket] | None:
        waiting = self._expected.get(source + segment[:2])
        # The flags are checked again for the packets that were queued before the filter was attached.
        if waiting is None or len(segment) < 20 or segment[13] & 0x17 != 0x12:
            return None
        port = int.from_bytes(segment[2:4])
        for ours, signature in waiting.items():
            if signature is None and ours.getsockname()[1] == port:
                return waiting, ours
        return None


def _offered() -> str | None:
    """The options in this machine's SYNs. The IPv4 switches hold for IPv6 too."""
    folder = Path("/proc/sys/net/ipv4")
    try:
        return "".join(letter for letter, name in _SWITCHES.items() if int((folder / name).read_text()))
    except (OSError, ValueError):
        return None


def _from_tcp_info(ours: socket.socket, offered: str | None, fresh: bool) -> Signature | None:
    if sys.platform != "linux":
        return None
    try:
        info = ours.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _INFO_WINDOW.size)
    except OSError:
        return None
    has, scales, payload = _INFO_START.unpack_from(info)
    scale = scales & 0x0F if sys.byteorder == "little" else scales >> 4
    mss = payload + (_TIMESTAMPS_SIZE if has & _HAS_TIMESTAMPS else 0)
    agreed = {"S": _HAS_SACK, "T": _HAS_TIMESTAMPS, f"W{scale}": _HAS_SCALE}
    # Each later packet from the server replaces the window that its SYN-ACK announced.
    window = _INFO_WINDOW.unpack(info)[0] if fresh and len(info) == _INFO_WINDOW.size else None
    options = (f"M{mss}", *(option for option, bit in agreed.items() if has & bit))
    return Signature(window=window, options=options, offered=offered)
