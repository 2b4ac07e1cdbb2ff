import re

import pytest

from tests.docs.generate import DOCS, regenerated
from webcensus.facts.core.registry import built_in
from webcensus.store.tables import FIRST_COLUMNS, NOT_TOLD

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_generated_parts_are_current_and_links_lead_somewhere(page):
    assert page.read_text() == regenerated(page), "run: python -m tests.docs.generate"
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_every_column_of_hosts_is_described():
    of_facts = [column.name for fact in built_in() for column in fact.declaration.columns]
    assert [
        name
        for name in (*FIRST_COLUMNS, *of_facts, NOT_TOLD)
        if f"`{name}`" not in (DOCS / "tables.md").read_text()
    ] == []
