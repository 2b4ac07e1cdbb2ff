"""What decides which sites a deep-web survey crawls, and how far."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from webcensus.deepweb.estimate.sample import DEFAULT_BUDGET, Design
from webcensus.errors import InputError

DEFAULT_DEPTH, DEFAULT_PAGES = 3, 60


@dataclass(frozen=True, slots=True)
class DeepSettings:
    design: str = Design.FAMILIES
    budget: int = DEFAULT_BUDGET
    depth: int = DEFAULT_DEPTH
    pages: int = DEFAULT_PAGES
    sizes: bool = False
    suffix: str | None = None


def deep_settings(keywords: Mapping[str, Any]) -> DeepSettings:
    settings = DeepSettings(
        **{it.name: keywords[it.name] for it in fields(DeepSettings) if it.name in keywords}
    )
    if settings.design not in list(Design):
        raise InputError(f"--design takes {', '.join(Design)}, not {settings.design!r}")
    for flag, value, least in (
        ("budget", settings.budget, 1),
        ("depth", settings.depth, 0),
        ("pages", settings.pages, 1),
    ):
        if value < least:
            raise InputError(f"--{flag} must be {least} or more, not {value}")
    return settings
