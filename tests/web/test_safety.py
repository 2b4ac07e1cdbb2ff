"""Other origins, the guard, the limits, and what a public explorer keeps to itself."""

import re

import pytest

from harness.explorer import serving
from tests.report.pages import Report
from tests.web.visitors import NAMES, Visitor, settings
from webcensus.web.endpoint import Refusal
from webcensus.web.explorer import add_name
from webcensus.web.security import CROWD, WINDOW, RateLimit


@pytest.fixture(scope="module")
def stranger(root, lab):
    with serving(settings(root, lab, public=True, allow_host=("census.example",))) as url:
        yield Visitor(url)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://elsewhere.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_origin_changes_nothing(owner, root, lab, headers):
    asked = len(lab.log.queries)
    for path in ("/lookup", "/add", "/audit", "/api/lookup", "/api/add", "/api/audit"):
        fields = {"deep": "yes"} if "audit" in path else {}
        assert owner.post(path, headers, name="shop.test", **fields).status == 403
    assert ((root / "added.txt").read_text(), len(lab.log.queries)) == ("", asked)
    assert owner.api("/audit")["labelled"] == 0


def test_a_link_neither_dials_out_nor_adds(owner, lab):
    asked = len(lab.log.queries)
    assert 'value="shop.test"' in owner.get("/lookup", name="shop.test").text
    assert [owner.get(path, name="shop.test").status for path in ("/add", "/api/lookup")] == [405, 405]
    assert len(lab.log.queries) == asked


def test_only_allowed_host_names_are_answered(stranger):
    hosts = ("census.example", "localhost:80", "[::1]:80", "rebound.test", "localhost.rebound.test")
    statuses = [stranger.send("GET", "/surveys", headers={"Host": host}).status for host in hosts]
    assert statuses == [200, 200, 200, 421, 421]


def test_look_ups_pass_the_guard_and_are_limited(root, lab, tmp_path):
    (tmp_path / "optouts").write_text("shop.test\n")
    network = {"within": "127.1.0.0/16", "exclude": tmp_path / "optouts"}
    with serving(settings(root, lab, network, lookups=2)) as url:
        visitor = Visitor(url)
        fenced, excluded, third = (
            visitor.post("/api/lookup", name=name) for name in ("fenced.test", "shop.test", "fresh.test")
        )
        assert visitor.post("/api/add", name="www.shop.test").status == 403
    assert [it.json["facts"]["outcome"] for it in (fenced, excluded)] == ["out_of_range", "excluded"]
    assert (third.status, 0 < int(third.headers["Retry-After"]) <= WINDOW) == (429, True)
    assert not any(lab.log.connections[ip] for ip in ("127.9.0.1", "127.1.0.3"))


def test_the_limit_holds_for_a_subscriber_and_for_a_crowd_and_passes():
    now = [0.0]
    limit = RateLimit(1, "look-ups", lambda: now[0])
    limit.spend("2001:db8::1")
    with pytest.raises(Refusal, match="in 60 s"):
        limit.spend("2001:db8::2")
    for number in range(1, CROWD):
        limit.spend(f"192.0.2.{number}")
    with pytest.raises(Refusal):
        limit.spend("192.0.2.200")
    now[0] = WINDOW
    limit.spend("2001:db8::2")


def test_a_name_is_added_once_to_a_list_that_a_person_edited(tmp_path):
    path = tmp_path / "added.txt"
    path.write_text("a.test\r\nb.test")
    for name in ("a.test", "c.test", "c.test"):
        add_name(path, name)
    assert path.read_text().split() == ["a.test", "b.test", "c.test"]


def test_a_public_explorer_names_no_site(stranger):
    network = stranger.api("/networks")["rows"][0]["key"]
    vendors = [row["key"] for row in stranger.api("/vendors")["rows"]]
    assert sorted(vendors) == ["Apache", "nginx", "others"]
    pages = [(path, {}) for path in ("/report", "/changes", "/vendors", "/networks", "/surveys")]
    pages += [
        ("/network", {"key": network}),
        *(("/vendor", {"key": it}) for it in vendors),
    ]
    for path, query in pages:
        for answer in (stranger.get(path, **query), stranger.get(f"/api{path}", **query)):
            assert answer.status == 200, path
            shown = Report(answer.text).everything
            assert [name for name in NAMES if name in shown] == [], path
            assert not re.search(r'href="/(site|address|audit)', shown)


def test_a_public_explorer_does_not_tell_whether_a_name_is_listed(stranger):
    for path in ("/sites?q={}", "/site/{}", "/report?domain={}", "/changes?domain={}", "/vendors?domain={}"):
        for prefix in ("", "/api"):
            assert {
                stranger.send("GET", prefix + path.format(it)).status for it in ("secret.test", "x.test")
            } == {403}
    assert stranger.get("/vendor", key="secret.test").status == 404
    assert stranger.api("/vendors", q="secret")["rows"] == []
    assert stranger.get("/address/127.1.0.1").status == 403
    assert stranger.post("/api/lookup", name="plain0.test").json["history"] == []
    assert stranger.api("/summary", domain="org")["names"] == 1


def test_list_sites_opens_the_lists_and_not_the_audit(root, lab):
    with serving(settings(root, lab, public=True, list_sites=True, lookups=0)) as url:
        visitor = Visitor(url)
        assert visitor.hosts(q="secret") == ["secret.test"]
        assert visitor.get("/audit").status == 403
        assert visitor.post("/api/audit", name="shop.test", deep="yes").status == 403
        assert visitor.post("/api/lookup", name="shop.test").status == 403
        assert not {"/api/audit", "/api/add"} & visitor.api("/openapi.json")["paths"].keys()
