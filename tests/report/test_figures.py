import io
import re

import pytest
from rich.cells import cell_len
from rich.console import Console

from tests.report.surveys import blocked, crowded_address, site, summary_of, unresolved
from webcensus.present.plain_text import printable
from webcensus.present.sections.summary import summary_blocks
from webcensus.present.terminal import Sheet


def printed(blocks, width=80):
    console = Console(file=io.StringIO(), width=width, force_terminal=False)
    Sheet(console).show(blocks)
    return console.file.getvalue()


def shown(summary, *, width=80, by=()):
    return printed(summary_blocks(summary, by), width)


def cells(text):
    return [re.split(r" {2,}", line.strip()) for line in text.splitlines()]


@pytest.fixture(scope="module")
def crowded():
    return summary_of([*crowded_address(), unresolved("lost.org")])


def test_the_headline_the_shares_the_doubts_and_the_wide_addresses(crowded):
    text = shown(crowded)
    assert ["Active sites", "33,952", "18,882 to 35,039", "801"] in cells(text)
    assert ["nginx", "42,500", "100.0%", "42,500", "100.0%", "33,952", "100.0%"] in cells(text)
    assert ["servfail", "1"] in cells(text)
    assert ["192.0.2.1", "42,500", "999 of 42,500", "33,952", "18,882 to 35,038"] in cells(text)
    assert "--max-per-address" in text
    assert "unfinished" not in text


def test_a_narrow_terminal_cuts_no_figure(crowded):
    assert ["Active sites", "33,952", "18,882 to 35,039", "801"] in cells(shown(crowded, width=20))


def test_a_table_asked_for_has_bounds(crowded):
    text = shown(crowded, by=["NETWORK"])
    assert ["unknown", "42,500", "100.0%", "42,500", "33,952", "80%"] in cells(text)
    assert "(18,882-35,038)" in text
    assert "Vendor" not in text


def test_minor_vendors_are_folded_unless_the_table_is_asked_for():
    summary = summary_of([site(f"{n}.com", str(n), vendor=f"v{n:02}") for n in range(20)], complete=False)
    assert ["12 others", "12", "60.0%", "12", "60.0%", "12", "60.0%"] in cells(shown(summary))
    assert ["v19", "1", "5.0%", "1", "1"] in cells(shown(summary, by=["vendor"]))
    assert "unfinished" in shown(summary)


def test_an_archive_without_front_pages_shows_active_sites_as_bounds_alone():
    summary = summary_of([site("a.com", "x"), *(blocked(f"{n}.net", category=None) for n in range(6))])
    assert ["Active sites", "1 to 7", "1"] in cells(shown(summary))
    assert ["nginx", "7", "100.0%", "7", "100.0%", "1 to 7"] in cells(shown(summary))
    assert ["nginx", "7", "100.0%", "7", "1 to 7"] in cells(shown(summary, by=["vendor"]))


@pytest.mark.parametrize("by", [[], ["vendor"]])
def test_a_banner_stays_text_and_within_the_width(by):
    vendors = ["[red]:smile:[/b]", "\x1b[2J\u202e\n", "長" * 200]
    text = shown(summary_of([site(f"{n}.com", vendor=vendor) for n, vendor in enumerate(vendors)]), by=by)
    assert "[red]:smile:[/b]" in text
    assert r"\x1b[2J\u202e\n" in text
    assert text.count("長") == 200
    assert max(map(cell_len, text.splitlines())) <= 80


def test_printable_leaves_ordinary_text_alone():
    assert printable("Яндекс 日本語 a\\b") == "Яндекс 日本語 a\\b"
    assert printable("\0\t\x7f\x9b\u2066\udcff") == r"\x00\t\x7f\x9b\u2066\udcff"


@pytest.mark.parametrize(
    ("inconclusive", "share", "warned", "retry"),
    [
        ([unresolved("lost.org")], 0.01, False, False),
        ([unresolved(f"{n}.org") for n in range(3)], 0.03, True, True),
        ([blocked(f"{n}.org", outcome="bot_wall") for n in range(9)], 0.09, False, False),
        ([blocked("one.org", outcome="bot_wall", ip="192.0.2.2", drawn=(1, 20))], 0.2, True, False),
    ],
)
def test_a_warning_comes_with_enough_doubt_and_names_retry_where_that_can_help(
    inconclusive, share, warned, retry
):
    summary = summary_of([*inconclusive, *(site(f"{n}.com") for n in range(100 - len(inconclusive)))])
    text = shown(summary, width=500)
    assert summary["could_not_tell_share"] == share
    assert f"They stand for {share:.1%} of the list" in text
    assert ("Warning: We could not tell" in text, "run --retry" in text) == (warned, retry)


def test_the_names_of_which_we_could_not_tell_have_a_total_and_an_archive_has_no_list():
    summary = summary_of([site("a.com"), unresolved("lost.org"), blocked("wall.org", outcome="bot_wall")])
    assert ["in all", "2"] in cells(shown(summary))
    archived = summary | {"captured": ["2025-01-01", "2025-01-09"]}
    assert "They stand for 66.7% of the hosts" in shown(archived)
