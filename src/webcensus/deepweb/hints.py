"""The first phase of the deep web's sample: what the run's front pages say of a database behind them."""

from collections.abc import Iterator, Mapping
from functools import partial

from webcensus.deepweb.crawl import promises_search
from webcensus.errors import InputError
from webcensus.estimators.deep.sample import FirstPhase, Hint
from webcensus.facts.category.categories import Category
from webcensus.net.messages import Purpose
from webcensus.observe.archives.stored import stored_pages
from webcensus.observe.visit.journal import RecordedVisit
from webcensus.page.forms.form import FormKind
from webcensus.page.outline import Outline, read_outline
from webcensus.progress import Progress, log
from webcensus.store.folder import Folder
from webcensus.store.hosts import column_of
from webcensus.store.manifest import Stage
from webcensus.store.stages import label


def first_phase(folder: Folder, progress: Progress) -> FirstPhase:
    facts = folder.hosts().facts
    shop, shell = column_of(facts, "technologies", 2), column_of(facts, "template", 1)
    of_name = f"""
        CASE WHEN could_not_tell OR NOT visited THEN {Hint.UNKNOWN:d}
             WHEN category IS DISTINCT FROM '{Category.CONTENT}' THEN {Hint.NO_CONTENT:d}
             WHEN {shop or "NULL"} NOTNULL THEN {Hint.DATABASE:d}
             WHEN {shell or "false"} THEN {Hint.LEAD:d} ELSE {Hint.CONTENT:d} END
    """
    return FirstPhase(of_name, partial(_read_pages, folder, progress))


def hint_of(outline: Outline, url: str) -> Hint:
    """Nearly half of all sites have a promising link, so it says much less than a form."""
    if any(form.kind == FormKind.DATABASE for form in outline.forms):
        return Hint.DATABASE
    return Hint.LEAD if promises_search(outline, url) else Hint.CONTENT


def _read_pages(folder: Folder, progress: Progress, urls: Mapping[str, str]) -> Iterator[tuple[str, Hint]]:
    """Each page of a visit gives a hint, and so do its frames."""
    try:
        for done, (host, visit) in enumerate(stored_pages(folder).fronts(urls)):
            progress(label(Stage.DEEP_SAMPLE), done, len(urls))
            if isinstance(visit, RecordedVisit):
                for request, reply in visit.journal.replies.items():
                    if reply.status == 200 and request.purpose is not Purpose.ROBOTS:
                        outline = read_outline(reply.body, request.url, headers=reply.headers)
                        yield host, hint_of(outline, request.url)
    except InputError as damage:  # the sample is as fair without them
        log.warning(f"the sample is drawn without some of the stored pages: {damage}")
