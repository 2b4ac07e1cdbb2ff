"""What the explorer answers, as a page and as JSON: an endpoint, its parameters, its refusals and links to it."""

import dataclasses
import ipaddress
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache, partial
from http import HTTPStatus
from typing import Annotated, Any, NamedTuple, Self, TypedDict, TypeVar, cast, get_type_hints
from urllib.parse import quote, urlencode

from webcensus.errors import WebcensusError
from webcensus.estimate.dimensions import UNKNOWN
from webcensus.names.clean import clean_name, clean_suffix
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
    """Called with the `Context` and a `query`. Its docstring describes it in the API."""
    template: str | Callable[[Any], str] | None
    """Or what gives, from the record, the URL to which a form's sender goes next. None for JSON alone."""
    need: Requirement = Requirement.NOTHING

    @property
    def api(self) -> str:
        return f"/api{self.page}"

    @property
    def query(self) -> Any:
        return get_type_hints(self.view)["query"]

    @property
    def record(self) -> Any:
        return get_type_hints(self.view)["return"]


class Refusal(WebcensusError):
    """The message names the cause and the mend, and is shown to the visitor."""

    def __init__(
        self,
        status: HTTPStatus,
        message: str,
        *,
        retry_after: int | None = None,
        link: tuple[str, str] | None = None,
    ) -> None:
        """`link` is the URL and the text of the page to go to next."""
        super().__init__(message)
        self.status, self.retry_after, self.link = status, retry_after, link


# A request's parameters, read into a frozen dataclass whose annotations also describe them.

LONGEST = 2000

_Query = TypeVar("_Query")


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


@dataclass(frozen=True, slots=True)
class Nothing:
    """The query of a view that takes no parameter."""


@dataclass(frozen=True, slots=True)
class Scoped:
    survey: Survey = None
    domain: Domain = None


class Parameter(NamedTuple):
    name: str
    required: bool
    kind: ValueKind
    description: str


@cache
def parameters(query: type) -> list[Parameter]:
    """Each field is `Annotated[its type, its ValueKind, its description]`."""
    hints = get_type_hints(query, include_extras=True)
    return [
        Parameter(field.name, field.default is dataclasses.MISSING, *hints[field.name].__metadata__)
        for field in dataclasses.fields(query)
    ]


def read_query(query: type[_Query], given: Mapping[str, str], *, strict: bool) -> _Query:
    """An empty value, which is what a form sends, is none. Only `strict` refuses a name that it does not know."""
    known = {parameter.name: parameter for parameter in parameters(cast(type, query))}
    for name in given if strict else ():
        if name not in known:
            raise _bad(f"There is no parameter “{name[:80]}” here. It takes: {', '.join(known) or 'none'}.")
    for parameter in known.values():
        if parameter.required and not given.get(parameter.name):
            raise _bad(f"“{parameter.name}” is missing: give {parameter.kind.wanted}.")
    return query(
        **{name: _value(known[name], text) for name, text in given.items() if text and name in known}
    )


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


@dataclass(frozen=True, slots=True)
class Links:
    """Links that stay in one survey, and under one suffix."""

    survey: str | None
    domain: str | None
    names_sites: bool

    def to(self, path: str, /, **query: object) -> str:
        kept = {"survey": self.survey, "domain": self.domain} | query
        encoded = urlencode({name: value for name, value in kept.items() if value})
        return quote(path) + (f"?{encoded}" if encoded else "")

    def within(self, survey: str) -> Self:
        return replace(self, survey=survey)

    def key(self, column: str, key: str | None) -> str | None:
        """Where a value of a column of `hosts` leads, if anywhere."""
        if not key or key == UNKNOWN or WITHHELD in key:
            return None
        if column == "suffix":
            return self.to("/report", domain=key)
        if column in ("vendor", "network"):
            return self.to(f"/{column}", key=key)
        if not self.names_sites:
            return None
        if column in ("host", "ip"):
            return self.to(f"/{'site' if column == 'host' else 'address'}/{key}")
        if column in FILTERS:
            return self.to("/sites", **{column: key})
        return self.to("/sites", column=column, value=key)
