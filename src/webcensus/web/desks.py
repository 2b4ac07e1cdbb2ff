"""Who has which site of an audit before them, and which they have labelled. It lasts as long as the explorer."""

import threading
from collections import defaultdict
from collections.abc import Hashable, Sequence
from time import monotonic

HELD_FOR = 600.0  # seconds, after which a person is taken to have left


class Desks:
    """`audit` tells one from another. A program is no `auditor`, and holds no site."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: dict[Hashable, dict[str, tuple[str, float]]] = defaultdict(dict)
        self._done: dict[Hashable, dict[str, None]] = defaultdict(dict)

    def take(
        self, audit: Hashable, auditor: str | None, unlabelled: Sequence[str], chosen: str | None = None
    ) -> str | None:
        """The `chosen` site, or else the person's own, or the first that is nobody's.

        The very last are shared, since whoever holds one may have left.
        """
        with self._lock:
            now = monotonic()
            held = {who: hold for who, hold in self._held[audit].items() if now - hold[1] < HELD_FOR}
            taken = {host for host, _ in held.values()}
            own = [host for host in unlabelled if auditor in held and held[auditor][0] == host]
            free = [host for host in unlabelled if host not in taken]
            host = chosen or next(iter([*own, *free, *unlabelled]), None)
            if auditor and host and host in unlabelled:
                held[auditor] = host, now
            self._held[audit] = held
            return host

    def finish(self, audit: Hashable, auditor: str | None, host: str) -> None:
        with self._lock:
            self._done[audit, auditor][host] = None

    def done(self, audit: Hashable, auditor: str) -> list[str]:
        """In the order in which they first labelled them."""
        with self._lock:
            return list(self._done.get((audit, auditor), ()))
