"""An open web survey engine. What is exported here is the public API; the modules below it are not."""

import importlib
from typing import TYPE_CHECKING, Any

from webcensus.errors import HeldBackError, InputError, RunError, WebcensusError
from webcensus.version import __version__

if TYPE_CHECKING:
    from webcensus.api import (
        Survey,
        analyse,
        audit,
        compare,
        deep,
        estimate,
        export,
        forget,
        import_archives,
        look_up_site,
        open_survey,
        overlap,
        prune,
        render,
        rsip,
        run,
        write_report,
    )
    from webcensus.facts.category.read import Page, read_page
    from webcensus.facts.core.fact import fact
    from webcensus.facts.core.observation import Observation
    from webcensus.facts.software.read import Software, read_server
    from webcensus.months import monthly
    from webcensus.page.forms.form import Form
    from webcensus.survey.site import SiteFacts

__all__ = [
    "Form",
    "HeldBackError",
    "InputError",
    "Observation",
    "Page",
    "RunError",
    "SiteFacts",
    "Software",
    "Survey",
    "WebcensusError",
    "__version__",
    "analyse",
    "audit",
    "compare",
    "deep",
    "estimate",
    "export",
    "fact",
    "forget",
    "import_archives",
    "look_up_site",
    "monthly",
    "open_survey",
    "overlap",
    "prune",
    "read_page",
    "read_server",
    "render",
    "rsip",
    "run",
    "write_report",
]

_HOMES = {
    "monthly": "months",
    "SiteFacts": "survey.site",
    "fact": "facts.core.fact",
    "Observation": "facts.core.observation",
    "Form": "page.forms.form",
    "Page": "facts.category.read",
    "read_page": "facts.category.read",
    "Software": "facts.software.read",
    "read_server": "facts.software.read",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that workers and `--help` do not load what they do not need."""
    if name not in __all__:
        raise AttributeError(f"module 'webcensus' has no attribute {name!r}")
    return getattr(importlib.import_module(f"webcensus.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
