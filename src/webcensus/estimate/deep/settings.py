"""What decides which sites a deep-web survey crawls, and how far."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from webcensus.errors import InputError
from webcensus.estimate.deep.sample import DEFAULT_LABELS
from webcensus.options.commands import DEFAULT_BUDGET, DEFAULT_SEED, Design

DEFAULT_DEPTH, DEFAULT_PAGES = 3, 60


@dataclass(frozen=True, slots=True, kw_only=True)
class DeepSettings:
    seed: str = DEFAULT_SEED
    design: str = Design.FAMILIES
    budget: int = DEFAULT_BUDGET
    depth: int = DEFAULT_DEPTH
    pages: int = DEFAULT_PAGES
    sizes: bool = False
    suffix: str | None = None
    audit_labels: int = DEFAULT_LABELS
    audit_places: Mapping[str, float] | None = None  # of forgotten units, in the audit's order


def deep_settings(keywords: Mapping[str, Any]) -> DeepSettings:
    """Read the settings from a caller's keywords, or from `Manifest.deep`. Other keys are passed over."""
    names = keywords.keys() & {field.name for field in fields(DeepSettings)}
    settings = DeepSettings(**{name: keywords[name] for name in names})
    if settings.design not in list(Design):
        raise InputError(f"--design takes {', '.join(Design)}, not {settings.design!r}")
    for flag, least in {"budget": 1, "depth": 0, "pages": 1}.items():
        if (value := getattr(settings, flag)) < least:
            raise InputError(f"--{flag} must be {least} or more, not {value}")
    return settings
