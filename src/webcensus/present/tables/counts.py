"""The tables of totals: the headline figures, the deep web's, and the names of which we could not tell."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from webcensus.present.figures import is_exact, percent
from webcensus.present.table import Line, Table, amount, count, words

if TYPE_CHECKING:
    from webcensus.estimate.deep.summary import DeepSummary
    from webcensus.estimate.intervals import Estimate
    from webcensus.results import Summary

MEASURES = {
    "sites": "Sites",
    "domains": "Domains",
    "active_sites": "Active sites",
    "content_sites": "Content sites",
}
_MEANINGS = {
    "sites": "names that gave an HTTP response",
    "domains": "registered domains that answered",
    "active_sites": "distinct page structures on each address",
    "content_sites": "distinct pages with content of their own",
}
DEEP_MEASURES = {"sites": "Deep-web sites", "databases": "Databases", "forms": "Search forms"}
FEWEST_HITS = 10
FLOOR = (
    "These counts are a floor. They are of the forms in the pages that the archives hold, and a site's other pages "
    "may have more."
)
ROUGH = f"Under {FEWEST_HITS} families showed a deep-web site, so the interval stands alone."


def bounds_alone(summary: "Summary") -> bool:
    """Whether active and content sites are given without an estimate."""
    from webcensus.estimate.summary import is_mostly_inconclusive

    return is_mostly_inconclusive(summary)


def is_rough(sites: "Estimate", hits: int) -> bool:
    """Whether a count of the deep web rests on too few families to be given with an estimate."""
    return hits < FEWEST_HITS and not is_exact(sites)


def total(label: str, figure: "Estimate", *, alone: bool = False, **texts: str) -> Line:
    cells = {"estimate": amount(figure, alone=alone), "seen": count(figure["seen"])}
    return Line(label, cells | {field: words(text) for field, text in texts.items()})


def headline(figures: Mapping[str, Any], *, alone: bool) -> dict[str, Line]:
    """A line for each of the `MEASURES` of a summary, or of a group of sites."""
    lines = {
        name: total(label, figures[name], alone=alone and name.endswith("_sites"), meaning=_MEANINGS[name])
        for name, label in MEASURES.items()
    }
    return lines | {"domains": lines["domains"]._replace(label="Domains with a site")}


def audit_state(deep: "DeepSummary") -> str:
    return "audited" if deep["audited"] else "unaudited"


def deep_web(deep: "DeepSummary") -> Table:
    rough, state = is_rough(deep["sites"], deep["hits"]), audit_state(deep)
    figures: Mapping[str, Any] = deep
    if deep["floor"]:
        lines = [
            Line(label, {"at_least": count(figures[name]["low"]), "audit": words(state)})
            for name, label in DEEP_MEASURES.items()
        ]
        return Table(
            "deep-web",
            f"The deep web, {state}",
            {"at_least": "At least", "audit": ""},
            lines,
            "counted",
            "Counted",
        )
    lines = [total(label, figures[name], alone=rough, audit=state) for name, label in DEEP_MEASURES.items()]
    columns = {"estimate": "95% interval" if rough else "Estimate", "seen": "Seen", "audit": ""}
    return Table("deep-web", f"The deep web, {state}", columns, lines, "counted", "Counted")


def inconclusive(summary: "Summary") -> Table:
    from webcensus.estimate.inconclusive import MEANINGS

    lines = [
        Line(it, {"names": count(names), "meaning": words(MEANINGS.get(it))}, label=it.replace("_", " "))
        for it, names in summary["could_not_tell_by_reason"].items()
    ]
    note = (
        f"These names stand for {percent(summary['could_not_tell_share'])} of all. They are never counted "
        "as dead, and raise the upper bounds."
    )
    columns = {"names": "Names", "meaning": "Meaning"}
    return Table("could-not-tell", "Where we could not tell", columns, lines, "reason", "Reason", note)


def shut_out(summary: "Summary") -> Table:
    lines = [
        Line(
            it["network"],
            {
                "asn": words(f"AS{it['asn']}" if it["asn"] else None),
                "reason": words(it["reason"].replace("_", " ")),
                "names": count(it["names"]),
                "addresses": count(it["addresses"]),
                "some_addresses": words(", ".join(it["some_addresses"][:2])),
            },
        )
        for it in summary["shut_out"]
    ]
    columns = {
        "asn": "AS",
        "reason": "Reason",
        "names": "Names hidden",
        "addresses": "Addresses",
        "some_addresses": "Such as",
    }
    note = "We could not tell what these names show. A visited name counts for all that it stands for."
    return Table("shut-out", "Networks that shut us out", columns, lines, "network", "Network", note)
