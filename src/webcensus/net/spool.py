"""Holds responses while they arrive. A thousand large bodies would fill the memory, so the excess goes to disk."""

import tempfile
from dataclasses import dataclass
from typing import IO

MAX_IN_MEMORY = 96 * 2**20  # of all that is arriving in one process


@dataclass(slots=True)
class Room:
    """The bytes of memory that a process's spools may still take."""

    left: int = MAX_IN_MEMORY


class Spool:
    """Takes bytes until it has more than `most`. `drain` makes it ready for the next response."""

    def __init__(self, most: int, room: Room) -> None:
        self._most, self._room = most, room
        self._held = bytearray()
        self._size = 0
        self._file: IO[bytes] | None = None
        self._fault: OSError | None = None

    def take(self, chunk: bytes) -> int | None:
        """Store a chunk. Returns 0 if no more is wanted, which makes libcurl end the transfer."""
        self._size += len(chunk)
        if self._file is None and len(chunk) <= self._room.left:
            self._room.left -= len(chunk)
            self._held += chunk
        else:
            try:
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                self._file.write(chunk)
            except OSError as error:
                self._fault = error
                return 0
        return 0 if self._size > self._most else None

    def drain(self) -> bytes:
        """What has come, up to `most` bytes. Raises OSError if the disk did not take it all."""
        held, file, fault = self._held, self._file, self._fault
        self._held, self._size, self._file, self._fault = bytearray(), 0, None, None
        self._room.left += len(held)
        if file:
            with file:
                file.seek(0)
                held += file.read(self._most)
        if fault:
            raise fault
        del held[self._most :]
        return bytes(held)
