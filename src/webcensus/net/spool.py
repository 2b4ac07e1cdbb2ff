"""A response while it arrives. A thousand bodies at their cap would fill the memory, so large ones wait on disk."""

import contextlib
import tempfile
from typing import IO

MAX_IN_MEMORY = 96 * 2**20  # of all that is arriving in one process, in equal shares for its connections


class Spool:
    """Takes bytes until it has more than `most`. `drain` makes it ready for the next response."""

    def __init__(self, most: int, connections: int) -> None:
        self._most, self._share = most, MAX_IN_MEMORY // connections
        self._held = bytearray()
        self._size = 0
        self._file: IO[bytes] | None = None
        self._fault: OSError | None = None

    def take(self, chunk: bytes) -> int | None:
        """0 where no more is wanted, which makes libcurl end the transfer."""
        self._size += len(chunk)
        if self._size <= self._share:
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
        with file or contextlib.nullcontext():
            if fault:
                raise fault
            if file:
                file.seek(0)
                held += file.read(self._most)
        del held[self._most :]
        return bytes(held)
