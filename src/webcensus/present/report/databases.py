"""The report's part on the deep web: sites that put a searchable database online."""

from collections.abc import Iterator

from webcensus.deepweb.estimate.summary import DeepSummary
from webcensus.present import table as cells
from webcensus.present.table import Line, Table, bounded, in_words, number, percent, plain, worded

FEWEST_HITS = 10


def is_rough(deep: DeepSummary) -> bool:
    return deep["hits"] < FEWEST_HITS and not cells.is_exact(deep["sites"])


def lead(deep: DeepSummary) -> str:
    audit = "audited" if deep["audited"] else "unaudited"
    return (
        f"Sites with a searchable database number {in_words(deep['sites'], alone=is_rough(deep))}, {audit}."
    )


def table(deep: DeepSummary) -> Table:
    rows = {"Deep-web sites": deep["sites"], "Databases": deep["databases"], "Search forms": deep["forms"]}
    lines = [
        Line(
            label,
            [cells.amount(it, alone=is_rough(deep)), cells.count(it["seen"]), cells.words(_state(deep))],
        )
        for label, it in rows.items()
    ]
    columns = [
        bounded("95% interval" if is_rough(deep) else "Estimate", "estimate"),
        plain("Seen", "seen"),
        plain("", "audit"),
    ]
    return Table("deep-web", f"The deep web, {_state(deep)}", worded("Counted", "counted"), columns, lines)


def _state(deep: DeepSummary) -> str:
    return "audited" if deep["audited"] else "unaudited"


def sentences(deep: DeepSummary) -> Iterator[str]:
    yield (
        f"Families of names drawn: {deep['units']:,} of {deep['frame_units']:,}, crawled to depth {deep['depth']}."
    )
    if deep["response_rate"] is not None:
        yield f"The response rate was {percent(deep['response_rate'])}."
    if is_rough(deep):
        yield f"Under {FEWEST_HITS} families showed a deep-web site, so the interval stands alone."
    else:
        if share := deep["share"]:
            bounds = cells.bounded_portion(share).bounds
            yield f"Of content sites, {percent(share['estimate'])}{f' ({bounds})' if bounds else ''} are deep."
        if deep["responded"] < deep["units"]:
            doubled = number(deep["sites_if_silent_twice_as_deep"])
            yield f"Were the silent families twice as often deep as the others, the estimate would be {doubled}."
    if deep["audited"]:
        yield f"The counts rest on an audit of {deep['audit']['usable']:,} families."
    if (sizes := deep["sizes"]) and sizes["largest_share"] is not None:
        yield (
            f"The databases that the classifier found hold {number(sizes['records'])} records, as a rough lower "
            f"figure; the largest makes {percent(sizes['largest_share'])} of it."
        )
    if (found := deep["found"]) and found["hosts"]:
        yield (
            f"Unlisted hosts, crawled too and in no estimate: {found['hosts']:,}, "
            f"with {found['deep_sites']:,} deep-web sites."
        )
