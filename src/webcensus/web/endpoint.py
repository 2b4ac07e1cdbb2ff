"""One thing that the explorer answers, both as a page and as JSON."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypedDict, get_type_hints

from webcensus.web.settings import Settings


class Problem(TypedDict):
    status: int
    error: str


class Need(Enum):
    """What must be on. The value is what a visitor is told where it is not."""

    NOTHING = ""
    NAMES = "This explorer names no single site. Its operator can allow that with --list-sites."
    PRIVACY = "The audit is off on a public explorer."
    LOOKUPS = "Look-ups are off on this explorer."

    def is_met(self, settings: Settings) -> bool:
        met = {
            Need.NAMES: settings.names_sites,
            Need.PRIVACY: not settings.public,
            Need.LOOKUPS: settings.lookups,
        }
        return bool(met.get(self, True))


@dataclass(frozen=True, slots=True)
class Endpoint:
    method: str
    page: str
    view: Callable[..., Any]
    """Called with the `Context` and a `query`. Its docstring describes it in the API."""
    template: str | Callable[[Any], str] | None
    """Or what gives, from the record, the URL to which a form's sender goes next. None for JSON alone."""
    need: Need = Need.NOTHING

    @property
    def api(self) -> str:
        return f"/api{self.page}"

    @property
    def query(self) -> Any:
        return get_type_hints(self.view)["query"]

    @property
    def record(self) -> Any:
        return get_type_hints(self.view)["return"]
