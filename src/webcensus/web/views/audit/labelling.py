"""What the audits share: a place in the order of their pages, and storing a label that nobody else has changed."""

import contextlib
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from typing import Annotated

from webcensus.present.report.publish import mark_stale
from webcensus.web.catalogue import Month
from webcensus.web.endpoint import HOST, TEXT, Links, Refusal
from webcensus.web.explorer import Context

NO_LABEL = "none"

Name = Annotated[str, HOST, "A site of the audit."]
ShownName = Annotated[str | None, HOST, "A site of the audit. Default: the first without a label."]
Was = Annotated[
    str | None,
    TEXT,
    f"The label that you saw, or `{NO_LABEL}`. If someone has since given another, yours is refused with 409.",
]

Words = Mapping[str, str | None]  # each site's label, in the order of the audit


def place_of(words: Words, host: str | None) -> int:
    """With no host, that of the first site without a label, or else the place after the last."""
    if host is None:
        return next((place for place, word in enumerate(words.values()) if word is None), len(words))
    if host not in words:
        raise Refusal(HTTPStatus.NOT_FOUND, f"{host} is no site of this audit's sample.")
    return list(words).index(host)


def next_after(words: Words, host: str) -> str | None:
    return next((other for other, word in words.items() if word is None and other != host), None)


def page_of(path: str, survey: str, host: str | None) -> str:
    """Each site has a URL of its own, so that the browser's Back leads to it."""
    return Links(survey, None, names_sites=True).to(path, name=host)


@contextlib.contextmanager
def labelling(context: Context, month: Month) -> Iterator[None]:
    """One label is stored at a time. From then on the survey's report says that it lacks one, until it is renewed."""
    with context.explorer.labelling:
        yield
        mark_stale(month.folder)


def check_unchanged(host: str, now: str | None, was: str | None, new: str, page: str) -> None:
    if was is not None and now not in (None, was, new):
        message = f"Someone else has just labelled {host} “{now}”, so your “{new}” was not stored."
        raise Refusal(
            HTTPStatus.CONFLICT, message, link=(page, f"See {host} again, to keep or replace that label")
        )
