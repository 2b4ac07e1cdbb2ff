import csv
import gzip
import json
import random
import uuid

import pytest

from webcensus.facts.category.read import read_page
from webcensus.facts.category.rulebook import _phrase_index, plain_words

URL = "http://acme.test/"
MENU = "".join(f'<a href="/p{n}">Page {n}</a>' for n in range(8))
KINDS = ("parked", "default", "construction", "suspended", "error", "blocked")
NOTICES = {
    "en": "acme.test is for sale!|Your web server is working|This site is under construction"
    "|This account has been suspended|Page not found|Verify you are human",
    "de": "Diese Domain steht zum Verkauf|Dies ist die Standardseite|Hier entsteht eine neue Internetpräsenz"
    "|Diese Webseite wurde gesperrt|Seite nicht gefunden|Bestätigen Sie, dass Sie ein Mensch sind",
    "fr": "Ce domaine est à vendre|Page par défaut du serveur|Site en cours de construction"
    "|Ce compte a été suspendu|Page introuvable|Vérification de votre navigateur",
    "es": "Este dominio está en venta|Página por defecto|Sitio en construcción"
    "|Esta cuenta ha sido suspendida|Página no encontrada|Comprobando tu navegador",
    "pt": "Este domínio está à venda|Página padrão|Site em manutenção"
    "|Esta conta foi suspensa|Página não encontrada|Verificando seu navegador",
    "nl": "Deze domeinnaam is gereserveerd|Dit is de standaardpagina|Deze website is in aanbouw"
    "|Dit account is opgeschort|Pagina niet gevonden|Bevestig dat u een mens bent",
    "ru": "Домен продаётся|Сайт успешно создан|Сайт находится в разработке"
    "|Аккаунт заблокирован|Страница не найдена|Подтвердите, что вы не робот",
    "ja": "このドメインは販売中です|サーバーの初期ページです|ただいまメンテナンス中です"
    "|このアカウントは停止されています|ページが見つかりません|ブラウザを確認しています",
    "zh": "该域名正在出售|恭喜，站点创建成功！|网站建设中|该网站已被暂停|页面不存在|请完成安全验证",
    "it": "Questo dominio è in vendita|Pagina di cortesia|Sito in costruzione"
    "|Account sospeso|Pagina non trovata|Verifica di essere umano",
    "pl": "Ta domena jest na sprzedaż|Strona domyślna|Strona w budowie"
    "|Konto zostało zawieszone|Nie znaleziono strony|Sprawdzanie przeglądarki",
}


def read(html, **response):
    return read_page(html.encode(), URL, **response)


@pytest.mark.parametrize("language", NOTICES)
def test_a_notice_decides_a_bare_page_and_not_a_site(language):
    for kind, notice in zip(KINDS, NOTICES[language].split("|"), strict=True):
        page = read(f"<meta charset=utf-8><title>acme.test</title><h1>{notice}</h1>")
        assert (page.category, page.content) == (kind, None), notice
        assert page.evidence.startswith("heading says")
        site = read(f"<meta charset=utf-8><title>News</title>{MENU}<h1>News</h1><p>{notice}</p>")
        assert site.category == "content", notice


@pytest.mark.parametrize(
    ("status", "html", "kind"),
    [
        (200, "", "blank"),
        (200, "<title>Acme</title><div> </div>", "blank"),
        (200, '<div id=app></div><script src="/a.js"></script>', "content"),
        (200, '<img src="poster.jpg">', "content"),
        (200, "<h1>Joe's Bakery</h1><p>12 High Street, open daily. Online shop coming soon.", "content"),
        (200, "<h1>Puppies for sale</h1><p>Call Ann.", "content"),
        (200, '<h1>Write to us</h1><form><div class="g-recaptcha"></div></form>', "content"),
        (200, '<script>window.location.href="/lander"</script>', "parked"),
        (200, "<title>Index of /</title>" + MENU * 20, "listing"),
        (200, f"<title>acme.test</title><a href=//market.test>Buy this domain</a>{MENU}", "parked"),
        (200, "<h1>It works!</h1>", "default"),
        (200, "Acme\n\n# Coming soon\n\n![](logo.png)", "construction"),
        (200, '<meta http-equiv=refresh content="0;url=/en/">', "redirect"),
        (200, "<title>Just a moment...</title>", "blocked"),
        (301, "Moved", "redirect"),
        (402, "<h1>This store is unavailable</h1>", "suspended"),
        (403, "<h1>Forbidden</h1>", "error"),
        (403, "<title>Test Page for the HTTP Server</title>", "default"),
        (403, '<h1>Access Denied</h1>You don\'t have permission to access "http://acme.test/"', "blocked"),
        (403, '<div class="g-recaptcha"></div>', "blocked"),
        (404, "<h1>Coming soon</h1>", "error"),
        (503, "Briefly unavailable for scheduled maintenance.", "construction"),
        (503, "<h1>Service Unavailable</h1>Due to maintenance downtime or capacity problems.", "error"),
    ],
)
def test_status_and_body(status, html, kind):
    assert read(html, status=status).category == kind


def test_headers_are_evidence():
    assert read("", status=403, headers={"CF-Mitigated": "challenge"}).category == "blocked"
    assert read("", status=302, headers={"Location": "/cgi-sys/suspendedpage.cgi"}).category == "suspended"


def test_each_phrase_is_written_so_that_it_can_match():
    phrases = [phrase.text for bucket in _phrase_index().values() for phrase in bucket]
    assert [text for text in phrases if plain_words(text) != text] == []


def test_real_placeholders_are_told_from_real_sites(data):
    with (data / "placeholders/index.tsv").open() as index:
        rows = list(csv.DictReader(index, delimiter="\t"))
    told = {True: [], False: []}
    for row in rows:
        page = read_page((data / "placeholders" / row["file"]).read_bytes(), URL)
        told[row["category"] == "real_site"].append(page.category != "content")
    assert not any(told[True])
    assert sum(told[False]) >= 0.9 * len(told[False]) > 0


def test_real_articles_are_content(data):
    with gzip.open(data / "pages/pages.jsonl.gz") as lines:
        pages = [read_page(row["html"].encode(), row["url"]) for row in map(json.loads, lines)]
    assert sum(page.category == "content" for page in pages) >= 180


APP = "<div></div>" * 120 + '<script src="/a.js"></script>' * 9
OFFERS = "".join(f'<a href="https://registrar.example/{n}?for=acme.test">Offer {n}</a>' for n in range(90))


@pytest.mark.parametrize(
    ("html", "kind"),
    [
        (
            f"<title>acme.test</title>{OFFERS}<p>{'Cheap names. ' * 200}This domain is parked with us.",
            "parked",
        ),
        (f"<title>Acme</title>{OFFERS}<p>{'Cheap names. ' * 200}Learn why a domain is parked.", "content"),
        (f"<title>Blog</title>{MENU}<p>Witamy w WordPressie. To jest twój pierwszy wpis.", "default"),
        ("<p>Konto zostalo zawieszone.", "suspended"),
        ("<p>This shop isn't accessible from your region.", "blocked"),
        ("<b>Warning</b>: fopen(): failed in /srv/a.php on line <b>3</b><br>" * 80, "error"),
        ('<script src="/_Incapsula_Resource?x=1"></script>', "blocked"),
        (f'<title>Acme</title>{APP}<script src="/_Incapsula_Resource?x=1"></script>', "content"),
        (f'<title>Acme</title>{APP}<script src="/_sec/cp_challenge/a.js"></script>Groceries', "content"),
        (
            f"{APP}<p>Savings, loans and cards for you and your family.<div role=dialog>Down for maintenance</div>",
            "content",
        ),
        (f"{APP}<div role=dialog>Down for maintenance</div>", "construction"),
        (
            "<title>Hang tight</title><p>Our site is getting a redesign, and will relaunch shortly.",
            "construction",
        ),
        (
            "<script>if (navigator.language == 'de') location = '/de/'; if (a) location = '/en/'</script>",
            "redirect",
        ),
    ],
)
def test_notices_in_other_words_and_real_sites_that_hold_one(html, kind):
    page = read(f"<meta charset=utf-8>{html}")
    assert page.category == kind, page.evidence


@pytest.mark.parametrize(
    ("title", "text", "kind"),
    [
        ("Yakında", "Web sitemiz yapım aşamasındadır, lütfen daha sonra tekrar deneyin.", "construction"),
        ("acme.test", "Tämä verkkotunnus on rekisteröity asiakkaallemme.", "parked"),
        ("", "호스팅 서비스가 중지되었습니다. 관리자에게 문의하세요.", "suspended"),
        ("Tárhely", "A tárhely sikeresen létrejött, töltse fel a fájlokat.", "default"),
        ("", "เว็บไซต์อยู่ระหว่างปรับปรุง ขออภัยในความไม่สะดวก", "construction"),
        ("", "Þetta lén er frátekið.", "parked"),
        (
            "Kaya İnşaat",
            "Konut yapım ve bakım hizmetleri. Atatürk Cad. 4, Bursa. Tel 0224 555 01 01",
            "content",
        ),
        ("Pekárna Novák", "Chléb a koláče. Otevřeno pondělí až pátek, Dlouhá ulice 7.", "content"),
        ("山田歯科", "診療時間 月曜から金曜 電話 03-5555-0100", "content"),
    ],
)
def test_the_model_reads_notices_that_no_phrase_has(title, text, kind):
    page = read(f"<meta charset=utf-8><title>{title}</title><p>{text}")
    assert page.category == kind, page.evidence


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.randbytes(16).hex(),
        lambda rng: str(uuid.UUID(bytes=rng.randbytes(16))).upper(),
        lambda rng: "x7" + "9".join(rng.choices(["db", "php", "eea", "asp", "sql", "k"], k=4)),
    ],
    ids=["hash", "uuid", "token"],
)
def test_the_letters_in_an_identifier_are_not_the_words_of_a_notice(make):
    rng = random.Random(1)
    pages = (
        read(f"<title>{make(rng)}</title><h1>Welcome</h1><p>Who we are, and what we do: {make(rng)}")
        for _ in range(1000)
    )
    assert {page.evidence for page in pages if page.category != "content"} == set()
