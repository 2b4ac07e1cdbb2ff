"""What a publisher chooses about a report. The command line imports this, so it loads no database."""

import base64
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from webcensus.errors import InputError
from webcensus.options.commands import SECTIONS, SMALLEST_GROUP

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


def report_options(
    title: str | None,
    publisher: str | None,
    logo: str | os.PathLike[str] | None,
    sections: str | Sequence[str] | None,
    smallest_group: int,
) -> ReportOptions:
    """One text may name several sections, with commas between them."""
    texts = [sections] if isinstance(sections, str) else sections or ()
    wanted = tuple(filter(None, (word.strip().lower() for text in texts for word in text.split(","))))
    if unknown := [it for it in wanted if it not in SECTIONS]:
        raise InputError(f"--sections takes {', '.join(SECTIONS)}, not {unknown[0]!r}")
    if smallest_group < 1:
        raise InputError(f"--smallest-group must be 1 or more, not {smallest_group}")
    return ReportOptions(
        title, publisher, _embedded(Path(logo)) if logo else None, wanted or SECTIONS, smallest_group
    )


def _embedded(path: Path) -> str:
    """As an image, an SVG runs no script and loads nothing."""
    try:
        with path.open("rb") as file:
            image = file.read(MAX_LOGO + 1)
    except OSError as error:
        raise InputError(f"--logo {path}: {error.strerror}") from None
    kind = next(
        (it for magic, it in _IMAGES.items() if image.startswith(magic)),
        b"<svg" in image[:4096] and "svg+xml",
    )
    if not kind or len(image) > MAX_LOGO:
        raise InputError(f"--logo {path}: give a PNG, JPEG, GIF, WebP or SVG file of at most 1 MiB")
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
