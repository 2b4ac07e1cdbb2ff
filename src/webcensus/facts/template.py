"""Which page a site shows once its own name is left out, and whether that page is only a shell for scripts."""

import re
from typing import NamedTuple

from webcensus.facts.category.categories import Category
from webcensus.facts.category.read import Page
from webcensus.facts.category.rulebook import template_of
from webcensus.facts.core.fact import fact, titled
from webcensus.facts.core.observation import Observation

SHELL_HEADING = "Script shell"
_CAPTION, _NOTICE = 40, 200  # characters
_WAITING = re.compile(
    r"javascript|loading|browser|please wait|charge?ment|cargando|laden|adowanie|загрузка", re.I
)
_SCRIPT = re.compile(rb"(?i)<script|onload")
_COUNTERS = re.compile(r"analytics|googletagmanager|/gtag/|matomo|piwik|metrika|statcounter|/cdn-cgi/")


class Template(NamedTuple):
    template: str
    shell: bool
    shows_own_name: bool


@titled(template="Template")
@fact(needs="page", label={"shell": SHELL_HEADING}, version="2")
def template(site: Observation) -> Template | None:
    """A page that came with an error's status has none."""
    if not 200 <= (site.status or 200) < 300:
        return None
    shown = [page for page in site.pages if not page.frames] or site.pages
    return Template(
        template_of(site.pages),
        all(map(is_shell, shown)),
        any(page.wording.shows_name() for page in site.pages),
    )


def may_run_scripts(body: bytes) -> bool:
    """Whether a page is worth a browser. It needs no parse, and errs towards yes."""
    return bool(_SCRIPT.search(body))


def is_shell(page: Page) -> bool:
    """Whether all that a visitor would read is drawn by scripts, which a visit does not run."""
    visible = page.visible
    if page.category is not Category.CONTENT or not visible.scripts:
        return False
    text = " ".join(visible.text.split())
    if not text:
        return True
    if len(text) <= _NOTICE and _WAITING.search(text):
        return True
    return len(text) <= _CAPTION and any(
        script and not _COUNTERS.search(script) for script in visible.scripts
    )
