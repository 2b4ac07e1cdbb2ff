"""Which connections are watched for their server's TCP signature, and what TCP_INFO shows without a capture."""

import socket
import struct
import sys
from pathlib import Path

from webcensus.net.synacks import SynAcks
from webcensus.signature import Signature

_TRIES = 2  # TCP_INFO is read twice for an address, since a TLS connection hides the first window
_SWITCHES = {"S": "tcp_sack", "T": "tcp_timestamps", "W": "tcp_window_scaling"}

# Linux's struct tcp_info.
_INFO_START = struct.Struct("5xBB9xI")  # options, the two window scales, snd_mss
_INFO_WINDOW = struct.Struct("228xI")  # snd_wnd, since Linux 5.4
_HAS_TIMESTAMPS, _HAS_SACK, _HAS_SCALE = 1, 2, 4
_TIMESTAMPS_SIZE = 12


class Handshakes:
    """Watches an address's connections until its signature is known, or all of them with `every`."""

    def __init__(self, *, every: bool) -> None:
        self._every = every
        self._offered = _offered()
        self._syn_acks = SynAcks(self._offered)
        self._tries: dict[str, int] = {}

    def watch(self, ours: socket.socket, ip: str, port: int) -> bool:
        """Call it before `ours` connects. If it says yes, call `finish` or `abandon` before `ours` is closed."""
        wanted = self._every or self._tries.get(ip, 0) < _TRIES
        if wanted:
            self._syn_acks.expect(ours, ip, port)
        return wanted

    def finish(self, ours: socket.socket, ip: str, *, fresh: bool) -> str | None:
        """The signature of a connected socket. `fresh` says that no data has passed yet."""
        signature = self._syn_acks.take(ours) or _from_tcp_info(ours, self._offered, fresh)
        if signature is None:
            return None
        self._tries[ip] = self._tries.get(ip, 0) + (_TRIES if signature.captured else 1)
        return str(signature)

    def abandon(self, ours: socket.socket) -> None:
        self._syn_acks.take(ours)

    def close(self) -> None:
        self._syn_acks.close()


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
