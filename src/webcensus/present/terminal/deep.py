"""The deep-web survey's figures as text for people."""

from typing import TYPE_CHECKING

from rich.console import Console

from webcensus.present.terminal.sheet import Sheet, bounds, number

if TYPE_CHECKING:
    from webcensus.deepweb.estimate.summary import DeepSummary, Sizes
    from webcensus.estimate.intervals import Estimate

FEWEST_HITS = 10


def print_deep(deep: "DeepSummary", console: Console) -> None:
    page = Sheet(console)
    page.gap()
    page.say(f"Deep web, {'audited' if deep['audited'] else 'unaudited'}", "bold")
    page.say(
        f"Design: {deep['design']}. Families drawn: {deep['units']:,} of {deep['frame_units']:,}. "
        f"With a verdict: {deep['responded']:,}. Depth: {deep['depth']}."
    )
    rough = _is_rough(deep["sites"], deep["hits"])
    rows = {"Deep-web sites": deep["sites"], "Databases": deep["databases"], "Search forms": deep["forms"]}
    page.table(
        ["", "Estimate", "95% interval", "Seen"],
        [
            [label, "" if rough else number(figure["estimate"]), bounds(figure), number(figure["seen"])]
            for label, figure in rows.items()
        ],
    )
    page.gap()
    if rough:
        page.say(f"Under {FEWEST_HITS} families showed a deep-web site, so the interval stands alone.")
    elif share := deep["share"]:
        span = f" ({share['low']:.1%} to {share['high']:.1%})" if share["low"] < share["high"] else ""
        page.say(f"Deep-web sites are {share['estimate']:.1%}{span} of content sites.")
    _response(page, deep, rough=rough)
    _audit(page, deep)
    if deep["sizes"]:
        _sizes(page, deep["sizes"])
    if (found := deep["found"]) and found["hosts"]:
        page.say(
            f"Unlisted hosts crawled too, and in no estimate: {found['hosts']:,}. Sites among them: "
            f"{found['sites']:,}. Deep-web sites: {found['deep_sites']:,}. Databases: {found['databases']:,}."
        )
    for warning in deep["warnings"]:
        page.say(warning, "yellow")


def _is_rough(sites: "Estimate", hits: int) -> bool:
    return hits < FEWEST_HITS and sites["low"] < sites["high"]


def _in_words(sites: "Estimate", hits: int) -> str:
    return bounds(sites) if _is_rough(sites, hits) else f"{number(sites['estimate'])} ({bounds(sites)})"


def _response(page: Sheet, deep: "DeepSummary", *, rough: bool) -> None:
    if deep["response_rate"] is None:
        return
    words = f"Response rate: {deep['response_rate']:.1%}."
    if deep["responded"] < deep["units"] and not rough:
        words += (
            " The estimate takes silent families to be like the others. Were they twice as often deep, it would be "
            f"{number(deep['sites_if_silent_twice_as_deep'])} sites."
        )
    page.say(words)


def _audit(page: Sheet, deep: "DeepSummary") -> None:
    audit = deep["audit"]
    skipped = f", and {audit['skipped']:,} skipped" if audit["skipped"] else ""
    if deep["audited"]:
        classified = audit["classifier_sites"]
        page.say(
            f"The counts rest on the audit: {audit['usable']:,} families labelled{skipped}. "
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
            f"The audit is unfinished: {audit['labelled']:,} of {audit['wanted']:,} families labelled{skipped}."
        )
    if waiting := audit["labelled"] - audit["usable"]:
        page.say(f"Of those, {waiting:,} come after a row with no label, and count only once it has one.")
    if interim := audit["interim_sites"]:
        page.say(
            f"The first {audit['usable']:,} are a fair sample, and give "
            f"{_in_words(interim, audit['interim_hits'])} deep-web sites so far."
        )


def _sizes(page: Sheet, sizes: "Sizes") -> None:
    words = f"Records, a rough lower figure for the databases that the classifier found: {number(sizes['records'])}."
    if sizes["largest_share"] is not None:
        words += f" The largest database makes {sizes['largest_share']:.1%} of it."
    words += f" Crawlable pages, roughly: {number(sizes['pages'])}."
    if sizes["records_per_page"] is not None:
        words += f" Records for each page: {sizes['records_per_page']:,.2f}."
    page.say(words)
