import re
from pathlib import Path

import pytest

import webcensus
from tests.docs.generate import DOCS, regenerated
from webcensus.facts.core.registry import built_in
from webcensus.store.tables import FIRST_COLUMNS, NOT_TOLD

PAGES = [DOCS.parent / "README.md", DOCS.parent / "CONTRIBUTING.md", *sorted(DOCS.rglob("*.md"))]
RECIPES = [DOCS.parent / "benchmarks/README.md", DOCS.parent / "training/README.md"]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {"#" + re.sub(r"[^\w\- ]", "", it.lower()).replace(" ", "-") for it in headings}


@pytest.mark.parametrize("page", [*PAGES, *RECIPES], ids=lambda page: page.name)
def test_generated_parts_are_current_and_links_lead_somewhere(page):
    assert page.read_text() == regenerated(page), "run: python -m tests.docs.generate"
    links = re.findall(r"\]\((?!https?:)([^)#]*)(#[^)]*)?\)", page.read_text())
    targets = [(page.parent / (path or page.name), anchor) for path, anchor in links]
    assert [it for it in targets if not it[0].exists() or (it[1] and it[1] not in anchors(it[0]))] == []


def test_the_readme_leads_to_every_page():
    assert [it for it in PAGES[1:] if f"({it.relative_to(DOCS.parent)})" not in PAGES[0].read_text()] == []


def test_every_column_of_hosts_is_described():
    of_facts = [column.name for fact in built_in() for column in fact.declaration.columns]
    assert [
        name
        for name in (*FIRST_COLUMNS, *of_facts, NOT_TOLD)
        if f"`{name}`" not in (DOCS / "reference/tables.md").read_text()
    ] == []


def test_the_source_files_that_the_manual_names_exist():
    package = Path(webcensus.__file__).parent
    for page in (DOCS / "architecture.md", DOCS.parent / "CONTRIBUTING.md", *(DOCS / "method").glob("*.md")):
        for name in re.findall(r"`(\w+(?:/\w+)*(?:\.py|/))`", page.read_text()):
            assert any(
                (root / name).exists() for root in (package, DOCS.parent, DOCS.parent / "tests/release")
            ), (page, name)
