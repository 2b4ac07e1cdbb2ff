"""The fact `category`. Each visit calls `verdict.categorise` for it."""

from webcensus.facts.category.rulebook import MARKERS, PARKING, TEMPLATES, WORDING
from webcensus.facts.core.declaration import Column, Declaration, Need, ValueType
from webcensus.facts.core.fact import Fact

_HEADINGS = {"category": "Category", "evidence": None, "redirect": "Destination"}
_COLUMNS = tuple(Column(name, name, ValueType.TEXT, heading) for name, heading in _HEADINGS.items())

category = Fact(
    Declaration("category", Need.PAGE, _COLUMNS, "3"), None, [WORDING, MARKERS, PARKING, TEMPLATES]
)
