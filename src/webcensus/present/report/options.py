"""What a publisher chooses about a report."""

import base64
from dataclasses import dataclass
from pathlib import Path

from webcensus.errors import InputError
from webcensus.options.commands import SECTIONS, SMALLEST_GROUP, StyleKeywords

MAX_LOGO = 2**20
_IMAGES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


@dataclass(frozen=True, slots=True)
class ReportOptions:
    title: str | None = None
    publisher: str | None = None
    logo: str | None = None
    """A data: URL."""
    sections: tuple[str, ...] = SECTIONS
    smallest_group: int = SMALLEST_GROUP


USUAL = ReportOptions()


def report_options(given: StyleKeywords, base: ReportOptions = USUAL) -> ReportOptions:
    """`base` with the given options laid over it."""
    logo = given.get("logo")
    return ReportOptions(
        given.get("title") or base.title,
        given.get("publisher") or base.publisher,
        _embedded(Path(logo)) if logo else base.logo,
        tuple(given.get("sections") or base.sections),
        given.get("smallest_group", base.smallest_group),
    )


def _embedded(path: Path) -> str:
    """As an image, an SVG runs no script and loads nothing."""
    try:
        with path.open("rb") as file:
            image = file.read(MAX_LOGO + 1)
    except OSError as error:
        raise InputError(f"--logo {path}: {error.strerror}") from None
    kind = next((kind for magic, kind in _IMAGES.items() if image.startswith(magic)), None)
    if kind is None and b"<svg" in image[:4096]:
        kind = "svg+xml"
    if not kind or len(image) > MAX_LOGO:
        raise InputError(f"--logo {path}: give a PNG, JPEG, GIF, WebP or SVG file of at most 1 MiB")
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
