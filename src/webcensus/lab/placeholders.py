"""Parking, default and other placeholder pages, as providers and servers write them. `$` stands for the host name.

Every element is spelled out, the optional ones too, so that a page's start tags are its structure.
"""

import random
import re

from webcensus.lab.world import Response

_START_TAG = re.compile(r"<([a-z][a-z0-9]*)")


def _page(title: str, body: str, head: str = "") -> str:
    return (
        f'<!DOCTYPE html><html><head><meta charset="utf-8"><title>{title}</title>{head}</head>'
        f"<body>{body}</body></html>"
    )


def _notice(title: str, heading: str, *paragraphs: str) -> str:
    return _page(title, f"<div><h1>{heading}</h1>{''.join(f'<p>{text}</p>' for text in paragraphs)}</div>")


def start_tags(html: str) -> str:
    return " ".join(_START_TAG.findall(html)) or "html head body"


PARKED = _page(
    "$ is for sale",
    '<header><h1>$</h1></header><main><h2>This domain may be for sale!</h2><a href="/offer">Make an offer</a>'
    "<p>Safe transfer, payment in instalments.</p></main><footer>Parked free, courtesy of Namehaven</footer>",
)

DEFAULT = (
    _notice(
        "Welcome to nginx!",
        "Welcome to nginx!",
        "If you see this page, the nginx web server is successfully installed and working.",
    ),
    "<html><head></head><body><h1>It works!</h1></body></html>",
    _page("IIS Windows Server", '<div><a href="/iis"><img src="iisstart.png" alt="IIS"></a></div>'),
    _notice(
        "Apache2 Debian Default Page: It works",
        "Apache2 Debian Default Page",
        "The web server on this machine is running. Replace /var/www/html/index.html with your own page.",
    ),
    _notice(
        "Standardseite",
        "Hier entsteht eine neue Internetpräsenz",
        "Dies ist die Standardseite für $. Laden Sie Ihre Dateien per FTP hoch, um sie zu ersetzen.",
    ),
    _notice(
        "Página por defecto",
        "Su alojamiento está listo",
        "Esta es la página predeterminada de $. Suba sus archivos a la carpeta public_html.",
    ),
    _notice("恭喜，站点创建成功！", "恭喜，站点创建成功！", "这是默认index.html，本页面由系统自动生成。"),
    _notice("$", "サーバーの初期ページです", "ファイルをアップロードすると、このページは置き換えられます。"),
)

CONSTRUCTION = (
    _notice("$", "Coming soon", "We are working on something new. Please check back later."),
    _notice("Under construction", "$", "This website is under construction."),
    _notice("Baustelle", "Diese Seite befindet sich im Aufbau", "Schauen Sie bald wieder vorbei."),
    _notice("$", "Site en construction", "Notre site sera bientôt disponible.", "Merci de votre patience."),
    _notice("Em breve", "Site em construção", "Estamos preparando novidades. Volte em breve."),
    _notice("$", "Binnenkort online", "Aan deze website wordt gewerkt."),
    _notice("$", "Сайт находится в разработке", "Скоро мы откроемся."),
    _notice("$", "ただいま準備中です", "公開までしばらくお待ちください。"),
    _notice("$", "网站建设中", "敬请期待。"),
)

SUSPENDED = (
    _notice("Account Suspended", "This account has been suspended.", "Contact your hosting provider."),
    _notice("$", "Diese Webseite wurde gesperrt", "Als Inhaber wenden Sie sich bitte an den Kundendienst."),
    _notice("Cuenta suspendida", "Esta cuenta ha sido suspendida", "Póngase en contacto con soporte."),
    _notice("$", "Ce site a été suspendu", "Si vous en êtes le propriétaire, contactez votre hébergeur."),
    _notice("$", "Сайт заблокирован", "Хостинг приостановлен за неуплату.", "Пополните баланс."),
)

BLANK = ("", "<html><head></head><body></body></html>", _page("", " "), _page("$", "<!-- nothing here -->"))

_TOPICS = [
    "Cheap Flights",
    "Car Insurance",
    "Online Degrees",
    "Credit Cards",
    "Hotel Deals",
    "Solar Panels",
    "Dental Implants",
    "Used Cars",
    "Home Loans",
    "Cloud Backup",
    "Pet Food",
    "Language Courses",
    "Cruise Offers",
    "Hearing Aids",
    "Office Chairs",
    "Tax Advice",
    "Garden Sheds",
    "Fitness Plans",
    "Mobile Contracts",
    "Wedding Venues",
]
_PITCHES = (
    ("Related searches", "Buy this domain"),
    ("Popular topics", "The owner of $ is offering it for sale"),
    ("Sponsored listings", "Inquire about this domain"),
    ("Verwandte Suchanfragen", "Diese Domain steht zum Verkauf"),
    ("Recherches associées", "Ce nom de domaine est à vendre"),
    ("Búsquedas relacionadas", "Este dominio está en venta"),
    ("Gerelateerde zoekopdrachten", "Deze domeinnaam is te koop"),
    ("Похожие запросы", "Домен продаётся"),
)


def random_parking(draw: random.Random) -> str:
    """One provider's page, shuffled for each name so that no two look alike to a tag hash."""
    heading, pitch = draw.choice(_PITCHES)
    links = ""
    for topic in draw.sample(_TOPICS, draw.randint(4, 12)):
        tag = draw.choice(("div", "p", "section", "span"))
        links += f'<{tag} class="c{draw.randbytes(3).hex()}"><a href="/?q={topic}">{topic}</a></{tag}>'
    return _page(
        "$",
        f'<h1>$</h1><a href="https://market.clickfield.example/$">{pitch}</a><h2>{heading}</h2>{links}'
        "<footer>The links are supplied by a third party, with which the owner has no relationship.</footer>",
        f'<script src="/js/{draw.randbytes(5).hex()}.js"></script>',
    )


def listing(draw: random.Random) -> str:
    files = draw.sample(["cgi-bin/", "backup.zip", "images/", "old/", "notes.txt", "tmp/"], draw.randrange(5))
    rows = "".join(f'<a href="{file}">{file}</a>   04-Mar-2025 09:12   -\n' for file in files)
    return _page("Index of /", f'<h1>Index of /</h1><hr><pre><a href="../">../</a>\n{rows}</pre><hr>')


# No 429 or 503: they ask a client to wait and come back.
BOT_WALLS = (
    Response(
        403,
        _page(
            "Just a moment...",
            "<noscript>Enable JavaScript and cookies to continue</noscript>"
            '<script src="/cdn-cgi/challenge-platform/h/b/orchestrate/chl_page/v1"></script>',
        ),
        (("cf-mitigated", "challenge"),),
    ),
    Response(
        200,
        _notice(
            "One moment, please...",
            "Please wait while your request is being verified...",
            '<script src="/verify.js"></script>',
        ),
    ),
    Response(
        202,
        _page("", '<div id="challenge-container"></div>', '<script src="/challenge.js"></script>'),
        (("x-amzn-waf-action", "challenge"),),
    ),
    Response(
        200,
        _notice(
            "Sicherheitsüberprüfung",
            "Bitte bestätigen Sie, dass Sie kein Roboter sind",
            "Ihr Browser wird überprüft, bevor Sie auf die Website zugreifen können.",
        ),
    ),
    Response(403, _notice("Security check", "Verify you are human", "Complete the CAPTCHA to continue.")),
)
