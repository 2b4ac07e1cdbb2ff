"""HTTPS is judged by the listed name, and an authority has one row."""

import asyncio
import json

import pytest

from tests.scenarios import run_in
from webcensus.facts.core.registry import Registry
from webcensus.facts.https import https, one_spelling
from webcensus.lab import Certificate, Lab, Site, World, redirect
from webcensus.net.messages import Purpose
from webcensus.observe.archives.shards import _replay_own
from webcensus.observe.archives.stored import stored_pages
from webcensus.store.folder import Folder


def to_www(name):
    return {"/": redirect(f"https://www.{name}.test/")}


# Each `www.` forces HTTPS.
NAMES = {
    "open.test": (Site(https=to_www("open")), "offered"),
    "shut.test": (Site(https=to_www("shut"), http=to_www("shut")), "forced"),
    "bare.test": (Site(http=to_www("bare"), certificate=Certificate.NONE), "none"),
    "old.test": (Site(http=to_www("old"), certificate=Certificate.EXPIRED), "bad_certificate"),
    "own.test": (Site(certificate=Certificate.SELF_SIGNED), "bad_certificate"),
    "late.test": (Site(certificate=Certificate.EXPIRED), "bad_certificate"),
    "round.test": (Site(https={"/": redirect("http://round.test/")}, http=to_www("round")), "forced"),
    "deep.test": (
        Site(
            https={"/": redirect("/nl/"), "/nl/": Site().front},
            http={"/nl/": redirect("https://deep.test/nl/")},
        ),
        "offered",
    ),
}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    world = World()
    for n, (name, (site, _)) in enumerate(NAMES.items()):
        world.add(name, f"127.1.{n}.1", site)
        world.add(f"www.{name}", f"127.2.{n}.1", Site(http={"/": redirect(f"https://www.{name}/")}))
    with Lab(world) as lab:
        return run_in(lab, tmp_path_factory.mktemp("https"), NAMES, ask="http")


def test_the_names_own_front_page_is_asked_for_once_without_tls(result):
    assert {name: row["https"] for name, row in result.hosts.items()} == {
        name: value for name, (_, value) in NAMES.items()
    }
    plain = [(it.host, it.path) for it in result.requests if it.scheme == "http" and it.path != "/robots.txt"]
    assert sorted(plain) == [(name, "/") for name in sorted(NAMES)]


def test_a_page_that_came_without_tls_has_the_issuer_of_the_bad_certificate(result):
    assert result.facts("own.test", "final_url")[0].startswith("http:")
    assert result.facts("own.test", "issuer", "tls_version") == ("(not trusted)", None)
    assert result.hosts["late.test"]["issuer"] == result.hosts["open.test"]["issuer"]
    assert result.hosts["late.test"]["certificate_expires"] < result.hosts["open.test"]["certificate_expires"]


def test_an_analysis_does_not_guess_a_reply_that_an_older_journal_lacks(result):
    [(_, recorded)] = stored_pages(Folder.open(result.survey.path)).fronts({"open.test": ""})

    def judged():
        facts = json.loads(asyncio.run(_replay_own(recorded, Registry())).facts)
        return facts[https.declaration.key]

    assert judged() == ["offered"]
    replies = recorded.journal.replies
    [plain] = (request for request in replies if request.purpose is Purpose.PLAIN)
    replies[plain._replace(url=plain.url.replace("//", "//www."))] = replies.pop(plain)
    assert judged() is None


@pytest.mark.parametrize(
    ("spellings", "row"),
    [
        (["DigiCert Inc", "DigiCert, Inc.", "DIGICERT  INC."], "DigiCert Inc"),
        (["Google Trust Services LLC", "Google Trust Services"], "Google Trust Services"),
        (["cPanel, LLC", "cPanel, Inc."], "cPanel, Inc."),
        (["Let\N{RIGHT SINGLE QUOTATION MARK}s Encrypt"], "Let's Encrypt"),
        (["Small CA, Ltd.", "Small CA Ltd"], "Small CA Ltd"),
        (["Cert S.A.", "Cert SA"], "Cert SA"),
        (["Sakura Trust CO.,LTD.", "Sakura Trust Co., Ltd."], "Sakura Trust Co Ltd"),
        (["Visa"], "Visa"),
    ],
)
def test_an_authority_has_one_spelling(spellings, row):
    assert set(map(one_spelling, spellings)) == {row}
