import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import webcensus
from harness.technologies import compared
from tests.docs.cited import assert_cited
from webcensus.errors import InputError
from webcensus.facts.core.observation import Headers
from webcensus.facts.core.own import load_registry
from webcensus.facts.technologies import sieve
from webcensus.facts.technologies.fact import technologies
from webcensus.facts.technologies.rules import RELATIONS, TECHNOLOGIES, checked_rule


def found(html="", headers="", rules=(), url="http://a.test/"):
    site = webcensus.Observation(pages=[webcensus.read_page(html.encode(), url)], headers=Headers(headers))
    with load_registry(map(str, rules)).rules.in_force():
        return technologies(site)


def test_the_built_in_rules_are_sound_and_each_has_a_needle():
    rules = list(map(checked_rule, TECHNOLOGIES.rows))
    names = {it.name for it in rules}
    assert {it.key for it in rules if it.place in RELATIONS} <= names
    assert len({(it.name, it.kind) for it in rules}) == len(names)
    assert [it for it in rules if not it.key and min(map(len, sieve.of_pattern(it.pattern))) < 3] == []
    assert_cited(f"know {len(names)} technologies")


@pytest.mark.parametrize(
    ("html", "headers", "expected"),
    [
        ('<META NAME=Generator CONTENT="WordPress 6.7.1">', "", ("WordPress", "6.7.1", None)),
        (
            '<script src="/wp-content/plugins/woocommerce/a.js"></script>',
            "",
            ("WordPress", None, "WooCommerce"),
        ),
        ("", "x-generator: Drupal 10 (https://www.drupal.org)", ("Drupal", "10", None)),
        ("", "set-cookie: BITRIX_SM_GUEST_ID=7; path=/", ("Bitrix", None, None)),
        ("", "set-cookie: PrestaShop-1a2b=x", (None, None, "PrestaShop")),
        ('<link rel=stylesheet href="https://cdn.myshoptet.com/a.css">', "", (None, None, "Shoptet")),
        ('<div data-tilda-project-id="1">', "", ("Tilda", None, None)),
        (
            '<meta name=generator content="Wix.com"><script src=//b.test/wp-content/a.js></script>',
            "",
            ("Wix", None, None),
        ),
        # A mention, a borrowed picture or a hint to the browser is no use of a product.
        (
            '<p>We left WordPress and /wp-content/ for Drupal <img src="//b.test/wp-content/a.png">',
            "",
            (None,) * 3,
        ),
        ('<link rel=dns-prefetch href="//cdn.shopify.com/s/">', "x-note: x-shopid: 1", (None,) * 3),
    ],
)
def test_platforms(html, headers, expected):
    assert found(html, headers)[:3] == expected


def test_each_finding_has_its_evidence_and_no_cookie_gives_its_value():
    it = found('<script src="/js/jquery-3.7.1.min.js"></script>', "set-cookie: laravel_session=secret")
    assert it.technologies == ["jQuery", "Laravel", "PHP"]
    assert it.technology_versions == ["jQuery 3.7.1"]
    assert it.technology_kinds == ["framework", "library", "programming language"]
    assert it.technology_evidence == [
        'jQuery: file has "/jquery-3.7.1.min.js"',
        "Laravel: cookie laravel_session",
        "PHP: implied by Laravel",
    ]


def test_a_sign_is_found_behind_others_that_only_look_like_it():
    near_misses = f'<p>ng-version="x" {"text " * 400}' * 20
    assert found(f'{near_misses}<div ng-version="17.1.0">').technology_versions == ["Angular 17.1.0"]


_PATTERNS = st.recursive(
    st.sampled_from(["a", "ab", "B", "[ab]", "[^a]", ".", r"\b", "é", "(?!a)", ""]),
    lambda inner: st.tuples(
        inner, inner, st.sampled_from(["{}{}", "({}|{})", "(?:{})?{}", "({})+{}", "({})*{}"])
    ).map(lambda it: it[2].format(*it[:2])),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(_PATTERNS, st.text("abAé ", max_size=7))
def test_a_match_always_holds_a_needle(pattern, text):
    match = re.search(pattern, text, re.IGNORECASE)
    assert match is None or any(it in match[0].lower() for it in sieve.of_pattern(pattern))


def test_a_rule_file_of_your_own(tmp_path):
    (tmp_path / "technologies.csv").write_text(
        "Name;Kind;Place;Pattern\n"
        "Quill;CMS;meta;generator: ^quill ([\\d.]+)\nQuill;;implies;PHP\nInk;;element;div.ink\n"
    )
    it = found('<meta name=generator content="Quill 2.1"><div class="a ink">', rules=[tmp_path])
    assert (it.cms, it.cms_version, it.technologies) == ("Quill", "2.1", ["Ink", "PHP", "Quill"])


SET = {
    "Alfa": {
        "cats": [1],
        "meta": {"Generator": r"^Alfa ?([\d.]+)?\;version:\1"},
        "implies": r"Bravo\;confidence:80",
    },
    "Bravo": {"cats": [27], "js": {"bravo": ""}},
    "Charlie": {"cats": [6], "scriptSrc": [r"charlie(-pro)?\.js\;version:\1?Pro:Free"], "excludes": "Delta"},
    "Delta": {"cats": [10], "html": "<!-- delta -->"},
    "Echo": {
        "cats": [],
        "dom": {"a.echo": {"attributes": {"href": r"v(\d)\;version:\1"}}},
        "requires": "Alfa",
    },
    "Foxtrot": {"cats": [5], "dom": "iframe[src*='fox.test'], b:not(.unseen) > .fox", "requiresCategory": 6},
    "Golf": {"cats": [5], "headers": {"X-Golf": ""}, "cookies": {"golf_*": ""}, "url": r"\.golf\.test"},
    "Hotel": {"cats": [5], "scripts": r"hotel\.init", "text": "Booked with Hotel"},
    "India": {
        "cats": [5],
        "html": [r"india-one\;confidence:30", r"india-two\;confidence:30", "(?<=a+)broken"],
    },
}


@pytest.fixture
def rule_set(tmp_path):
    (tmp_path / "set.json").write_text(json.dumps(SET))
    return tmp_path / "set.json"


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        (
            {"html": '<meta name=generator content="Alfa 3"><a class=echo href=/v2>'},
            ["Alfa 3", "Bravo", "Echo 2"],
        ),
        ({"html": "<a class=echo href=/v2><iframe src=//fox.test></iframe>a"}, []),
        (
            {"html": "<script src=charlie.js></script><!-- delta --><b><i class=fox>"},
            ["Charlie Free", "Foxtrot"],
        ),
        ({"html": "<!-- DELTA -->"}, ["Delta"]),
        ({"headers": "x-golf: 1"}, ["Golf"]),
        ({"headers": "set-cookie: Golf_7=a"}, ["Golf"]),
        ({"url": "http://my.golf.test/"}, ["Golf"]),
        ({"html": "<script>hotel.init()</script>"}, ["Hotel"]),
        ({"html": "<p>booked with Hotel"}, ["Hotel"]),
        ({"html": "<p>hotel.init india-one"}, []),
        ({"html": "<p>india-one india-two"}, ["India"]),
    ],
)
def test_a_set_in_wappalyzers_format(rule_set, page, expected):
    it = found(**page, rules=[rule_set])
    versioned = {each.split()[0]: each for each in it.technology_versions}
    assert [versioned.get(name, name) for name in it.technologies] == expected


def test_a_set_says_what_is_skipped_and_may_be_a_folder_or_wrapped(tmp_path, rule_set, caplog):
    (tmp_path / "repo" / "technologies").mkdir(parents=True)
    (tmp_path / "repo" / "categories.json").write_text('{"1": {"name": "CMS"}}')
    for name, rules in SET.items():
        (tmp_path / "repo" / "technologies" / f"{name[0]}.json").write_text(json.dumps({name: rules}))
    (tmp_path / "apps.JSON").write_text(json.dumps({"apps": SET, "categories": {}}), "utf-8-sig")
    loaded = [load_registry([str(it)]).rules for it in (rule_set, tmp_path / "repo", tmp_path / "apps.JSON")]
    assert loaded[0] == loaded[1] == loaded[2]
    assert "need a browser: 1 js" in caplog.text
    assert "1 unreadable" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not JSON"),
        ("[]", "no rule set"),
        ('{"a": {"b": 1}}', "no rule set"),
        ('{"A": {"meta": [3]}}', "'A'"),
    ],
)
def test_other_json_is_refused(tmp_path, text, cause):
    (tmp_path / "set.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_registry([str(tmp_path)])


# The products that the peer finds on five pages or more, with our name where it differs.
PEERS = (
    "WordPress, Adobe Experience Manager, Drupal, Sitecore, Wix, Progress Sitefinity, HubSpot CMS Hub, DNN, Joomla, "
    "Concrete CMS, Optimizely Content Management, Kentico CMS=Kentico, WooCommerce, Shopify, Magento, "
    "Salesforce Commerce Cloud, Google Tag Manager, Ensighten, Yottaa, Tealium, OneTrust, CookieYes, TrustArc, "
    "Cookiebot, Cookie Notice, Usercentrics, Osano, "
    "CrownPeak Universal Consent Platform=Crownpeak Universal Consent Platform"
)


def test_we_find_what_a_peer_finds_on_real_pages_but_for_its_errors(data):
    pages, names = (
        list(compared(data)),
        [(it.partition("=")[0], it.rpartition("=")[2]) for it in PEERS.split(", ")],
    )
    theirs = [(ours, page.ours) for name, ours in names for page in pages if name in page.peers]
    missed = [(name, it) for name, it in theirs if name not in it.technologies]
    # It takes Google's tag for the tag manager, whose host it shares, and one shop of Salesforce for Joomla.
    tags = [it for name, it in missed if name == "Google Tag Manager" and "Google tag" in it.technologies]
    others = [(name, it.shop) for name, it in missed if it not in tags or name != "Google Tag Manager"]
    assert others == [("Joomla", "Salesforce Commerce Cloud")]
    assert_cited(f"{len(theirs) - len(missed):,} of its {len(theirs):,} findings for the {len(names)} ")
    assert_cited(f"On {len(tags)} pages")
