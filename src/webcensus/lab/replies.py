"""What a lab server can be asked, and the ways in which it can answer."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Protocol, TypeAlias

Headers: TypeAlias = Sequence[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class Request:
    """One HTTP request as the server saw it. `time` is `time.monotonic()` at its arrival."""

    time: float
    address: str
    scheme: str
    host: str
    method: str
    path: str
    headers: Headers
    connection: int
    sni: str | None

    def header(self, name: str) -> str | None:
        return next((value for key, value in self.headers if key.lower() == name.lower()), None)


@dataclass(frozen=True, slots=True)
class Response:
    """A well-formed reply. Server, Content-Type and Content-Length are added unless given."""

    status: int = 200
    body: bytes | str = b""
    headers: Headers = ()


@dataclass(frozen=True, slots=True)
class Raw:
    """Bytes sent exactly as they are, after which the connection is closed: if `abrupt`, with no close_notify."""

    data: bytes
    abrupt: bool = False


_BLOCKS = ("section", "article", "aside", "div")


def block_tags(structure: int) -> list[str]:
    """Give one block element for each base-4 digit of `structure`, so that no two structures share an element sequence.

    They are elements that an HTML parser never closes, moves or adds by itself.
    """
    return [_BLOCKS[structure >> shift & 3] for shift in range(0, max(structure.bit_length(), 1), 2)]


@dataclass(frozen=True, slots=True)
class Page:
    """A 200 page, written when asked for. Its elements depend on `structure` alone, its words on `text`."""

    structure: int = 0
    text: str = "Welcome"

    def __post_init__(self) -> None:
        if self.structure < 0:
            raise ValueError(f"a page's structure is 0 or more, not {self.structure}")

    def html(self) -> str:
        text = escape(self.text)
        blocks = "".join(
            f"<{tag}><p>{text}: who we are, what we do and where to find us.</p></{tag}>"
            for tag in block_tags(self.structure)
        )
        return (
            f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>{text}</title></head>'
            f"<body><h1>{text}</h1><main>{blocks}</main><footer>{text}</footer></body></html>"
        )


class Wire(Protocol):
    """A handler's end of the connection. Over HTTPS the bytes are encrypted on the way."""

    async def send(self, data: bytes) -> None:
        """Write, and wait while the client is not reading."""

    def reset(self) -> None:
        """End the connection with a TCP RST."""


# A handler returns the route to answer with, or None to close the connection. It is cancelled when the
# client goes away.
Handler: TypeAlias = Callable[[Request, Wire], Awaitable["Route | None"]]
Route: TypeAlias = Response | Page | Raw | Handler


def redirect(location: str, status: int = 301) -> Response:
    return Response(status, headers=(("Location", location),))


def frameset(*sources: str) -> Response:
    frames = "".join(f'<frame src="{escape(source)}">' for source in sources)
    return Response(body=f"<html><head><title>Frames</title></head><frameset>{frames}</frameset></html>")


def iframe(source: str) -> Response:
    """A page that is nothing but an iframe."""
    frame = f'<iframe src="{escape(source)}" width="100%" height="100%"></iframe>'
    return Response(body=f"<!doctype html><html><head><title>Frame</title></head><body>{frame}</body></html>")
