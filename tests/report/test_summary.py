import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.report.surveys import blocked, crowded_address, dead, site, summary_of, undrawn, unresolved
from tests.scenarios import count_of, exactly
from webcensus.errors import InputError
from webcensus.estimators.intervals import gamma

MEASURES = ("sites", "domains", "active_sites", "content_sites")


def rows_of(summary, column):
    return {row["key"]: row for row in summary["by"][column]}


def highs(figures):
    return [figures[measure]["high"] for measure in MEASURES]


def filler(count):
    """Dead names, so that the size of the list does not cap the bounds under test."""
    return [dead(f"dead{n}.org", ip="198.51.100.9") for n in range(count)]


def others(drawn):
    """The undrawn names of the address, one for each family."""
    return [undrawn(f"other{n}.com", drawn=drawn) for n in range(drawn[1] - drawn[0])]


def test_a_census_is_exact():
    aliases = [site(f"alias{n}.com", "one") for n in range(9)]
    summary = summary_of(
        [
            *aliases,
            site("www.alias0.com", "one"),
            site("elsewhere.net", "one", ip="192.0.2.2", vendor="Apache"),
            site("parked.net", "lot", content=None, vendor=None, category="parked"),
            dead("gone.org"),
            undrawn("absent.org", ip=None),
        ]
    )
    counts = [summary[key] for key in ("names", "invalid", "resolved", "addresses", "visited")]
    assert counts == [14, 3, 13, 2, 13]
    assert [summary[measure] for measure in MEASURES] == [exactly(12), exactly(11), exactly(3), exactly(2)]
    vendors = [
        (row["key"], count_of(row["sites"]), count_of(row["active_sites"])) for row in summary["by"]["vendor"]
    ]
    assert vendors == [
        ("nginx", exactly(10), exactly(1)),
        ("Apache", exactly(1), exactly(1)),
        ("unknown", exactly(1), exactly(1)),
    ]
    assert list(rows_of(summary, "suffix")) == ["com", "net"]
    assert list(summary["by"]) == [
        "vendor",
        "product",
        "os",
        "network",
        "country",
        "category",
        "suffix",
        "redirect",
    ]
    assert summary["wide_addresses"] == []
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary


def test_an_empty_survey_has_zeroes():
    summary = summary_of([])
    assert [summary[measure] for measure in MEASURES] == [exactly(0)] * 4
    assert summary["by"]["vendor"] == []


def test_a_crowded_address_has_the_published_values():
    summary = summary_of(crowded_address())
    expected = {"seen": 801, "estimate": 33951.95, "low": 18882.72, "high": 35037.83}
    expected |= {"ci_low": expected["low"], "ci_high": expected["high"]}
    assert summary["active_sites"] == pytest.approx(expected, abs=0.005)
    assert summary["content_sites"] == summary["active_sites"]
    assert summary["sites"]["estimate"] == pytest.approx(42_500)
    [wide] = summary["wide_addresses"]
    assert (wide["ip"], wide["names"], wide["sampled_families"]) == ("192.0.2.1", 42_500, 999)
    figures = [wide["floor"], wide["estimate"], wide["ceiling"]]
    assert figures == pytest.approx([18882.72, 33951.95, 35037.83], abs=0.005)


def test_a_class_has_its_share_of_the_undrawn_names_and_varies_by_family():
    drawn = (4, 4000)
    rows = [site("a.com", drawn=drawn), site("www.a.com", drawn=drawn), site("b.com", drawn=drawn)]
    rows += [site("c.com", drawn=drawn, vendor="Apache"), dead("d.com", drawn=drawn), *others(drawn)]
    # nginx has 3 of the 5 drawn names. The families' residuals are 0.8, 0.4, -0.6 and -0.6.
    unseen, variance = 3996 * 3 / 5, 4000 * 3996 * (1.52 / 3) / 4
    found = rows_of(summary_of(rows), "vendor")["nginx"]["sites"]
    assert (found["seen"], found["estimate"]) == (3, pytest.approx(3 + unseen))
    assert found["high"] == pytest.approx(min(3999, 3 + gamma(unseen, variance, 999 * 5 / 4)[1]))
    assert found["low"] < found["estimate"] - variance**0.5


def test_a_lone_family_says_little_of_the_others():
    rows = [site("a.com", drawn=(1, 5)), site("www.a.com", drawn=(1, 5)), *others((1, 5)), *filler(500)]
    assert summary_of(rows)["sites"] == exactly(6) | {"seen": 2, "low": 2, "ci_low": 2}


def test_a_row_is_not_widened_by_an_address_where_it_has_no_name():
    rows = [site("a.com", "x", drawn=(2, 200)), site("b.net", "y", ip="192.0.2.2", vendor="Caddy")]
    assert count_of(rows_of(summary_of(rows + filler(500)), "vendor")["Caddy"]["active_sites"]) == exactly(1)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([blocked("a.com")], [1, 1, 1, 1]),
        ([blocked("a.com"), blocked("www.a.com")], [2, 1, 1, 1]),
        ([blocked("a.com"), blocked("www.a.com", ip="192.0.2.2")], [2, 1, 2, 2]),
        ([blocked("a.com"), site("www.a.com", "x", content=None)], [2, 1, 1, 0]),
        ([site("a.com", "x"), blocked("www.a.com")], [2, 1, 1, 1]),
        ([site("a.com", "x"), blocked("one.a.com"), blocked("two.a.com")], [3, 1, 3, 3]),
        ([unresolved("a.com"), unresolved("www.a.com")], [2, 1, 1, 1]),
        ([site("a.com"), unresolved("shop.a.com")], [2, 1, 1, 1]),
        ([dead("a.com"), dead("shop.a.com", could_not_tell=True)], [1, 0, 1, 1]),
        ([unresolved("a.com", heads_domain=False), dead("www.a.com", heads_domain=True)], [1, 1, 1, 1]),
    ],
)
def test_inconclusive_names_raise_the_upper_bounds_by_what_they_may_hide(rows, expected):
    assert highs(summary_of(rows + filler(9))) == expected


def test_a_silent_family_adds_its_weight_to_the_ceiling_and_nothing_to_the_estimate():
    drawn = (30, 300)
    alike = [site(f"alike{n}.com", "x", drawn=drawn) for n in range(29)]
    told = [*alike, *others(drawn)]
    redirected = summary_of([*told, site("c.com", drawn=drawn)])["active_sites"]
    silent = summary_of([*told, blocked("c.com", drawn=drawn)])["active_sites"]
    assert silent == pytest.approx(redirected | {"high": redirected["high"] + 10})


def test_an_inconclusive_name_widens_its_own_row_or_every_row_where_that_is_unknown():
    rows = [site("a.com", "x"), site("b.net", "y", vendor="Apache"), blocked("c.com"), unresolved("d.net")]
    summary = summary_of(rows + filler(9))
    assert summary["could_not_tell"] == 2
    assert summary["could_not_tell_by_reason"] == {"robots": 1, "servfail": 1}
    vendors, suffixes = rows_of(summary, "vendor"), rows_of(summary, "suffix")
    assert {key: highs(row) for key, row in vendors.items()} == {"nginx": [3] * 4, "Apache": [2] * 4}
    assert {key: highs(row) for key, row in suffixes.items()} == {"com": [2] * 4, "net": [2] * 4}
    assert highs(rows_of(summary, "os")["unknown"]) == [4] * 4
    assert count_of(rows_of(summary, "category")["content"]["active_sites"]) == exactly(2) | {"high": 4}


def test_a_suffix_counts_the_structures_that_its_own_names_bear():
    rows = [site("gov.uk", "x"), site("a.gov.uk", "y"), site("notgov.uk", "z", priority=0.1)]
    summary = summary_of([*rows, site("b.gov.uk", "z")], domain="gov.uk")
    assert (summary["names"], summary["sites"], summary["active_sites"]) == (3, exactly(3), exactly(2))
    assert summary_of(rows, domain="%' OR '1")["names"] == 0


def test_a_suffix_that_the_sample_missed_is_not_called_empty():
    rows = [site("a.com", "x", drawn=(2, 90)), *(undrawn(f"{n}.net", drawn=(2, 90)) for n in range(5))]
    summary = summary_of(rows, domain="net")
    assert summary["sites"] == exactly(5) | {"seen": 0, "low": 0, "ci_low": 0}
    assert [address["ceiling"] for address in summary["wide_addresses"]] == [5]


def test_a_heavy_name_does_not_make_a_suffix_larger_than_its_list():
    summary = summary_of([site("a.com", "x", drawn=(2, 900)), undrawn("b.com", drawn=(2, 900))], domain="com")
    assert summary["sites"]["estimate"] == summary["sites"]["high"] == 2
    assert summary["sites"]["low"] < 1.1


def test_the_five_widest_addresses_come_widest_first():
    rows = []
    for size in range(10, 80, 10):
        where = {"ip": f"192.0.2.{size}", "drawn": (1, size)}
        rows += [site(f"a{size}.com", "x", **where)]
        rows += [undrawn(f"b{size}-{n}.com", **where) for n in range(size - 1)]
    assert [address["names"] for address in summary_of(rows)["wide_addresses"]] == [70, 60, 50, 40, 30]


def test_any_column_breaks_the_figures_down():
    rows = [site("a.com", Registrar="O'Neil"), site("b.com", Registrar="")]
    summary = summary_of(rows, by=["REGISTRAR", "vendor", "families", "ip"])
    assert list(summary["by"])[8:] == ["Registrar", "families", "ip"]
    assert list(rows_of(summary, "Registrar")) == ["O'Neil", "unknown"]
    assert list(rows_of(summary, "families")) == ["1"]


def test_an_unknown_column_is_refused_with_the_choices():
    with pytest.raises(InputError, match=r"'hoster'.*network"):
        summary_of([], by=["hoster"])


@st.composite
def surveys(draw):
    rows = []
    for address in range(draw(st.integers(1, 3))):
        m = draw(st.integers(1, 5))
        families = m + draw(st.sampled_from([0, 1, 7, 60]))
        where = {"ip": f"192.0.2.{address}", "drawn": (m, families)}
        rows += [undrawn(f"u{address}-{n}.org", **where) for n in range(families - m)]
        for family in range(m):
            for prefix in draw(st.sampled_from([[""], ["", "www."], ["", "www.", "shop."]])):
                host = f"{prefix}f{address}-{family}.{'com' if family % 2 else 'net'}"
                page, vendor = draw(st.sampled_from([*"abcd", None])), draw(st.sampled_from(["A", "B", None]))
                fates = [site(host, page, vendor=vendor, **where), blocked(host, vendor=vendor, **where)]
                rows.append(draw(st.sampled_from([fates[0], *fates, dead(host, **where), unresolved(host)])))
    return rows


@settings(max_examples=30)
@given(surveys())
@pytest.mark.long
def test_estimates_add_up_over_rows_and_bounds_are_in_order(rows):
    summary = summary_of(rows)
    del summary["by"]["redirect"]  # it holds redirects only
    for measure in MEASURES:
        for table in ([summary], *summary["by"].values()):
            figures = [row[measure] for row in table]
            assert sum(each["estimate"] for each in figures) == pytest.approx(summary[measure]["estimate"])
            for each in figures:
                assert each["seen"] <= each["low"] <= each["estimate"] <= each["high"] <= len(rows)
