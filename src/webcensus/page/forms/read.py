"""A parsed page to its forms: what kind each is, when two are one form, and when they query one database."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from turbohtml import Document

from webcensus.page.forms.form import BUTTONS, TYPED, Field, Form, FormKind, concepts_of
from webcensus.page.forms.markup import Markup, read_markup
from webcensus.page.parsed import Parsed
from webcensus.page.tree import encoding_named
from webcensus.page.urls import host_of, output_encoding, resolve_url
from webcensus.page.words import BIAS, at_least, logistic, words_of
from webcensus.rulefiles import read_rows
from webcensus.www import without_www

# What the classifier sees of a form: its shape, and the concepts in each part of it and of its page.
# No feature holds a word of the page, so the model fits every language of the lexicon and names no site.

_ENGINE = re.compile(
    r"(?:(?:www|cse|search|go|nova|html|lite|site)\.)?"
    r"(?:(?:google|yandex|yahoo)\.(?:com?\.)?\w+|(?:bing|duckduckgo|baidu|sogou|naver|startpage|qwant)\.com"
    r"|ya\.ru|ecosia\.org|seznam\.cz)|go\.mail\.ru|nova\.rambler\.ru"
)
_QUERY_FIELDS = frozenset({"q", "as_q", "text", "p", "query", "wd", "words"})
_ENGINE_FIELDS = frozenset({"cx", "cof", "sitesearch", "as_sitesearch", "searchid"})
_CMS_FIELDS = frozenset({"keys", "search_block_form", "search_api_fulltext", "searchword", "tx_solr[q]"})
_RECORDS = frozenset(
    {"shop", "product", "catalog", "price", "travel", "listing", "registry", "library", "attribute", "code"}
)
_PAGES = frozenset({"site", "forum", "news", "about"})
_SEEKING = frozenset({"search", "query", "filter"})
_SENDING = frozenset({"login", "password", "signup", "subscribe", "message", "email", "vote", "cart"})
_SHOWS_RECORDS = frozenset({"button:show", "method=get", "label:RECORDS"})
_GROUPS = {"RECORDS": _RECORDS, "PAGES": _PAGES, "SEEKING": _SEEKING, "SENDING": _SENDING}
_REGISTER = re.compile(r"\b(?:regist(?:ers?|ration)|rejestru?|регистр(?:а|аци[ия])?)\b", re.IGNORECASE)
_SHAPES = {"search": "text", "tel": "text", "url": "text", "range": "number", "month": "date"}


def goes_to_engine(markup: Markup, action: str | None) -> bool:
    """Whether it is a box for a web search engine, by its address or by the fields of a hosted search."""
    if not any(field.type in TYPED for field in markup.fields):
        return False
    names = {field.name for field in markup.fields}
    if _ENGINE.fullmatch(host_of(action or "") or "") and names & _QUERY_FIELDS:
        return True
    return bool(names & {"q", "text"}) and bool(names & _ENGINE_FIELDS)


def features_of(markup: Markup, action: str | None, url: str, title: str, around: set[str]) -> set[str]:
    entered = [field for field in markup.fields if field.is_entered]
    buttons = [field for field in markup.fields if field.type in BUTTONS]
    hidden = [field for field in markup.fields if field.type == "hidden"]
    target = unquote(markup.action or "")
    parts = {
        "action": re.sub(r"^(?:https?:)?//[^/]*", "", target),
        "form": markup.names,
        "name": " ".join(field.name for field in entered),
        "id": " ".join([markup.field_names, *(field.name for field in buttons)]),
        "label": " ".join(f"{field.label} {field.value if field.type in TYPED else ''}" for field in entered),
        "button": " ".join(field.label for field in buttons),
        "hidden": " ".join(f"{field.name} {field.value[:30]}" for field in hidden),
        "option": " ".join(text for field in entered for _, text in field.options[:4]),
        "text": markup.text,
        "title": title,
        "url": unquote(url).partition("//")[2],
    }
    if _signs_nobody_up(markup, entered, parts):
        parts = {part: _REGISTER.sub("registry", text) for part, text in parts.items()}
    found = {part: _with_groups(concepts_of(text)) for part, text in parts.items()}
    found["shown"] = found["label"] | found["button"] | found["text"]
    found["code"] = found["action"] | found["form"] | found["name"] | found["id"]
    found["any"] = found["shown"] | found["code"]
    found["page"] = found["title"] | found["url"]
    features = {f"{part}:{concept}" for part, concepts in found.items() for concept in concepts}
    for group in _GROUPS:
        features |= at_least(f"parts_{group}", sum(group in found[part] for part in parts), (2, 3, 4))
    features |= around | _shape(entered) | {f"method={markup.method}"}
    if markup.place is None:
        features.add("no_form")
    if not buttons:
        features.add("no_button")
    if len(entered) == 1 and entered[0].name == "s" and not hidden:
        features.add("blog_box")  # WordPress's search of posts.
    if {field.name for field in entered} & _CMS_FIELDS:
        features.add("cms_box")
    if goes_to_engine(markup, action):
        features.add("engine")
    return features | _combinations(features)


def _signs_nobody_up(markup: Markup, entered: list[Field], parts: dict[str, str]) -> bool:
    """A look-up that asks for no way to know or reach a person. There "register" is a list of records."""
    button = concepts_of(parts["button"])
    looks_up = "search" in button or ("show" in button and markup.method == "get")
    asks = concepts_of(f"{parts['name']} {parts['label']}") | {field.type for field in entered}
    return looks_up and asks.isdisjoint({"login", "password", "email", "tel", "textarea"})


def _combinations(features: set[str]) -> set[str]:
    """What holds only of features together, which a linear model cannot find by itself."""
    fields_send = features & {"label:SENDING", "name:SENDING", "password>=1", "textarea>=1", "email>=1"}
    sends = fields_send or "shown:SENDING" in features
    # A form may wrap a toolbar, a list of results or a whole page, whose words say less than its fields' own.
    asks_for_records = "label:RECORDS" in features and not fields_send
    several = "entered>=2" in features
    # Themes give every box classes such as `form-item`, so only what a visitor reads and the server gets is trusted.
    own_records = features & {"shown:RECORDS", "name:RECORDS", "action:RECORDS", "form:RECORDS"}
    own_records |= features & {"shown:category", "shown:place", "shown:person", "hidden:product"}
    has_more = features & {"entered>=3", "select>=1", "date>=1", "number>=1", "text>=2"}
    is_box = "text>=1" in features and not has_more
    of_pages = features & {"blog_box", "cms_box", "no_form"}
    # A title that names goods counts where the page is too small to show that it is no shop.
    # "Search this site" finds goods in a shop, and pages elsewhere.
    in_title = "page:shop" if of_pages or "label:PAGES" in features else "page:RECORDS"
    page_records = in_title in features and "around:no_shop" not in features and "no_form" not in features
    shop_box = is_box and "around:shop" in features and "any:SEEKING" in features and not of_pages
    shop_box = shop_box and not features & {"password>=1", "email>=1", "label:email"}
    # A finder of stores, dealers or offers asks where you are, and little else.
    finds_places = features & {"label:postcode", "name:postcode"} and not (sends or "entered>=5" in features)
    combinations = {
        "asks_only": not sends and features & {"button:SEEKING", "button:show"},
        "gets_records": not sends and several and own_records and "method=get" in features,
        "seeks_records": (asks_for_records or not sends)
        and several
        and own_records
        and ("button:search" in features or (not sends and features >= _SHOWS_RECORDS)),
        "names_records": is_box and features & {"label:RECORDS", "action:RECORDS"},
        "shop_box": shop_box,
        "platform_box": shop_box and "around:platform" in features,
        "finds_places": finds_places,
        "postcode_box": finds_places and not several and "no_form" not in features,
        "lone_box": is_box and not (own_records or page_records or shop_box or finds_places),
        # A content system's own search, or a box that only a script reads, must say itself that it finds records.
        "plain_box": of_pages and not features & {"label:RECORDS", "hidden:product"},
    }
    return {name for name, holds in combinations.items() if holds}


def _with_groups(concepts: set[str]) -> set[str]:
    """A rare concept borrows the weight of its group."""
    return concepts | {group for group, members in _GROUPS.items() if concepts & members}


def _shape(entered: list[Field]) -> set[str]:
    controls = {
        (_SHAPES.get(field.type, field.type), field.name or str(at)) for at, field in enumerate(entered)
    }
    counts = Counter(shape for shape, _ in controls)
    features = at_least("entered", len(controls), (1, 2, 3, 5, 8))
    for shape, count in counts.items():
        features |= at_least(shape, count, (1, 2, 4))
    features |= at_least("options", max((len(field.options) for field in entered), default=0), (5, 15))
    if len(controls) == 1:
        features.add(f"only={next(iter(counts))}")
    if any(field.type == "search" for field in entered):
        features.add("type=search")
    return features


# How shop platforms mark their pages. A plug-in's files alone do not count: sites that sell nothing load them too.
_PLATFORMS = (
    *(b"cdn.shopify.com", b"/cdn/shop/", b"/demandware.static/", b"/catalogsearch/", b"text/x-magento-init"),
    *(b"bigcommerce.com/s-", b"var prestashop", b'content="prestashop', b"route=checkout/cart"),
    *(b"cdn.myshoptet.com", b"/bundles/storefront/", b"idosell", b"shoper.pl", b"vtexassets.com"),
    *(b"/wcsstore/", b"cdn.webshopapp.com"),
)
_CART = re.compile(
    r"(?<![a-z])(?:(?:mini|shopping|my|view|show)[-_ ]?)?(?:cart|basket|bag(?!\s?[a-z]))(?![a-z])"
    r"|warenkorb|panier|carrito|carrello|carrinho|winkelwagen|koszyk|kosik|varukorg|sepet|korzina|корзина"
)
_PRICE = re.compile(
    r"[$€£¥]\s?\d|\d[.,]\d\d\s?(?:€|zł|zl\b|kč|pln|eur|kr\b)|\d\s?(?:₽|руб|грн|円)", re.IGNORECASE
)
_MOST_LINKS, _MANY_PRICES, _FULL_PAGE = 1500, 4, 15


def surroundings_of(document: Document, body: bytes) -> set[str]:
    """What a page says of itself, as features of each of its forms. In a shop, a bare search box finds products."""
    code = body.lower()
    elements = document.select("a, button")[:_MOST_LINKS]
    links = " ".join(
        f"{link.attr('href') or ''} {link.attr('class') or ''} {link.attr('aria-label') or ''}"[:300]
        for link in elements
    )
    without_scripts = re.sub(r"(?s)<script.*?</script", "", body.decode(errors="replace"))
    signs = {
        "around:platform": any(mark in code for mark in _PLATFORMS),
        "around:cart": bool(_CART.search(links.lower())),
        "around:prices": len(_PRICE.findall(without_scripts)) >= _MANY_PRICES,
        "around:blog_engine": b"/wp-content/" in code,
    }
    found = {name for name, holds in signs.items() if holds}
    if found & {"around:platform", "around:cart"}:
        found.add("around:shop")
    elif len(elements) >= _FULL_PAGE and "around:prices" not in found:
        found.add("around:no_shop")
    return found


# A form's kind and its keys.

MODEL_FILE = Path(__file__).parent / "model.tsv"
# A box with no sign of records is a toss-up in the training pages, which are rich in shops. In a survey
# site searches far outnumber databases, and each false one is scaled up, so it never counts as one.
_LONE_BOX = 0.4
_LEAST_CHANCE = 0.6  # for the same reason, on a whole page that shows no sign of a shop
# The search box of a shop platform, and a lone box for a postcode. The training pages have too few to teach it.
_SURE, _SURE_CHANCE = frozenset({"platform_box", "postcode_box"}), 0.9

Weights = Mapping[str, tuple[float, float]]


# Parameters that say which collection a script searches. Any other is taken for a token, an order or a
# record of where the form stood: to list those instead would count a database again for each one missed.
_COLLECTION = re.compile(
    r"(?:^| )(?:db|dbn|dbname|dbid|database|base|baza|bd|catalog|catalogue|katalog|collection|coll|corpus|table"
    r"|tbl|dataset|index|registry|register|reestr|fond|iblock|entity|cx)(?: id| name)?$"
)
# These name a collection too, unless they only repeat the address of the page that shows the form.
_ROUTE = re.compile(
    r"(?:c|cat|category|section|razdel|type|kind|set|scope|resource|target|area|mod|module|option|app"
    r"|component|controller|route|r|post type|content type|main page)(?: id)?"
)
_SESSION = re.compile(r";[^/]*|/\((?:[A-Za-z]\(\w+\))+\)|/[0-9a-fA-F]{24,}(?=/|$)")
_GENERATED = re.compile(r"[0-9a-f]{8,}|\d{3,}")
_INDEX_FILE = re.compile(r"/(?:index|default)\.\w+$")
_VARIANTS = frozenset(
    {"advanced", "adv", "extended", "ext", "simple", "quick", "basic", "result", "results", "form"}
    | {"php", "html", "htm", "asp", "aspx", "jsp", "cgi"}
)


def keys_of(markup: Markup, kind: FormKind, action: str | None, url: str) -> tuple[str, str]:
    """The `identity` and the `database` of a form that the page at `url` sends to `action`."""
    host, path, query = _parts(action or url)
    page_host, page_path, page_query = _parts(url)
    hidden = [(field.name, field.value) for field in markup.fields if field.type == "hidden"]
    follows_page = (host, path) == (page_host, page_path) and not _is_endpoint(path, markup, kind)
    selectors = _selectors([*query, *hidden], page_query if follows_page else [])
    if follows_page:
        path = ""
    entered = sorted(
        {(_GENERATED.sub("#", field.name), field.type) for field in markup.fields if field.is_entered}
    )
    # With no address to tell it by, only its fields say what a form queries.
    fallback = [] if path or selectors else entered
    script = [part for part in re.findall(r"[^\W_]+", path.lower()) if part not in _VARIANTS]
    return _digest(host, path, selectors, markup.method, entered), _digest(host, script, selectors, fallback)


def _parts(url: str) -> tuple[str, str, list[tuple[str, str]]]:
    try:
        parts = urlsplit(url)
    except ValueError:
        return "", "", []
    path = _INDEX_FILE.sub("", unquote(_SESSION.sub("", parts.path))).rstrip("/")
    return without_www(parts.hostname or ""), path, parse_qsl(parts.query)


def _is_endpoint(path: str, markup: Markup, kind: FormKind) -> bool:
    """Whether a form sent to its own page stands on its results page, rather than following every page."""
    if kind is FormKind.OTHER:
        return False
    concepts = concepts_of(path.rpartition("/")[2])
    is_written = bool(markup.action) and not (markup.action or "").startswith(("#", "?"))
    # ASP.NET sends every page's one form to that page.
    wraps_page = any(field.name == "__VIEWSTATE" for field in markup.fields)
    if not is_written or kind is not FormKind.DATABASE or wraps_page:
        return "search" in concepts
    # /plants is a collection; /catalog/shoes and /catalog/hats are shelves of one, with one filter.
    return path.count("/") == 1 or bool(concepts & {"search", "catalog", "registry"})


def _selectors(pairs: list[tuple[str, str]], of_page: list[tuple[str, str]]) -> list[tuple[str, str]]:
    repeated = set(of_page)
    found = set()
    for key, value in pairs:
        name = " ".join(words_of(key))
        names_one = _COLLECTION.search(name) or (_ROUTE.fullmatch(name) and (key, value) not in repeated)
        if names_one and value.lower() not in {"", "0", "all", "search", *_VARIANTS}:
            found.add((name, value.lower()))
    return sorted(found)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def classify(features: set[str], weights: Weights) -> tuple[FormKind, float]:
    """The kind, and the probability of `database`, by two regressions: is it a search, and is that one of records?"""
    if "engine" in features:
        return FormKind.SITE_SEARCH, 0.0
    if "entered>=1" not in features:
        return FormKind.OTHER, 0.0
    if features & _SURE:
        return FormKind.DATABASE, _SURE_CHANCE
    rows = [weights[name] for name in features | {BIAS} if name in weights]
    search = logistic(weight for weight, _ in rows)
    records = logistic(weight for _, weight in rows)
    if "seeks_records" in features:
        search = max(search, _SURE_CHANCE)  # Its button says so, whatever its method and its length.
    if features & {"lone_box", "plain_box"}:
        records = min(records, _LONE_BOX)
    chances = {
        FormKind.OTHER: 1 - search,
        FormKind.SITE_SEARCH: search * (1 - records),
        FormKind.DATABASE: search * records,
    }
    kind = max(chances, key=chances.__getitem__)
    if kind is FormKind.DATABASE and chances[kind] < _LEAST_CHANCE and "around:no_shop" in features:
        kind = FormKind.SITE_SEARCH
    return kind, round(chances[FormKind.DATABASE], 4)


@cache
def shipped_weights() -> Weights:
    return {row["feature"]: (float(row["search"]), float(row["records"])) for row in read_rows(MODEL_FILE)}


def read_forms(page: Parsed, body: bytes, url: str) -> tuple[Form, ...]:
    forms = []
    for markup, action, features in described_forms(page, body, url):
        kind, score = classify(features, shipped_weights())
        identity, database = keys_of(markup, kind, action, url)
        accepted = next(filter(encoding_named, markup.accepted_charsets), page.encoding)
        charset = output_encoding(accepted).lower()
        forms.append(Form(action, markup.method, markup.fields, kind, score, identity, database, charset))
    return tuple(forms)


def described_forms(page: Parsed, body: bytes, url: str) -> Iterator[tuple[Markup, str | None, set[str]]]:
    """Each form with its absolute action and its features. Training reads forms through this too."""
    title = page.tree.title() or ""
    forms = read_markup(page.tree.document, body)
    around = surroundings_of(page.tree.document, body) if forms else set()
    for markup in forms:
        # An empty action means the page itself, whatever its <base>.
        base = page.base if markup.action else url
        action = None if markup.action is None else resolve_url(base, markup.action, page.encoding)
        yield markup, action, features_of(markup, action, url, title, around)
