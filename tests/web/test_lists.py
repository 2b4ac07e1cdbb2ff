"""Every link from a figure to a list opens the names that were seen of that figure, and says why the two differ."""

import csv
import io
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pyarrow.parquet as pq
import pytest

import webcensus
from harness.explorer import serving
from tests.report.pages import Report
from tests.scenarios import FAST
from tests.web.visitors import Visitor, settings
from webcensus.estimators.intervals import ENDS
from webcensus.lab import Lab, World, build_months
from webcensus.lab.seeded import register_of

RELEASED = Path(__file__).parents[1] / "release"


@contextmanager
def explorer_of(root, **options):
    with Lab(World()) as lab, serving(settings(root, lab, lookups=0, **options)) as url:
        yield Visitor(url)


@pytest.fixture(scope="module")
def registered(tmp_path_factory):
    """A list with a text, a date and a number for each domain, on addresses of which some are only sampled."""
    folder = tmp_path_factory.mktemp("lists")
    seeded = next(build_months(250, "lists")).seeded
    header, *rows = csv.reader(io.StringIO(register_of(seeded.planted.values())))
    lines = [[*header, "Visits"]]
    for place, (domain, registrar, created) in enumerate(rows):
        lines.append([domain, f"Rare {place}" if place % 40 == 0 else registrar, created, place**2 or ""])
    with (folder / "list.csv").open("w") as file:
        csv.writer(file).writerows(lines)
    with Lab(seeded.world) as lab:
        options = FAST | lab.options | {"per_ip_rate": 2000, "report": False, "max_per_address": 20}
        webcensus.run(folder / "list.csv", folder / "root/2026-01", keep=lines[0][1:], ask=["dns"], **options)
    return folder / "root"


@pytest.fixture(scope="module")
def explorer(registered):
    with explorer_of(registered) as visitor:
        yield visitor


def lists_in(page, table, cell="th"):
    """For each row of a table, the query of the list to which it leads, if any."""
    links = (row.css_first(f'{cell} a[href^="/sites?"]') for row in page.tree.css(f"#{table} tbody tr"))
    return [link and dict(parse_qsl(urlsplit(link.attributes["href"]).query)) for link in links]


def assert_lists(explorer, query, figure):
    found = explorer.api("/sites", limit=1000, **query)
    assert found["behind"]["figure"]["seen"] == figure["seen"], query
    for end in ENDS:
        assert found["behind"]["figure"][end] == pytest.approx(figure[end], abs=1e-4), (query, end)
    seen = figure["seen"]
    if found["behind"]["audited"]:  # whose sample corrects `seen` too, and moves no name
        seen = explorer.api("/sites", **query | {"survey": "unsampled"})["behind"]["figure"]["seen"]
        if seen not in (figure["seen"], round(figure["estimate"])):
            assert "The audit corrects" in explorer.get("/sites", **query).text
    if query["count"] != "site_addresses" and (unlisted := seen - found["total"]):
        assert 0 < unlisted <= explorer.api("/summary")["could_not_tell_by_reason"].get("excluded", 0), query
        assert "Names that have opted out" in explorer.get("/sites", **query).text
    return found


def follow_the_report(explorer, columns=None, **narrowed):
    """It gives the keys that it followed."""
    summary = explorer.api("/summary", **narrowed)
    page = Report(explorer.get("/report", **narrowed).text)
    followed = set()
    for name in page.files:
        for query in filter(None, lists_in(page, name.removesuffix(".csv"))):
            column = query.get("column") or next(key for key in query if key in summary["by"])
            key = query.get("value") or query[column]
            if (columns is None or column in columns) and (column, key) not in followed:
                assert query["count"] == summary["among"].get(column, "sites")
                [row] = (row for row in summary["by"][column] if row["key"] == key)
                assert_lists(explorer, query, row[query["count"]])
                followed.add((column, key))
    return followed


def follow_a_table(explorer, most=None, **asked):
    rows = explorer.api("/estimate", **asked)["rows"]
    queries = lists_in(Report(explorer.get("/estimate", **asked).text), "estimate", "td")
    assert rows, asked
    for row, query in list(zip(rows, queries, strict=False))[:most]:
        assert_lists(explorer, query, row["count"])


@pytest.mark.long
def test_a_row_of_the_report_lists_what_it_counts(registered):
    with explorer_of(registered, public=True, list_sites=True, smallest_group=25) as explorer:
        followed = follow_the_report(explorer, {"cms", "mail", "registrar", "visits"})
        assert explorer.get("/sites", where="true").status == 403
    assert {("cms", "WordPress"), ("cms", "(none)"), ("mail", "false"), ("registrar", "others")} <= followed
    assert ("visits", "1001-10000") in followed


TABLES = (
    {"by": "use", "then": "registrar", "count": "registrations", "domain": "test"},
    {"by": "vendor", "then": "technologies", "count": "content_sites", "only": "https=offered"},
    {"by": "category", "count": "names", "where": "length(host) > 12 AND title <> '?'"},
    {"by": "created", "then": "visits", "count": "domains"},
    {"by": "registrar", "count": "names"},
    {"by": "hsts", "then": "suffix", "count": "active_sites"},
    {"by": "vendor", "count": "site_addresses"},
)


@pytest.mark.parametrize("asked", TABLES, ids=lambda asked: f"{asked['count']} by {asked['by']}")
@pytest.mark.long
def test_a_cell_of_a_table_lists_what_it_counts(explorer, asked):
    follow_a_table(explorer, 3, **asked)


@pytest.mark.long
def test_a_part_of_a_vendor_lists_its_own_sites(explorer):
    parts = explorer.api("/vendor", key="Apache")["parts"]
    page = Report(explorer.get("/vendor", key="Apache").text)
    for column, rows in parts.items():
        for row, query in zip(rows[:2], lists_in(page, f"by-{column}", "td"), strict=False):
            found = assert_lists(explorer, query, row)
            assert {site["vendor"] for site in found["rows"]} == {"Apache"}


def test_a_list_says_why_its_figure_differs(explorer):
    def why(**query):
        return " ".join(Report(explorer.get("/sites", **query).text).texts("#why"))

    parked = why(category="parked", count="sites")
    assert "Only a sample was visited" in parked
    assert "audit" not in parked
    assert "Copies count once" in why(column="cms", value="WordPress", count="content_sites")
    assert "by the name that heads it" in why(column="dmarc", value="absent", count="registrations")
    assert not why(category="parked", count="sites", q="a"), "a search has no figure"


def with_a_twin(fixture, root):
    """A released folder, and an earlier one called `unsampled`, which has only the labels of its templates."""
    shutil.copytree(RELEASED / fixture, root / "whole")
    twin = shutil.copytree(RELEASED / fixture, root / "unsampled")
    if (labels := twin / "category_labels.parquet").exists():
        pq.write_table(pq.read_table(labels, filters=[("kind", "=", "template")]), labels)
    return root


@pytest.mark.long
@pytest.mark.parametrize("survey", ["lab", "format-2-full", "format-2-sampled", "format-1"])
def test_every_link_to_a_list(survey, request, tmp_path):
    """The released folders are audited, of a sample of the list, and without the later facts."""
    if survey == "lab":
        root, tables = request.getfixturevalue("registered"), TABLES
    else:
        root, tables = (
            with_a_twin(survey, tmp_path),
            [{"by": "vendor", "then": "category"}],
        )
    with explorer_of(root) as explorer:
        assert follow_the_report(explorer)
        assert follow_the_report(explorer, {"category", "cms", "mail"}, domain="test")
        for asked in tables:
            follow_a_table(explorer, **asked)
