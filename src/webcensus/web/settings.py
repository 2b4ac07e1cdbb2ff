"""What `serve` was told."""

from dataclasses import dataclass
from pathlib import Path

from webcensus.net.options import NetworkOptions
from webcensus.store.memory import DEFAULT_BUDGET

ADDED = "added.txt"
DEFAULT_LOOKUPS = 10


@dataclass(frozen=True, slots=True)
class Settings:
    root: Path
    added: Path
    """The host list that takes the names which visitors add."""
    network: NetworkOptions
    ip_db: tuple[str, ...] = ()
    public: bool = False
    list_sites: bool = False
    allow_host: tuple[str, ...] = ()
    lookups: int = DEFAULT_LOOKUPS
    """A minute, for one visitor. 0 turns look-ups off."""
    memory: int = DEFAULT_BUDGET

    @property
    def names_sites(self) -> bool:
        return self.list_sites or not self.public
