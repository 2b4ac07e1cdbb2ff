"""What the explorer answers, as a page and as JSON: an endpoint, its parameters, its refusals and links to it."""

import inspect
import ipaddress
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cache, partial
from http import HTTPStatus
from typing import Annotated, Any, NamedTuple, Self, TypedDict
from urllib.parse import quote, urlencode

from webcensus.errors import WebcensusError
from webcensus.estimators.dimensions import UNKNOWN
from webcensus.names.clean import clean_name, clean_suffix
from webcensus.present.blocks import Cell, Counted
from webcensus.present.redaction import WITHHELD
from webcensus.web.settings import Settings


class Problem(TypedDict):
    status: int
    error: str


class Requirement(Enum):
    """What must be on. The value is what a visitor is told where it is not."""

    NOTHING = ""
    NAMES = "This explorer names no single site. Its operator can allow that with --list-sites."
    PRIVACY = "The audit is off on a public explorer."
    LOOKUPS = "Look-ups are off on this explorer."

    def is_met(self, settings: Settings) -> bool:
        met = {
            Requirement.NAMES: settings.names_sites,
            Requirement.PRIVACY: not settings.public,
            Requirement.LOOKUPS: settings.lookups,
        }
        return bool(met.get(self, True))


@dataclass(frozen=True, slots=True)
class Endpoint:
    method: str
    page: str
    view: Callable[..., Any]
    """Called with the `Context` and the request's parameters. Its signature and docstring describe it in the API."""
    template: str | Callable[[Any, str, Any], str] | None
    """Or what gives, from the context, page and record, the URL to which a form's sender goes. None for JSON alone."""
    need: Requirement = Requirement.NOTHING

    @property
    def api(self) -> str:
        return f"/api{self.page}"


class Refusal(WebcensusError):
    """The message names the cause and the mend, and is shown to the visitor."""

    def __init__(
        self,
        status: HTTPStatus,
        message: str,
        *,
        retry_after: int | None = None,
        explained_at: str | None = None,
    ) -> None:
        """A browser is sent to `explained_at`, a page that tells of it and lets its reader go on."""
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        self.explained_at = explained_at


# A request's parameters are those of its view, each `Annotated[its type, its ValueKind, its description]`.

LONGEST = 2000

Query = dict[str, Any]
"""The values of a request that differ from their defaults."""


class ValueKind(NamedTuple):
    """How a parameter's text is read, and how a refusal and the OpenAPI description say what it takes."""

    read: Callable[[str], object]
    """Raises ValueError."""
    wanted: str
    schema: Mapping[str, Any] = {"type": "string"}


def _among(allowed: Container[object], value: object) -> object:
    if value not in allowed:
        raise ValueError(value)
    return value


def one_of(*choices: str) -> ValueKind:
    return ValueKind(partial(_among, choices), " or ".join(choices), {"type": "string", "enum": choices})


def number(least: int, most: int) -> ValueKind:
    allowed = range(least, most + 1)
    schema = {"type": "integer", "minimum": least, "maximum": most}
    return ValueKind(lambda text: _among(allowed, int(text)), f"a number from {least} to {most:,}", schema)


TEXT = ValueKind(str, "text")
HOST = ValueKind(clean_name, "a host name such as example.org")
SUFFIX = ValueKind(clean_suffix, "a suffix such as gov.uk")
ADDRESS = ValueKind(lambda text: str(ipaddress.ip_address(text.strip())), "an IP address")

Survey = Annotated[str | None, TEXT, "The survey's `id`. Default: the latest."]
Domain = Annotated[str | None, SUFFIX, "Only this name and those under it."]
Only = Annotated[str | None, TEXT, "A filter: a column, `=`, and a `key` of its breakdown."]
Where = Annotated[str | None, TEXT, "A condition in SQL. A public explorer refuses it."]


class Parameter(NamedTuple):
    name: str
    default: object
    kind: ValueKind
    description: str

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty


@cache
def parameters(view: Callable[..., Any]) -> list[Parameter]:
    _context, *taken = inspect.signature(view).parameters.values()
    return [Parameter(field.name, field.default, *field.annotation.__metadata__) for field in taken]


def read_query(known: Sequence[Parameter], given: Mapping[str, str], *, strict: bool) -> Query:
    """An empty value, which is what a form sends, is none. Only `strict` refuses a name that it does not know."""
    names = [parameter.name for parameter in known]
    if strict and (unknown := [name for name in given if name not in names]):
        raise _bad(f"There is no parameter “{unknown[0][:80]}” here. It takes: {', '.join(names) or 'none'}.")
    query = {}
    for parameter in known:
        if text := given.get(parameter.name):
            if (value := _value(parameter, text)) != parameter.default:
                query[parameter.name] = value
        elif parameter.required:
            raise _bad(f"“{parameter.name}” is missing: give {parameter.kind.wanted}.")
    return query


def _value(parameter: Parameter, text: str) -> object:
    if len(text) > LONGEST:
        raise _bad(f"“{parameter.name}” takes at most {LONGEST:,} characters.")
    try:
        text.encode()  # JSON can spell half a character
        return parameter.kind.read(text)
    except ValueError:
        raise _bad(f"“{parameter.name}” takes {parameter.kind.wanted}, not “{text[:80]}”.") from None


def _bad(message: str) -> Refusal:
    return Refusal(HTTPStatus.BAD_REQUEST, message)


# The explorer's own URLs.

FILTERS = ("vendor", "os", "category", "network", "country")
_WITH_PAGES = ("vendor", "network")


@dataclass(frozen=True, slots=True)
class Links:
    """Links that stay in one survey, and under one suffix."""

    survey: str | None
    domain: str | None
    names_sites: bool
    counts: Mapping[str, str] = field(default_factory=dict)
    """For each column by whose values sites can be listed, what its table counts."""

    def to(self, path: str, /, **query: object) -> str:
        kept = {"survey": self.survey, "domain": self.domain} | query
        encoded = urlencode({name: value for name, value in kept.items() if value})
        return quote(path) + (f"?{encoded}" if encoded else "")

    def within(self, survey: str) -> Self:
        return replace(self, survey=survey)

    def key(self, column: str, key: str | None) -> str | None:
        """Where a value of a column of `hosts` leads, if anywhere."""
        if not key or WITHHELD in key:
            return None
        if key != UNKNOWN:
            if column == "suffix":
                return self.to("/report", domain=key)
            if column in _WITH_PAGES:
                return self.to(f"/{column}", key=key)
            if column in ("host", "ip") and self.names_sites:
                return self.to(f"/{'site' if column == 'host' else 'address'}/{key}")
        return self.seen(Counted(self.counts.get(column, "sites"), ((column, key),)))

    def seen(self, counted: Counted, **conditions: str | None) -> str | None:
        """The list of the names that were seen of a figure, which has one or two keys."""
        if not self.names_sites or any(
            WITHHELD in key or column not in self.counts for column, key in counted.keys
        ):
            return None
        query = {}
        for column, key in counted.keys:
            if column in (*FILTERS, "product", "ip"):
                query[column] = key
            elif "column" in query:
                query["then"] = f"{column}={key}"
            else:
                query |= {"column": column, "value": key}
        return self.to("/sites", **query, count=counted.measure, **conditions)

    def cell(self, cell: Cell) -> str | None:
        """A value that has a page of its own leads there. Any other, and a figure, lead to what was seen of it."""
        if cell.counted and (cell.column not in (*_WITH_PAGES, "ip") or cell.text == UNKNOWN):
            return self.seen(cell.counted)
        return self.key(cell.column, cell.text) if cell.column else None
