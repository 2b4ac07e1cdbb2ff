"""The deep web."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from webcensus.estimators.deep.figures import FEWEST_HITS
from webcensus.estimators.deep.summary import DeepSummary, Sizes
from webcensus.present.blocks import (
    Block,
    Paragraph,
    Section,
    Style,
    TableBlock,
    TableColumn,
    amount,
    bounded_percentage,
    count,
    sentences,
    warnings,
    words,
)
from webcensus.present.figures import DEEP_COUNTED, bounds, in_words, number, percent
from webcensus.present.ranges import Range, gain

TOO_FEW = (
    f"Where the sample had under {FEWEST_HITS} deep-web sites, the range stands alone, with no estimate."
)
_MEANING = "A deep-web site lets its visitors search a database, such as a catalogue or a register."


def deep_web(deep: DeepSummary | None) -> Section:
    return Section("deep", "The deep web", _blocks(deep) if deep else ())


def finding(deep: DeepSummary) -> str:
    sites = deep["sites"]
    found = f"The list has {_in_words(sites)} of them"
    if deep["floor"]:
        found = f"The pages that the archives hold show {number(sites['estimate'])} of them"
    elif sites["rough"]:
        found = f"The list very likely has {bounds(sites)} of them, and we saw too few to give one number"
    checked = (
        "A person has checked a sample of them" if deep["audited"] else "No person has checked this count"
    )
    return f"{_MEANING} {found}. {checked}."


def _blocks(deep: DeepSummary) -> Iterator[Block]:
    yield sentences(_method(deep))
    yield _table(deep)
    if texts := list(_findings(deep)):
        yield sentences(texts)
    yield sentences(_audit(deep), Style.PLAIN if deep["audited"] else Style.NOTICE)
    if not deep["audited"]:
        yield Paragraph("`webcensus audit` corrects them.", style=Style.ADVICE)
    if deep["unrendered"]["seen"]:
        yield Paragraph("`webcensus deep --render` reads the pages that need a browser.", style=Style.ADVICE)
    yield from warnings(deep["warnings"])


def _state(deep: DeepSummary) -> str:
    return "audited" if deep["audited"] else "unaudited"


def _in_words(sites: Mapping[str, Any]) -> str:
    return str(bounds(sites)) if sites["rough"] else in_words(sites)


def _table(deep: DeepSummary) -> TableBlock:
    state = TableColumn("audit", None, words)
    if deep["floor"]:
        figures = [
            TableColumn("at_least", "At least", lambda figure: count(math.floor(figure["low"])), of="figure"),
            state,
            TableColumn("seen", "Found", lambda figure: count(figure["seen"]), of="figure"),
        ]
    else:
        figures = [
            TableColumn("estimate", "Range" if deep["sites"]["rough"] else "Estimate", amount, of="figure"),
            TableColumn("seen", "Seen", lambda figure: count(figure["seen"]), of="figure"),
            state,
        ]
    counts: Mapping[str, Any] = deep
    records = [
        {"counted": label, "figure": counts[name], "audit": _state(deep)}
        for name, label in DEEP_COUNTED.items()
    ]
    columns = [TableColumn("counted", "Counted", words), *figures]
    return TableBlock("deep-web", f"Deep web, {_state(deep)}", columns, records, is_headline=True)


def _method(deep: DeepSummary) -> Iterator[str]:
    yield f"{_MEANING} A search of the site's own pages does not count."
    if deep["floor"]:
        yield (
            "These counts are a floor. They are of the forms in the pages that the archives hold, and a site's other "
            "pages may have more."
        )
    else:
        yield (
            f"Names that show one site form a family. We drew {number(deep['units'])} of the "
            f"{number(deep['frame_units'])} families (by the design “{deep['design']}”), and followed their links to a "
            f"depth of {deep['depth']}. Of {number(deep['responded'])} we could tell whether they have a database."
        )


def _findings(deep: DeepSummary) -> Iterator[str]:
    if deep["sites"]["rough"] and not deep["floor"]:
        yield TOO_FEW
    elif deep["share"]:
        share = bounded_percentage(deep["share"])
        within = f" ({share.margin})" if share.margin else ""
        yield f"Of the content sites, {share.text}{within} are deep-web sites."
    if deep["response_rate"] is not None and not deep["floor"]:
        yield f"The response rate, or the share of which we could tell, was {percent(deep['response_rate'])}."
    if gain(deep["sites"]) and not deep["floor"]:
        interval = bounds(Range.INTERVAL.of(deep["sites"]))
        yield (
            "The estimate takes the sites of which we could not tell to be like the others, and so does its 95% "
            f"interval, {interval} sites. The full bounds allow for a database on every one of them."
        )
    if (unrendered := deep["unrendered"])["seen"]:
        yield (
            f"In the sample, {number(unrendered['seen'])} of the sites that showed no database have pages that only a "
            f"browser can read. They stand for about {number(unrendered['estimate'])} sites, counted as having none."
        )
    if deep["sizes"]:
        yield from _sizes(deep["sizes"])
    if (found := deep["found"]) and found["hosts"]:
        yield (
            f"Unlisted hosts crawled too, and in no estimate: {number(found['hosts'])}. Sites among them: "
            f"{number(found['sites'])}. Deep-web sites: {number(found['deep_sites'])}. "
            f"Databases: {number(found['databases'])}."
        )


def _sizes(sizes: Sizes) -> Iterator[str]:
    if sizes["records"] or not sizes["unsized"]:
        low, high, records = sizes["records_low"], sizes["records_high"], number(sizes["records"])
        if high is not None:
            held = number(high) if low == high else bounds({"low": low, "high": high})
            yield f"The databases hold {held} records."
        else:
            yield (
                f"The databases hold at least {number(math.floor(low))} records. That is a lower limit, since a "
                "database that was not counted in full may be of any size."
            )
        yield f"The records that could be counted, scaled up to the list, come to {records}."
    if sizes["largest_share"] is not None:
        yield f"The largest database makes {percent(sizes['largest_share'])} of them."
    if sizes["unsized"]:
        yield f"Deep-web sites whose records could not be counted: {number(sizes['unsized'])}."
    yield f"Links lead to roughly {number(sizes['pages'])} pages."
    if sizes["records_per_page"] is not None:
        yield f"For each of those there are {number(sizes['records_per_page'], 2)} counted records."


def _audit(deep: DeepSummary) -> Iterator[str]:
    audit = deep["audit"]
    skipped = f", and {number(audit['skipped'])} skipped" if audit["skipped"] else ""
    if deep["audited"]:
        classified = audit["classifier_sites"]
        yield f"The counts rest on an audit by a person: {number(audit['usable'])} families labelled{skipped}."
        yield f"The program alone gives {_in_words(classified)} deep-web sites."
        return
    yield "The counts are unaudited: no person has checked our program's work. The ranges allow for its errors."
    if audit["labelled"] or audit["skipped"]:
        labelled, wanted = number(audit["labelled"]), number(audit["wanted"])
        yield f"The audit is unfinished: {labelled} of {wanted} families labelled{skipped}."
    if waiting := audit["labelled"] - audit["usable"]:
        yield f"Of those, {number(waiting)} come after a row with no label, and count only once it has one."
    if interim := audit["interim_sites"]:
        sites = _in_words(interim)
        yield f"The first {number(audit['usable'])} are a fair sample, and give {sites} deep-web sites so far."
