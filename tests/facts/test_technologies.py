import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import webcensus
from harness.technologies import compared
from tests.docs.cited import assert_cited
from webcensus.errors import InputError
from webcensus.facts import sieve
from webcensus.facts.core.observation import Headers
from webcensus.facts.core.own import load_registry
from webcensus.facts.technologies.fact import technologies
from webcensus.facts.technologies.rules import RELATIONS, TECHNOLOGIES, checked_rule


def found(html="", headers="", rules=(), url="http://a.test/", redirects=()):
    site = webcensus.Observation(
        pages=[webcensus.read_page(html.encode(), url)],
        headers=Headers(headers),
        redirects=list(map(Headers, redirects)),
    )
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
        (
            "<!-- This website is powered by TYPO3 --><script src=/wp-content/a.js></script>",
            "",
            ("TYPO3", None, None),
        ),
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


def scripts(*urls):
    return "".join(f'<script src="{url}"></script>' for url in urls)


TYPO3 = scripts("/typo3temp/a.js")
THEME = [f"//agency.test/wp-content/themes/x/{name}.js" for name in "abc"]
MAGENTO = '<script type="text/x-magento-init">{}</script>'
TAG_MANAGER = "w[l].push({'gtm.start': 1})"


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (scripts("//static.acme.test/wp-content/a.js"), "PHP, WordPress"),
        (TYPO3 + scripts("//acme-cdn.test/wp-content/a.js"), "PHP, TYPO3, WordPress"),
        (scripts("//proxy.test/x/www.acme.test/wp-content/a.js"), "PHP, WordPress"),
        (scripts("//d1.cloudfront.net/wp-content/a.js"), "PHP, WordPress"),
        (scripts("//c0.wp.com/c/6.4/wp-includes/a.js"), "PHP, WordPress"),
        (scripts(*THEME), "PHP, WordPress"),
        (
            scripts("/wp-includes/a.js", "//x.b-cdn.net/plugins/woocommerce/a.js"),
            "PHP, WooCommerce, WordPress",
        ),
        (scripts("//static.parastorage.com/a.js"), "Wix"),
        (scripts("//cdn.shopify.com/s/files/1/2/t/3/assets/theme.js"), "Shopify"),
        (TYPO3 + scripts("//app.ecwid.com/script.js"), "Ecwid, PHP, TYPO3"),
        # Badges and widgets.
        (scripts("//other.test/wp-content/plugins/contact-form-7/a.js?site=acme.test/"), ""),
        (scripts("//not-acme.test/wp-content/a.js", "//cdn.other.test/_next/static/a.js"), ""),
        (scripts("//other.test/wp-includes/jquery.js"), "jQuery"),
        (scripts("/a.js", "/b.js", "//d1.cloudfront.net/wp-content/a.js"), ""),
        (scripts("/a.js", *THEME), ""),
        (TYPO3 + scripts("//d1.cloudfront.net/wp-content/plugins/woocommerce/a.js"), "PHP, TYPO3"),
        (TYPO3 + scripts("//cdn.shopify.com/s/files/1/button.js"), "PHP, TYPO3"),
        (scripts("//cdn.shopify.com/shopifycloud/shop-js/client.js"), ""),
        # Prose, samples and comments.
        (MAGENTO, "Magento, PHP"),
        (f"<pre>{MAGENTO.replace('<', '&lt;')}</pre>", ""),
        (f"<textarea>{MAGENTO}</textarea>", ""),
        (f"<!-- <p>old</p> {MAGENTO} -->", ""),
        (f"<!-- {MAGENTO} --> żółć {MAGENTO}", "Magento, PHP"),
        (f"<script>a = '<!--'</script>{MAGENTO}", "Magento, PHP"),
        (f'<meta name=description content="Why {TAG_MANAGER}"><img alt="{TAG_MANAGER}">', ""),
        (f'<script type="application/ld+json">{{"text": "{TAG_MANAGER}"}}</script>', ""),
        ('<a href="https://embed.tawk.to/1">chat</a> Powered by nopCommerce', ""),
        (f"<script>\n // {TAG_MANAGER}\n /* a\n{TAG_MANAGER} */</script>", ""),
        (f"<SCRIPT><!--\n/* a */ b = '//c/*'; {TAG_MANAGER}\n//--></SCRIPT>", "Google Tag Manager"),
        ("<style>a{--tw-shadow:0}</style><app-root></app-root>", "Angular, Tailwind CSS"),
        ("<!-- This website is powered by TYPO3 -->", "PHP, TYPO3"),
        ("<p>This website is powered by TYPO3", ""),
        # Files that are loaded late.
        (
            '<script type=rocketlazyloadscript data-rocket-src="//www.googletagmanager.com/gtag/js?id=G-1"></script>',
            "Google Analytics, Google tag",
        ),
        ('<script type=text/plain data-cmplz-src="//js.stripe.com/v3"> </script>', "Stripe"),
        ('<script src="data:text/javascript," data-lazy-src="/jquery.js"></script>', "jQuery"),
        ('<link rel=stylesheet data-href="//fonts.googleapis.com/css">', "Google Fonts"),
    ],
)
def test_a_sign_counts_where_it_is_the_sites_own(html, expected):
    assert ", ".join(found(html, url="https://www.acme.test/").technologies) == expected


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ("set-cookie: XSRF-TOKEN=\nset-cookie: shop-session=", "Laravel, PHP"),
        ("set-cookie: XSRF-TOKEN=\nset-cookie: __Host-shop_session=; secure", "Laravel, PHP"),
        ("set-cookie: XSRF-TOKEN=\nset-cookie: _shop_session=", ""),
        ("set-cookie: XSRF-TOKEN=\nset-cookie: adonis-session=", "AdonisJS"),
        ("set-cookie: XSRF-TOKEN=", ""),
        ("set-cookie: shop-session=", ""),
        ("x-powered-by: Express, Phusion Passenger(R) 6.0.23", "Express, Phusion Passenger"),
        ("x-powered-by: PleskWin,ASP.NET", "ASP.NET"),
    ],
)
def test_headers_count_on_the_page_and_on_the_way_to_it(headers, expected):
    assert ", ".join(found(headers=headers).technologies) == expected
    assert ", ".join(found(redirects=headers.split("\n")).technologies) == expected


def test_the_page_outranks_a_redirect():
    it = found(TYPO3, "x-powered-by: PHP/8.3", redirects=["server: Squarespace\nx-powered-by: PHP/5.6"])
    assert (it.cms, it.technology_versions) == ("TYPO3", ["PHP 8.3"])
    assert 'Squarespace: header server of a redirect has "Squarespace"' in it.technology_evidence


@pytest.mark.parametrize(
    ("generators", "path", "expected"),
    [
        (["WordPress Download Manager 3.2", "WordPress 6.4.2"], "", ("WordPress", "6.4.2")),
        (["Backdrop CMS 1 (https://backdropcms.org)"], "/core/misc/drupal.js", ("Backdrop", "1")),
        (["ClassicPress 2.1"], "/wp-content/plugins/contact-form-7/a.js", ("ClassicPress", "2.1")),
    ],
)
def test_what_a_site_says_of_itself_outranks_a_path(generators, path, expected):
    it = found("".join(f'<meta name=generator content="{text}">' for text in generators) + scripts(path))
    assert it[:2] == expected
    assert {"Drupal", "WordPress"} & {*it.technologies} <= {it.cms}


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


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"B": {"html": "one", "excludes": "A"}, "A": {"scriptSrc": "lib", "excludes": "B"}}, ["B"]),
        ({"A": {"html": "one", "excludes": "B"}, "B": {"html": "two", "implies": "C"}}, ["A"]),
        (
            {
                "A": {"html": "one", "excludes": "B"},
                "B": {"html": "two"},
                "C": {"html": "two", "requires": "B"},
            },
            ["A"],
        ),
        (
            {
                "A": {"html": "one", "excludes": "B"},
                "B": {"html": "two", "excludes": "C"},
                "C": {"html": "two"},
            },
            ["A", "C"],
        ),
        (
            {"A": {"html": "one", "implies": "B"}, "B": {"excludes": "C"}, "C": {"html": "two"}},
            ["A", "B", "C"],
        ),
        ({"A": {"html": "one", "excludes": "B"}, "C": {"html": "two", "implies": "B"}}, ["A", "B", "C"]),
        ({"A": {"html": "one", "implies": r"M\;version:2"}}, ["A", "M 2"]),
        ({"A": {"scriptSrc": r"lib-([\d.]+)\.js\;version:\1"}}, ["A 4.2.1"]),
        ({"A": {"scriptSrc": r"lib-(4)\;version:\1", "html": r"v([\d.]+)\;version:\1"}}, ["A 5.0"]),
        ({"A": {"scriptSrc": r"lib\;confidence:20"}}, ["A"]),
    ],
)
def test_a_set_is_resolved_as_wappalyzer_does(tmp_path, rules, expected):
    (tmp_path / "set.json").write_text(json.dumps(rules))
    it = found(scripts("lib-4.js", "lib-4.2.1.js", "lib-1700000000.js") + "one two v5.0", rules=[tmp_path])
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
