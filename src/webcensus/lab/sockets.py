"""Binding a world's sockets, on loopback only."""

import errno
import resource
import socket
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from webcensus.errors import InputError, RunError
from webcensus.lab.world import Port

LOCALHOST = "127.0.0.1"
_SPARE_DESCRIPTORS = 512
_ROOM_FOR_CONNECTIONS = 8192
_UDP_BUFFER = 4 * 1024 * 1024


@dataclass(frozen=True)
class Listeners:
    port: int
    by_address: dict[str, socket.socket]


def allow_descriptors(addresses: int) -> None:
    """Raise the soft limit to hold two ports on each address, and the connections to them."""
    needed = 2 * addresses + _SPARE_DESCRIPTORS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < needed:
        raise RunError(
            f"the lab needs {needed} open files for its {addresses} addresses and may have {hard}: "
            "raise the hard limit (ulimit -Hn) or use fewer names"
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, needed + _ROOM_FOR_CONNECTIONS)), hard))


def bind_web(states: Mapping[str, Port], port: int, stack: ExitStack) -> Listeners:
    """One port, the same on every address. With port 0 the system picks it."""
    # Holding the port on 127.0.0.1, in use there or not, keeps the system from giving it to another lab.
    claim = _bind(LOCALHOST, port, socket.SOCK_STREAM, stack)
    port = claim.getsockname()[1]
    listening = {}
    for address, state in states.items():
        if state is Port.CLOSED:
            continue
        listener = claim if address == LOCALHOST else _bind(address, port, socket.SOCK_STREAM, stack)
        if state is Port.OPEN:
            # At once, so that a second bind to this port fails here and not later in the event loop.
            listener.listen()
            listening[address] = listener
        else:
            # A backlog of 0 holds one connection. With that one never accepted, Linux drops further SYNs.
            listener.listen(0)
            stack.enter_context(socket.create_connection((address, port)))
    return Listeners(port, listening)


def bind_dns(port: int, stack: ExitStack) -> tuple[socket.socket, socket.socket]:
    """A UDP and a TCP socket on one port of 127.0.0.1."""
    attempts_left = 1 if port else 20
    while True:
        tcp = _bind(LOCALHOST, port, socket.SOCK_STREAM, stack)
        try:
            udp = _bind(LOCALHOST, tcp.getsockname()[1], socket.SOCK_DGRAM, stack)
        except RunError:
            # The system's pick is free for TCP, but any UDP client may be using the same number.
            attempts_left -= 1
            if not attempts_left:
                raise
        else:
            # A burst of queries that overflowed the buffer would be packet loss that nobody asked for.
            udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _UDP_BUFFER)
            return udp, tcp


def _bind(address: str, port: int, kind: socket.SocketKind, stack: ExitStack) -> socket.socket:
    sock = stack.enter_context(socket.socket(socket.AF_INET, kind))
    if port and kind is socket.SOCK_STREAM:
        # Connections of an earlier lab on this port may still be in TIME_WAIT.
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        sock.bind((address, port))
    except OverflowError as error:
        raise InputError(f"{port} is not a port: give one from 1024 to 65535") from error
    except OSError as error:
        if error.errno == errno.EADDRNOTAVAIL:
            raise RunError(
                f"the lab needs all of 127.0.0.0/8 on loopback, and this system has no {address}: "
                "run it on Linux, for instance in a container"
            ) from error
        raise RunError(
            f"the lab cannot listen on {address}:{port} ({error.strerror}): give it another port"
        ) from error
    return sock
