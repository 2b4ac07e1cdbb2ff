"""The deep-web survey's figures as text for people."""

from typing import TYPE_CHECKING

from rich.console import Console

from webcensus.present.figures import bounds, number, percent, share_bounds
from webcensus.present.tables.counts import FLOOR, ROUGH, audit_state, deep_web, is_rough
from webcensus.present.terminal.sheet import Sheet

if TYPE_CHECKING:
    from webcensus.estimate.deep.summary import DeepSummary, Sizes
    from webcensus.estimate.intervals import Estimate


def print_deep(deep: "DeepSummary", console: Console) -> None:
    page = Sheet(console)
    page.gap()
    page.say(f"Deep web, {audit_state(deep)}", "bold")
    if deep["floor"]:
        page.show("Counted", deep_web(deep).lines, {"at_least": "At least"})
        page.gap()
        page.say(FLOOR)
        _audit(page, deep)
        return
    page.say(
        f"Design: {deep['design']}. Families drawn: {number(deep['units'])} of {number(deep['frame_units'])}. "
        f"With a verdict: {number(deep['responded'])}. Depth: {deep['depth']}."
    )
    page.totals(deep_web(deep).lines, bounds="95% interval")
    page.gap()
    if rough := is_rough(deep["sites"], deep["hits"]):
        page.say(ROUGH)
    elif share := deep["share"]:
        span = "" if (within := share_bounds(share)).exact else f" ({within})"
        page.say(f"Deep-web sites are {percent(share['estimate'])}{span} of content sites.")
    _response(page, deep, rough=rough)
    _audit(page, deep)
    if deep["sizes"]:
        _sizes(page, deep["sizes"])
    if (found := deep["found"]) and found["hosts"]:
        page.say(
            f"Unlisted hosts crawled too, and in no estimate: {number(found['hosts'])}. Sites among them: "
            f"{number(found['sites'])}. Deep-web sites: {number(found['deep_sites'])}. "
            f"Databases: {number(found['databases'])}."
        )
    for warning in deep["warnings"]:
        page.say(warning, "yellow")


def _in_words(sites: "Estimate", hits: int) -> str:
    return str(bounds(sites)) if is_rough(sites, hits) else f"{number(sites['estimate'])} ({bounds(sites)})"


def _response(page: Sheet, deep: "DeepSummary", *, rough: bool) -> None:
    if deep["response_rate"] is None:
        return
    words = f"Response rate: {percent(deep['response_rate'])}."
    if deep["responded"] < deep["units"] and not rough:
        words += (
            " The estimate takes silent families to be like the others. Were they twice as often deep, it would be "
            f"{number(deep['sites_if_silent_twice_as_deep'])} sites."
        )
    page.say(words)


def _audit(page: Sheet, deep: "DeepSummary") -> None:
    audit = deep["audit"]
    skipped = f", and {number(audit['skipped'])} skipped" if audit["skipped"] else ""
    if deep["audited"]:
        classified = audit["classifier_sites"]
        page.say(
            f"The counts rest on the audit: {number(audit['usable'])} families labelled{skipped}. "
            f"The classifier alone gives {_in_words(classified, classified['seen'])} deep-web sites."
        )
        return
    page.say(
        "The counts are the classifier's, unaudited, and the intervals leave out its errors. "
        "`webcensus audit` corrects them.",
        "yellow",
    )
    if audit["labelled"] or audit["skipped"]:
        page.say(
            f"The audit is unfinished: {number(audit['labelled'])} of {number(audit['wanted'])} "
            f"families labelled{skipped}."
        )
    if waiting := audit["labelled"] - audit["usable"]:
        page.say(
            f"Of those, {number(waiting)} come after a row with no label, and count only once it has one."
        )
    if interim := audit["interim_sites"]:
        page.say(
            f"The first {number(audit['usable'])} are a fair sample, and give "
            f"{_in_words(interim, audit['interim_hits'])} deep-web sites so far."
        )


def _sizes(page: Sheet, sizes: "Sizes") -> None:
    words = f"Records, a rough lower figure for the databases that the classifier found: {number(sizes['records'])}."
    if sizes["largest_share"] is not None:
        words += f" The largest database makes {percent(sizes['largest_share'])} of it."
    words += f" Crawlable pages, roughly: {number(sizes['pages'])}."
    if sizes["records_per_page"] is not None:
        words += f" Records for each page: {number(sizes['records_per_page'], 2)}."
    page.say(words)
