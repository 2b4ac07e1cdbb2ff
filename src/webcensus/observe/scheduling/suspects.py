"""Which name's page a worker is reading, kept where the parent can see it if the parser takes the worker down."""

import mmap

SIZE = 256
_note: mmap.mmap | None = None


def keep_note_in(descriptor: int) -> None:
    global _note
    _note = mmap.mmap(descriptor, SIZE)


def note(host: str) -> None:
    if _note is not None:
        _note[:] = host.encode()[:SIZE].ljust(SIZE)
