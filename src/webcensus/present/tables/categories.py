"""What a reader must know about the categories: how far a person has checked them, and what we could not read."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from webcensus.facts.category.categories import MISSED_TEMPLATES
from webcensus.present.figures import in_words, number

if TYPE_CHECKING:
    from webcensus.results import Summary


def is_audited(summary: "Summary") -> bool:
    return bool(summary["category_audit"] and summary["category_audit"]["audited"])


def audit_sentences(summary: "Summary") -> Iterator[str]:
    audit = summary["category_audit"]
    if audit and (templates := audit["templates"]["labelled"]):
        settled = number(audit["settled_sites"])
        yield f"A person labelled {number(templates)} of the templates, which settles {settled} sites."
    if audit and audit["audited"]:
        if labelled := audit["sample"]["labelled"]:
            yield (
                f"A sample of {number(labelled)} labelled sites corrects the content sites, the categories and the use "
                "of domains, and their bounds include the classifier's error. Without it, content sites number "
                f"{in_words(audit['uncorrected_content_sites'])}. Other tables are not corrected."
            )
        if skipped := audit["templates"]["skipped"]:
            yield f"The bounds allow for any category of the templates that were skipped: {number(skipped)}."
        return
    yield (
        f"The {'other ' * bool(audit and templates)}categories are a classifier's, and the bounds leave out its "
        f"errors. On real pages that were new to it, it took {MISSED_TEMPLATES:.0%} of the kinds of placeholder for "
        "content, so content is more likely too high than too low."
    )
    if audit:
        parts = audit["templates"], audit["sample"]
        done, wanted = sum(it["labelled"] + it["skipped"] for it in parts), sum(it["wanted"] for it in parts)
        yield f"The audit is unfinished: {number(done)} of {number(wanted)} pages are labelled or skipped."


def shell_sentence(summary: "Summary") -> str:
    """It is empty where no content site is a shell."""
    from webcensus.facts.template import SHELL_HEADING

    column = next((it for it, heading in summary["headings"].items() if heading == SHELL_HEADING), "")
    for row in summary["by"].get(column, ()):
        if row["key"] == "true" and row["content_sites"]["estimate"]:
            return (
                f"Of the content sites, {in_words(row['content_sites'])} are known by their script shell alone: "
                "scripts draw all that they show, and we run none. Some of those may be placeholders."
            )
    return ""
