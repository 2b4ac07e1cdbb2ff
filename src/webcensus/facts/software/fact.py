"""The fact `software`."""

from typing import NamedTuple

from webcensus.facts.core.fact import fact, ruled_by, with_labels
from webcensus.facts.core.observation import Observation
from webcensus.facts.software.read import software_of
from webcensus.facts.software.rules import RULE_FILES


class SoftwareColumns(NamedTuple):
    vendor: str
    product: str
    version: str | None
    front: str | None
    origin: str | None
    software_evidence: str


@ruled_by(*RULE_FILES)
@with_labels(vendor={"(none)": "(no banner)"}, product={"(none)": "(no banner)"})
@fact(needs="headers", label={"vendor": "Vendor", "product": "Product"}, version="2")
def software(site: Observation) -> SoftwareColumns:
    found = software_of(site.headers)
    return SoftwareColumns(
        found.vendor, found.product, found.version, found.front, found.origin, found.evidence
    )
