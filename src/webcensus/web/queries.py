"""A request's parameters, read into a frozen dataclass whose annotations also describe them."""

import dataclasses
import ipaddress
from collections.abc import Callable, Mapping
from functools import cache
from http import HTTPStatus
from typing import Annotated, Any, NamedTuple, TypeVar, cast, get_type_hints

from webcensus.names.clean import clean_name, clean_suffix
from webcensus.web.refusal import Refusal

LONGEST = 2000

_Query = TypeVar("_Query")


class ValueKind(NamedTuple):
    """How a parameter's text is read, and how a refusal and the OpenAPI description say what it takes."""

    read: Callable[[str], object]
    """Raises ValueError."""
    wanted: str
    schema: Mapping[str, Any] = {"type": "string"}


def one_of(*choices: str) -> ValueKind:
    return ValueKind(
        lambda text: choices[choices.index(text)], " or ".join(choices), {"type": "string", "enum": choices}
    )


def number(least: int, most: int) -> ValueKind:
    allowed = range(least, most + 1)
    schema = {"type": "integer", "minimum": least, "maximum": most}
    return ValueKind(
        lambda text: allowed[allowed.index(int(text))], f"a number from {least} to {most:,}", schema
    )


TEXT = ValueKind(str, "text")
HOST = ValueKind(clean_name, "a host name such as example.org")
SUFFIX = ValueKind(clean_suffix, "a suffix such as gov.uk")
ADDRESS = ValueKind(lambda text: str(ipaddress.ip_address(text.strip())), "an IP address")

Survey = Annotated[str | None, TEXT, "The survey's `id`. Default: the latest."]
Domain = Annotated[str | None, SUFFIX, "Only this name and those under it."]


@dataclasses.dataclass(frozen=True, slots=True)
class Nothing:
    """The query of a view that takes no parameter."""


@dataclasses.dataclass(frozen=True, slots=True)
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
    known = {each.name: each for each in parameters(cast(type, query))}
    for name in given if strict else ():
        if name not in known:
            raise _bad(f"There is no parameter “{name[:80]}” here. It takes: {', '.join(known) or 'none'}.")
    for each in known.values():
        if each.required and not given.get(each.name):
            raise _bad(f"“{each.name}” is missing: give {each.kind.wanted}.")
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
