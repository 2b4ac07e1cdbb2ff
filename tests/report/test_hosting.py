import pytest

from tests.report.surveys import blocked, crowded_address, dead, site, summary_of
from tests.report.test_figures import cells, shown
from tests.scenarios import count_of, exactly

HOSTER = {"network": "AS1 O'Host [b]", "country": "NL"}


@pytest.fixture(scope="module")
def summary():
    return summary_of(
        [
            *(site(f"parked{n}.net", "lot", ip="10.0.0.1", os="Linux", **HOSTER) for n in range(12)),
            *(site(f"own{n}.net", str(n), ip="10.0.0.2", os="Windows", **HOSTER) for n in range(3)),
            blocked("wall.net", ip="10.0.0.3", **HOSTER),
            site("moved.net", ip="10.0.0.4", category="redirect", redirect="elsewhere", network="AS2"),
            dead("gone.net", ip="10.0.0.5", network="AS3"),
            *(row | {"network": "AS4 Crowd", "country": "US"} for row in crowded_address()),
        ]
    )


def test_the_share_of_sites_that_are_active(summary):
    for column in ("network", "country"):
        crowd, hoster, _ = summary["by"][column]
        assert hoster["active_share"] == dict.fromkeys(["estimate", "low", "ci_low", "ci_high"], 4 / 16) | {
            "high": 5 / 16
        }
        assert crowd["active_share"]["estimate"] == pytest.approx(33951.95 / 42500)
        assert crowd["active_share"]["low"] < 0.45


def test_networks_by_os(summary):
    table = {
        each["key"]: {row["key"]: count_of(row["sites"]) for row in each["os"]}
        for each in summary["networks_by_os"]
    }
    assert list(table) == ["AS4 Crowd", HOSTER["network"], "AS2"]
    assert table[HOSTER["network"]] == {"Linux": exactly(12), "Windows": exactly(3), "unknown": exactly(1)}


def test_an_address_of_which_we_could_not_tell_is_not_called_empty(summary):
    assert [tuple(band.values())[:4] for band in summary["addresses_by_active_sites"]] == [
        ("0", 2, 0, 2),
        ("1", 1, 0, 12),
        ("2-9", 1, 0, 3),
        ("10000+", 1, 1, 42_500),
        ("could not tell", 1, 0, 1),
    ]


def test_the_top_addresses_have_bounds(summary):
    names, active = summary["addresses_with_most_names"], summary["addresses_with_most_active_sites"]
    assert [top["ip"] for top in active] == ["192.0.2.1", "10.0.0.2", "10.0.0.1"]
    assert list(active[0]["active_sites"].values()) == pytest.approx(
        [801, 33951.95, 18882.72, 35037.83, 18882.72, 35037.83], abs=0.01
    )
    assert names[1] == {"ip": "10.0.0.1", **HOSTER, "names": 12, "active_sites": exactly(1)}
    assert names[3]["active_sites"] == exactly(0) | {"high": 1}


def test_only_redirects_are_split_by_destination(summary):
    assert [(row["key"], row["sites"]["seen"]) for row in summary["by"]["redirect"]] == [("elsewhere", 1)]


def test_as_text(summary):
    brief, full = cells(shown(summary)), cells(shown(summary, by=["network"], width=100))
    assert [HOSTER["network"], "16", "<0.1%", "4", "25%"] in brief
    assert ["NL", "16", "<0.1%", "4", "25%"] in brief
    assert [HOSTER["network"], "12", "3", "1"] in full
    assert ["For 1 of the addresses, the row is an estimate from a sample."] in full
    assert ["2-9", "1", "16.7%", "3", "<0.1%"] in full
    assert full.count(["192.0.2.1", "AS4 Crowd", "42,500", "33,952", "18,882 to 35,038"]) == 2


def test_a_system_has_no_more_active_sites_than_sites():
    rows = summary_of([site("a.net", "a", os="Linux"), *(blocked(f"{n}.org") for n in range(5))])["by"]["os"]
    assert [(row["key"], row["active_sites"]["high"]) for row in rows] == [("unknown", 5), ("Linux", 1)]
