"""Which of its two intervals a figure shows, and what a CSV has."""

import csv
import io

import pytest

from tests.report.pages import Report
from tests.report.surveys import blocked, site, summary_of, unresolved
from tests.report.test_figures import cells, printed
from webcensus.estimators.summary import MEANINGS
from webcensus.present.blocks import (
    Headline,
    KeyFigure,
    TableBlock,
    TableColumn,
    amount,
    bounded_percentage,
    words,
)
from webcensus.present.html import as_html
from webcensus.present.sections import breakdowns, overview
from webcensus.present.sections.summary import summary_blocks

COLUMNS = [TableColumn("cms", "CMS", words), TableColumn("sites", "Content sites", amount)]


def figure(estimate, margin, untold):
    ends = {"ci_low": estimate - margin, "ci_high": estimate + margin}
    return {"estimate": estimate, "low": ends["ci_low"], "high": ends["ci_high"] + untold, **ends}


def table_with(untold, **options):
    rows = [
        {"cms": "WordPress", "sites": figure(360, 9, untold)},
        {"cms": "Joomla", "sites": figure(40, 4, untold)},
    ]
    return TableBlock("cms", "", COLUMNS, rows, whole={"sites": figure(400, 0, untold)}, **options)


def page_of(*blocks):
    return Report(str(as_html(blocks, lambda cell: None)))


def test_a_table_shows_the_95_percent_interval_and_says_once_what_a_row_could_gain():
    table = table_with(100)
    note = "Ranges are 95% intervals. Any row could gain up to 100 content sites from what we could not tell."
    assert cells(printed([table], 120)) == [
        ["CMS", "Content sites", "95% interval"],
        ["WordPress", "360", "351 to 369"],
        ["Joomla", "40", "36 to 44"],
        ["could not tell, in no row", "up to 100"],
        [note],
    ]
    page = page_of(table)
    assert page.texts(".bounds") == ["351–369", "36–44"]
    assert page.texts(".note") == [note]


def test_over_a_quarter_untold_a_table_shows_the_full_bounds_and_says_so():
    header, _, joomla, _, [note] = cells(printed([table_with(101)], 160))
    assert (header[-1], joomla[-1]) == ("Full bounds", "36 to 145")
    assert "over a quarter of the table: up to 101 content sites" in note


def test_a_row_that_is_cut_off_counts_towards_the_quarter():
    rows = [{"cms": "WordPress", "sites": figure(360, 9, 0)}, {"cms": "Joomla", "sites": figure(40, 4, 101)}]
    assert TableBlock("cms", "", COLUMNS, rows, most=1).range == "full bounds"


def test_a_headline_shows_the_full_bounds():
    page = page_of(Headline([KeyFigure("Sites", amount(figure(40, 4, 1)))]))
    assert page.texts(".within") == ["full bounds 36 to 45"]


@pytest.mark.parametrize(("low", "shown"), [(0.8, []), (0.7, ["70.0–100.0%"])])
def test_a_share_that_is_certain_has_no_range_unless_much_is_untold(low, shown):
    share = {"estimate": 1, "low": low, "high": 1, "ci_low": 1, "ci_high": 1}
    columns = [COLUMNS[0], TableColumn("percent", "Share", bounded_percentage)]
    assert (
        page_of(TableBlock("cms", "", columns, [{"cms": "all", "percent": share}])).texts(".bounds") == shown
    )


def test_a_csv_has_every_row_and_both_intervals_after_its_older_columns():
    summary = summary_of(
        [site(f"n{n}.com", f"s{n}", vendor=f"V{n}") for n in range(20)] + [unresolved("x.com")]
    )
    header, *rows = csv.reader(io.StringIO(breakdowns.table(summary, "vendor").csv()))
    older = "vendor sites sites_low sites_high sites_percent active_sites active_sites_low active_sites_high"
    older += " active_sites_percent domains domains_low domains_high content_sites content_sites_low content_sites_high"
    assert header[:15] == older.split()
    assert len(rows) == 20
    first = dict(zip(header, rows[0], strict=True))
    for name in (name for name in header[1:] if not name.endswith(("_low", "_high"))):
        ends = [float(first[name + end]) for end in ("_low", "_ci_low", "", "_ci_high", "_high")]
        assert ends == sorted(ends), name
    assert (first["sites_ci_high"], first["sites_high"]) == ("1.0", "2.0")


def test_what_we_could_not_tell_is_never_among_the_others():
    rows = [site(f"n{n}.com", f"s{n}", vendor=f"V{n // 2}") for n in range(40)]
    summary = summary_of([*rows, blocked("wall.com", vendor=None), unresolved("x.com")])
    shown = [
        (cell.text for cell in column.cells[-3:]) for column in breakdowns.table(summary, "vendor").shown[:2]
    ]
    assert list(zip(*shown, strict=True)) == [
        ("unknown", "1"),
        ("8 others", "16"),
        ("could not tell, in no row", "up to 1"),
    ]


@pytest.mark.parametrize(
    ("vendors", "sentence"),
    [
        ("AAB", "is A, which serves 66.7% of sites and 66.7% of active sites."),
        ("AABB", "A and B are level, with 50.0% of sites each."),
        ("ABCD", "4 makers are level, with 25.0% of sites each."),
        ("aaaaaBBCC", "Among active sites, B and C are level in the lead, with 40.0% each."),
    ],
)
def test_a_tie_of_vendors_is_a_tie(vendors, sentence):
    """The sites of a vendor in lower case all show one page."""
    rows = [
        site(f"n{n}.com", name if name.islower() else f"s{n}", vendor=name) for n, name in enumerate(vendors)
    ]
    assert list(overview.findings(summary_of(rows), of_archive=False))[-1].endswith(sentence)


def test_narrowed_figures_say_how_shared_pages_are_counted():
    rows = [site("a.com", "shared"), site("b.org", "shared")]
    for domain in (None, "org"):
        text = " ".join(printed(summary_blocks(summary_of(rows, domain=domain)), 120).split())
        assert (overview.SHARED_PAGES in text) == bool(domain)


def test_a_tie_of_causes_names_both():
    rows = [unresolved("a.com"), blocked("b.com", outcome="bot_wall")]
    [warning] = summary_of(rows)["warnings"]
    assert f"{MEANINGS['bot_wall']} or, as often, because " in warning
