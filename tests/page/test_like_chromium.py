"""Made-up pages, served on loopback, must give us the title, text and HSTS verdict that they give Chromium."""

import base64
import hashlib
import shutil
import socket
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from playwright.sync_api import Error, sync_playwright

from tests.scenarios import run_in
from webcensus import read_page
from webcensus.lab import Lab, Raw, Response, Site, World, redirect

ADDRESS = "127.10.0.1"
HTML = "<html><title>Bakery</title><p>Rye &amp; <b>wheat</b>"
RUSSIAN = "Официальный сайт администрации городского округа, новости и документы"
XHTML = """<html xmlns="http://www.w3.org/1999/xhtml">
<head><script src="a.js"/><title>{}</title></head><body>{}</body></html>"""
DTD = '<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0 Strict//EN" "x.dtd">'
GIF = base64.b64decode("R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==")


def typed(content_type, body, *more):
    headers = [("Content-Type", content_type)] if content_type else []
    return [*headers, *more, ("Connection", "close")], body.encode() if isinstance(body, str) else body


def html(body):
    return typed("text/html; charset=utf-8", body)


def xhtml(body, before=""):
    return typed("application/xhtml+xml", before + XHTML.format("Bakery", body))


def shadow(inside, light="", mode="open", host="div"):
    return f"<{host}><template shadowrootmode={mode}>{inside}</template>{light}</{host}>"


PAGES = {
    "xhtml": xhtml("<textarea/><p>Rye<br/><![CDATA[<b> & ]]>wheat</p><script>a = '&lt;/script>b'</script>"),
    "xhtml-entities": xhtml("caf&eacute; &own;", DTD[:-1] + ' [<!ENTITY own "<b>rye</b>">]>'),
    "xhtml-broken": xhtml("<p>Rye</p><p>wheat</b> and never this</p>"),
    "xhtml-as-xml": typed("text/xml", XHTML.format("Bakery", "Rye")),
    "xhtml-as-html": html(XHTML.format("Bakery", "Rye")),
    "xml": typed(
        "application/xml",
        '<?xml-stylesheet href="a.css"?><feed><title>News</title><script>Rye</script></feed>',
    ),
    "feed": typed("application/rss+xml", "<rss><title>News</title></rss>"),
    "svg": typed(
        "image/svg+xml", '<svg xmlns="http://www.w3.org/2000/svg"><title>Logo</title><text>Rye</text></svg>'
    ),
    "text": typed("text/plain", HTML + '<meta http-equiv=refresh content="0;url=/text">'),
    "markdown": typed("text/markdown", HTML),
    "json": typed("application/problem+json", '{"title": "<title>Café</title>"}'),
    "script": typed("application/javascript", "location = '/<b>'"),
    "picture": typed("image/gif", GIF),
    "pdf": typed("application/pdf", "%PDF-1.4\n" + HTML),
    "bytes": typed("application/octet-stream", HTML),
    "php": typed("application/x-httpd-php", HTML),
    "csv": typed("text/csv", "rye,wheat"),
    "attachment": typed("text/html", HTML, ("Content-Disposition", "attachment; filename=a.html")),
    "binary-text": typed("text/plain", b"PK\3\4" + HTML.encode()),
    "last-type": typed("text/plain", HTML, ("Content-Type", "TEXT/HTML, */*")),
    "no-type": typed(None, "\n " + HTML),
    "no-type-text": typed(None, "See " + HTML),
    "no-type-odd-tag": typed(None, "<meta charset=utf-8>" + HTML),
    "no-type-xml": typed(None, '<?xml version="1.0"?>' + XHTML.format("Bakery", "Rye")),
    "no-type-picture": typed(None, GIF),
    "no-type-nosniff": typed(None, HTML, ("X-Content-Type-Options", "nosniff")),
    "unknown-type": typed("unknown/unknown", HTML),
    "bad-type": typed("html", HTML),
    "header-over-meta": typed(
        "text/html;charset=koi8-r", f"<meta charset=gbk><title>{RUSSIAN}".encode("koi8-r")
    ),
    "meta-charset": typed(
        "text/html", "<meta charset=sjis><title>パン屋</title>ようこそ".encode("shift_jis")
    ),
    "mark-over-header": typed("text/html; charset=latin1", f"<title>Мир</title>{RUSSIAN}".encode("utf-16")),
    "guessed": typed("text/html", f"<title>Мир</title>{RUSSIAN}".encode("cp1251")),
    "text-charset": typed("text/plain; charset=gb2312", "欢迎 <b>".encode("gbk")),
    "text-quotes-charset": typed("text/plain", f"<meta charset=koi8-r>{RUSSIAN}".encode("cp1251")),
    "text-utf-16": typed("text/plain", RUSSIAN.encode("utf-16")),
    "xml-declaration": typed(
        "application/xhtml+xml",
        ('<?xml version="1.0" encoding="koi8-r"?>' + XHTML.format("Мир", "Хлеб")).encode("koi8-r"),
    ),
    "shadow": html(
        shadow("<title>Not this</title><h1>Rye</h1>", "unslotted") + shadow("wheat", mode="closed")
    ),
    "slots": html(
        shadow(
            "<slot name=a>not <slot name=c>this</slot></slot> two <slot></slot><slot name=b> four</slot><slot></slot>",
            "three<i slot=a>one</i><i slot=c>nor this</i>",
            host="my-card",
        )
    ),
    "nested-shadows": html(
        shadow("one " + shadow("two <slot></slot> four", "<slot></slot>"), shadow("three"))
    ),
    "no-shadows": html(
        shadow("no", "one", host="b")
        + shadow("no", "two", mode="ajar")
        + shadow("three", "<template shadowrootmode=open>no</template>")
        + f"<template>{shadow('no')}</template>"
    ),
    "never-shown": html(
        "<svg><title>no</title></svg>Rye<!-- no --><script>'no'</script><style>no{}</style><noscript>no</noscript>"
        "<iframe>no</iframe><noembed>no</noembed><noframes>no</noframes><datalist><option>no</datalist><title> A\n b"
    ),
}


def raw(headers, body=b"", status=200):
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers)
    return Raw(f"HTTP/1.1 {status} OK\r\n{lines}Content-Length: {len(body)}\r\n\r\n".encode() + body)


def policy(*values):
    return [("Strict-Transport-Security", value) for value in values]


def secure(front, **routes):
    """It sends HTTP on to HTTPS, but not for `/probe`: only the browser can upgrade that."""
    https = {"/": front} | {f"/{path}": route for path, route in routes.items()}
    return Site(https=https, http={"/": upgrade}, routes={"/probe": Response(204)})


async def upgrade(request, wire):
    return redirect(f"https://{request.host}/")


def shown(*values):
    return Response(200, HTML, policy(*values))


def moved(to, *values):
    return Response(302, b"", [("Location", to), *policy(*values)])


HEADERS = [
    ["max-age=600"],
    ["max-age=0"],
    ["max-age=600, max-age=600"],
    ["max-age=0; max-age=600"],
    ["max-age=600", "max-age=0"],
    ["max-age=0", "max-age=600"],
    ["junk", "max-age=600"],
    ['MAX-AGE = "600" ;; INCLUDESUBDOMAINS;'],
    ['max-age="600'],
    ["max-age='600'"],
    ["max-age=+600"],
    ["max-age=600s"],
    [f"max-age={'9' * 30}"],
    ['junk="a;b, max-age=0"; max-age=600; preload; preload'],
    ["max-age=600; a b"],
    ["max-age=600; report=https://a.test/"],
    ["max-age=600; junk="],
    ["max-age=600; includeSubDomains; includeSubDomains"],
    ["max-age=600; includeSubDomains=yes"],
    ["includeSubDomains"],
]
SITES = {f"header{n}.test": secure(shown(*values)) for n, values in enumerate(HEADERS)} | {
    "on-redirect.test": secure(moved("/nl", "max-age=600"), nl=shown()),
    "withdrawn.test": secure(moved("/nl", "max-age=600"), nl=shown("max-age=0")),
    "spoilt-later.test": secure(moved("/nl", "max-age=600"), nl=shown("max-age=0; max-age=0")),
    "over-http.test": Site(
        shown(), http={"/": moved("https://over-http.test/", "max-age=600"), "/probe": Response(204)}
    ),
}


@pytest.fixture(scope="module")
def lab():
    world = World()
    for name, site in SITES.items():
        world.add(name, ADDRESS, site)
    world.add("pages.test", ADDRESS, Site(routes={f"/{name}": raw(*page) for name, page in PAGES.items()}))
    with Lab(world) as running:
        yield running


def key_of(lab):
    """The hash of the one key that all the lab's certificates have."""
    context = ssl.create_default_context(cafile=lab.endpoints.ca_file)
    address = (ADDRESS, lab.endpoints.https_port)
    with context.wrap_socket(socket.create_connection(address), server_hostname="pages.test") as secure:
        key = x509.load_der_x509_certificate(secure.getpeercert(binary_form=True)).public_key()
    digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).digest()
    return base64.b64encode(digest).decode()


@pytest.fixture(scope="module")
def tab(lab):
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    ports = {80: lab.endpoints.http_port, 443: lab.endpoints.https_port}
    rules = [f"MAP *.test:{usual} {ADDRESS}:{port}" for usual, port in ports.items()]
    flags = [
        f"--host-resolver-rules={', '.join(rules)}, MAP * ~NOTFOUND",
        "--no-proxy-server",
        "--disable-site-isolation-trials",  # or each name gets a process of its own
        f"--ignore-certificate-errors-spki-list={key_of(lab)}",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield browser.new_page(accept_downloads=False)


def shown_by_chromium(tab, url):
    """The title, and the text that is laid out. Unlike `innerText`, that has the shadow trees."""
    try:
        tab.goto(url)
    except Error as error:
        if "Download is starting" not in error.message:
            raise
        return "", ""
    # Chromium's own words are no part of the page: its notice of an error in XML, and its title for a picture.
    title = tab.evaluate("document.querySelector('parsererror')?.remove(); document.title")
    title = title.removesuffix(f"{url.rpartition('/')[2]} (1×1)")
    snapshot = tab.context.new_cdp_session(tab).send("DOMSnapshot.captureSnapshot", {"computedStyles": []})
    texts = [snapshot["strings"][at] for at in snapshot["documents"][0]["layout"]["text"] if at >= 0]
    return title, "".join("".join(texts).split())


@pytest.mark.parametrize("name", PAGES)
def test_title_and_text(tab, name):
    url, (headers, body) = f"http://pages.test/{name}", PAGES[name]
    page = read_page(body, url, headers=headers)
    assert (page.title or "", "".join(page.visible.text.split())) == shown_by_chromium(tab, url)


@pytest.fixture(scope="module")
def hosts(lab, tmp_path_factory):
    return run_in(lab, tmp_path_factory.mktemp("hsts"), SITES, workers=1).hosts


@pytest.fixture(scope="module")
def upgraded(tab, lab):
    """The names for which Chromium, after one visit, asks for HTTPS by itself."""
    tab.goto("http://pages.test/text")
    tab.evaluate(
        "names => Promise.all(names.map(name => fetch(`http://${name}/`, {mode: 'no-cors'})))", list(SITES)
    )
    for name in SITES:  # it upgrades only navigations, and an empty answer spares it a new page for each
        with pytest.raises(Error, match="ERR_ABORTED"):
            tab.goto(f"http://{name}/probe")
    schemes = {request.host: request.scheme for request in lab.log.requests if request.path == "/probe"}
    assert (schemes.keys(), set(schemes.values())) == (SITES.keys(), {"http", "https"})
    return {name for name, scheme in schemes.items() if scheme == "https"}


@pytest.mark.parametrize("name", SITES)
def test_hsts(hosts, upgraded, name):
    assert hosts[name]["hsts"] is (name in upgraded)
