"""A site of several pages, with forms, traps and perhaps databases. Its pages are written when asked for."""

import gzip
import random
import re
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import NamedTuple
from urllib.parse import parse_qsl

from webcensus.lab.deep.database import Database, SiteLanguage, portal_wording
from webcensus.lab.sites import paragraphs
from webcensus.lab.world import NOT_FOUND, Request, Response, Site, Wire, frameset

TOKEN = "$token"  # stands for a value that differs at each request


class PlantedKind(StrEnum):
    DATABASE = "database"
    SITE_SEARCH = "site_search"
    OTHER = "other"


class PortalForm(NamedTuple):
    kind: PlantedKind
    action: str
    method: str
    controls: str
    heading: str = ""
    database: Database | None = None

    def html(self) -> str:
        heading = f"<h2>{self.heading}</h2>" if self.heading else ""
        token = f'<input type="hidden" name="_token" value="{TOKEN}">' if self.method == "post" else ""
        return f'{heading}<form action="{self.action}" method="{self.method}">{token}{self.controls}</form>'


def database_form(database: Database) -> PortalForm:
    """A keyword and a list, and on most sites a range too."""
    say, topic = database.language.say, database.topic
    choices = [say("Any|Все"), *say(topic.facets).split(",")]
    options = "".join(f'<option value="{at or ""}">{text}</option>' for at, text in enumerate(choices))
    rows = [
        (topic.keyword, topic.prompt, f'<input type="text" id="{topic.keyword}" name="{topic.keyword}">'),
        (
            topic.facet,
            topic.facet_label,
            f'<select id="{topic.facet}" name="{topic.facet}">{options}</select>',
        ),
    ]
    if database.style % 4:
        low, high = f"{topic.measure}_from", f"{topic.measure}_to"
        ends = f'<input id="{low}" name="{low}" size="6"> {say("to|до")} <input name="{high}" size="6">'
        rows.append((low, topic.measure_label, ends))
    if database.style % 2:
        cells = "".join(f"<tr><td>{say(label)}:</td><td>{control}</td></tr>" for _, label, control in rows)
        controls = f'<table>{cells}</table><input type="submit" value="{say("Search|Найти")}">'
    else:
        controls = "".join(
            f'<div class="field"><label for="{name}">{say(label)}</label>{control}</div>'
            for name, label, control in rows
        )
        controls += f'<button type="submit">{say("Show results|Показать")}</button>'
    return PortalForm(
        PlantedKind.DATABASE, database.action, database.method, controls, say(topic.heading), database
    )


def database_box(database: Database) -> PortalForm:
    """The short form of a page's header."""
    say, topic = database.language.say, database.topic
    controls = (
        f'<input type="search" name="{topic.keyword}" placeholder="{say(topic.prompt)}">'
        f"<button>{say('Find|Найти')}</button>"
    )
    return PortalForm(PlantedKind.DATABASE, database.action, database.method, controls, database=database)


def site_search(language: SiteLanguage, style: int) -> PortalForm:
    say = language.say
    action, controls = (
        (
            "/",
            f'<label><span class="screen-reader-text">{say("Search for:|Найти:")}</span>'
            f'<input type="search" class="search-field" name="s" placeholder="{say("Search …|Поиск…")}">'
            f'</label><input type="submit" class="search-submit" value="{say("Search|Поиск")}">',
        ),
        (
            "/search/",
            f'<input type="text" name="q" placeholder="{say("Search this site|Поиск по сайту")}">'
            '<button type="submit">OK</button>',
        ),
        (
            "/index.php",
            f'<input name="searchword" size="20" value="{say("search...|поиск...")}">'
            '<input type="hidden" name="option" value="com_search">',
        ),
    )[style % 3]
    return PortalForm(PlantedKind.SITE_SEARCH, action, "get", controls)


def login(language: SiteLanguage) -> PortalForm:
    say = language.say
    controls = (
        f'<label>{say("Username|Логин")} <input name="username"></label>'
        f'<label>{say("Password|Пароль")} <input type="password" name="password"></label>'
        f'<label><input type="checkbox" name="remember"> {say("Remember me|Запомнить меня")}</label>'
        f"<button>{say('Sign in|Войти')}</button>"
    )
    return PortalForm(PlantedKind.OTHER, "/account/session", "post", controls, say("Members|Личный кабинет"))


def newsletter(language: SiteLanguage) -> PortalForm:
    say = language.say
    controls = (
        f'<input type="email" name="email" placeholder="{say("Your e-mail address|Ваша почта")}">'
        f'<input type="submit" value="{say("Subscribe|Подписаться")}">'
    )
    return PortalForm(
        PlantedKind.OTHER, "/subscribe", "post", controls, say("Our newsletter|Рассылка новостей")
    )


DISALLOWED = "/private/"
_CALENDAR, _GROWING = "/events/", "/docs/"
_URLS_PER_SITEMAP = 500
_XML = (("Content-Type", "application/xml"),)


class Trap(Enum):
    CALENDAR = auto()  # each month links to the months around it
    GROWING_PATH = auto()  # each page links to folders below itself
    SESSION_IDS = auto()  # each link carries a new session id


class Sitemap(Enum):
    PAGES = auto()  # one file at /sitemap.xml
    RECORDS = auto()  # an index, named in robots.txt, of gzipped files that list the records too


class PortalLink(NamedTuple):
    path: str
    text: str
    nofollow: bool = False


@dataclass(slots=True)
class Leaf:
    """One page. Its `depth` is None where a polite crawler has no way to it."""

    depth: int | None
    links: list[PortalLink] = field(default_factory=list)
    forms: list[PortalForm] = field(default_factory=list)
    frame: str | None = None  # the path of a page that it shows in an iframe


@dataclass(slots=True)
class Portal:
    structure: int
    subject: str
    language: SiteLanguage = SiteLanguage.ENGLISH
    pages: dict[str, Leaf] = field(default_factory=lambda: {"/": Leaf(0)})
    header: list[PortalForm] = field(default_factory=list)  # on every page
    framed: bool = False  # the front page is a frameset around /main.html
    trap: Trap | None = None
    sitemap: Sitemap | None = None

    def site(self, server: str | None = "nginx") -> Site:
        return Site(self, server=server, catch_all=self, robots=self)

    def add_page(self, parent: str, link: PortalLink) -> Leaf:
        above = self.pages[parent]
        above.links.append(link)
        closed = link.nofollow or link.path.startswith(DISALLOWED)
        self.pages[link.path] = Leaf(None if closed or above.depth is None else above.depth + 1)
        return self.pages[link.path]

    def add_frame(self, parent: str, path: str) -> Leaf:
        self.pages[parent].frame = path
        self.pages[path] = Leaf(self.pages[parent].depth)
        return self.pages[path]

    def databases(self) -> list[Database]:
        forms = (*self.header, *(form for leaf in self.pages.values() for form in leaf.forms))
        return list(dict.fromkeys(form.database for form in forms if form.database))

    def sitemap_paths(self) -> list[str]:
        paths = [path for path, leaf in self.pages.items() if leaf.depth is not None]
        if self.sitemap is Sitemap.RECORDS:
            for database in self.databases():
                paths += map(database.record_path, range(1, database.records + 1))
        return paths

    async def __call__(self, request: Request, _: Wire) -> Response:
        path, __, query = request.path.partition("?")
        if path == "/robots.txt":
            return Response(body=self._robots(request), headers=(("Content-Type", "text/plain"),))
        if path.startswith("/sitemap"):
            return self._sitemap(request, path)
        if self.framed and path == "/":
            return frameset("/main.html")
        leaf = self.pages.get("/" if self.framed and path == "/main.html" else path)
        if leaf is not None:
            return self._page(request, self._content(path, leaf), leaf.links)
        asked = dict(parse_qsl(query, keep_blank_values=True))
        for database in self.databases():
            if path == database.action:
                if request.method.lower() != database.method:
                    return Response(405, "Method not allowed")
                return self._page(request, database.results(asked), [])
            number = re.fullmatch(rf"/{database.topic.path}/view/([1-9]\d{{0,8}})", path)
            if number and int(number[1]) <= database.records:
                return self._page(request, database.record_page(int(number[1])), [])
        links = self._trap_links(path, asked)
        return self._page(request, "", links) if links else NOT_FOUND

    def _trap_links(self, path: str, asked: dict[str, str]) -> list[PortalLink]:
        say = self.language.say
        if self.trap is Trap.CALENDAR and path in ("/", _CALENDAR):
            month = int(text) if (text := asked.get("month", "")).isdecimal() else 24_000
            return [
                PortalLink(f"{_CALENDAR}?month={month + step}", f"{step:+}") for step in range(-6, 7) if step
            ]
        if self.trap is Trap.GROWING_PATH and (path == "/" or path.startswith(_GROWING)):
            folder = _GROWING if path == "/" else path
            return [PortalLink(f"{folder}{name}/", say("Documents|Документы")) for name in ("files", "old")]
        return []

    def _content(self, path: str, leaf: Leaf) -> str:
        sentences = portal_wording(self.subject + path, self.language).sentences
        blocks = paragraphs(self.structure, sentences)
        frame = f'<iframe src="{leaf.frame}" width="700" height="400"></iframe>' if leaf.frame else ""
        return blocks + "".join(form.html() for form in leaf.forms) + frame

    def _page(self, request: Request, content: str, links: list[PortalLink]) -> Response:
        say, title = self.language.say, portal_wording(self.subject, self.language).title
        token = random.Random(f"{request.connection} {request.time}").randbytes(16).hex()
        session = f"?PHPSESSID={token}" if self.trap is Trap.SESSION_IDS else ""
        if links is self.pages["/"].links:
            links = [*self._trap_links("/", {}), *links]
        menu = "".join(
            f'<li><a href="{link.path}{session}"{" rel=nofollow" if link.nofollow else ""}>{link.text}</a></li>'
            for link in (PortalLink("/", say("Home|Главная")), *links)
        )
        header = "".join(form.html() for form in self.header)
        html = (
            f'<!doctype html><html lang="{self.language}"><head><meta charset="utf-8"><title>{title}</title>'
            f"</head><body><header>{header}<nav><ul>{menu}</ul></nav></header><h1>{title}</h1>"
            f"<main>{content}</main><footer>&copy; 2009\N{EN DASH}2026 {request.host}</footer></body></html>"
        )
        return Response(body=html.replace(TOKEN, token))

    def _robots(self, request: Request) -> str:
        closed = (DISALLOWED, *(database.action for database in self.databases() if database.disallowed))
        lines = ["User-agent: *", *(f"Disallow: {path}" for path in closed)]
        if self.sitemap is Sitemap.RECORDS:
            lines.append(f"Sitemap: {request.scheme}://{request.host}/sitemap_index.xml")
        return "\n".join(lines) + "\n"

    def _sitemap(self, request: Request, path: str) -> Response:
        def xml(root: str, entry: str, paths: list[str]) -> bytes:
            origin = f"{request.scheme}://{request.host}"
            entries = "".join(f"<{entry}><loc>{origin}{page}</loc></{entry}>" for page in paths)
            space = "http://www.sitemaps.org/schemas/sitemap/0.9"
            return (
                f'<?xml version="1.0" encoding="UTF-8"?><{root} xmlns="{space}">{entries}</{root}>'.encode()
            )

        paths = self.sitemap_paths()
        if self.sitemap is Sitemap.PAGES and path == "/sitemap.xml":
            return Response(body=xml("urlset", "url", paths), headers=_XML)
        if self.sitemap is Sitemap.RECORDS:
            starts = {f"/sitemap-{at}.xml.gz": at for at in range(0, len(paths), _URLS_PER_SITEMAP)}
            if path == "/sitemap_index.xml":
                return Response(body=xml("sitemapindex", "sitemap", list(starts)), headers=_XML)
            if path in starts:
                part = xml("urlset", "url", paths[starts[path] :][:_URLS_PER_SITEMAP])
                return Response(body=gzip.compress(part), headers=(("Content-Type", "application/gzip"),))
        return NOT_FOUND
