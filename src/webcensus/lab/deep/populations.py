"""The seeded world's portals: deep-web sites, and sites that have forms but are not deep-web sites."""

import random

from webcensus.lab.builder import Builder
from webcensus.lab.deep import portal as deep_forms
from webcensus.lab.deep.database import TOPICS, Counts, Database, SiteLanguage, Topic
from webcensus.lab.deep.portal import DISALLOWED, Portal, PortalLink, Sitemap, Trap
from webcensus.lab.deep.truth import PlantedPortal

_DEPTH_WEIGHTS = (30, 30, 20, 12, 8)
_COUNTS_WEIGHTS = (45, 30, 15, 10)
_FEWEST_RECORDS, _MOST_RECORDS = 30, 5000
_SECTIONS = ("services|Услуги", "resources|Ресурсы", "visitors|Посетителям", "online|Онлайн")
_UNREVEALING = ("More|Подробнее", "Click here|Сюда", "Continue|Далее", "Section B|Раздел Б")


def deep_site(b: Builder) -> None:
    portal, draw = _portal(b), b.random
    first, second = draw.sample(TOPICS, 2)
    database = _add_database(portal, first, draw)
    variety = draw.random()
    if variety < 0.15:
        _add_database(portal, second, draw)
    elif variety < 0.3:
        portal.header.append(deep_forms.database_box(database))
    elif variety < 0.5:
        portal.header.append(deep_forms.site_search(portal.language, draw.randrange(3)))
    if draw.random() < 0.2:
        _add_login(portal)
    if draw.random() < 0.12:
        portal.trap = draw.choice(list(Trap))
    portal.sitemap = draw.choice((None, None, None, Sitemap.PAGES, Sitemap.RECORDS))
    _plant(b, portal, own_server=draw.random() < 0.2)


def site_with_other_forms(b: Builder) -> None:
    portal, draw = _portal(b), b.random
    wanted = draw.sample(("search", "login", "newsletter"), draw.randint(1, 2))
    if "search" in wanted:
        portal.header.append(deep_forms.site_search(portal.language, draw.randrange(3)))
    if "login" in wanted:
        _add_login(portal)
    if "newsletter" in wanted:
        portal.pages["/"].forms.append(deep_forms.newsletter(portal.language))
    if draw.random() < 0.03:
        portal.trap = draw.choice(list(Trap))
    portal.sitemap = draw.choice((None, None, Sitemap.PAGES))
    _plant(b, portal)


def site_with_closed_database(b: Builder) -> None:
    """Its form stands where a polite crawler does not go, so the truth does not count it as a deep-web site."""
    portal, topic = _portal(b), b.random.choice(TOPICS)
    text = portal.language.say(topic.link)
    link = b.random.choice(
        (PortalLink(f"{DISALLOWED}{topic.path}/", text), PortalLink("/staff/", text, nofollow=True))
    )
    portal.add_page("/", link).forms.append(deep_forms.database_form(_database(portal, topic, b.random)))
    _plant(b, portal)


def _portal(b: Builder) -> Portal:
    page, language = (
        b.page(b.label()),
        SiteLanguage.RUSSIAN if b.random.random() < 0.35 else SiteLanguage.ENGLISH,
    )
    portal = Portal(page.structure, page.subject, language, framed=b.random.random() < 0.05)
    portal.add_page("/", PortalLink("/about/", language.say("About us|О нас")))
    return portal


def _database(portal: Portal, topic: Topic, draw: random.Random) -> Database:
    return Database(
        f"{portal.subject} {topic.path}",
        topic,
        portal.language,
        records=round(_FEWEST_RECORDS * (_MOST_RECORDS / _FEWEST_RECORDS) ** draw.random()),
        counts=draw.choices(list(Counts), _COUNTS_WEIGHTS)[0],
        method="post" if draw.random() < 0.15 else "get",
        disallowed=draw.random() < 0.12,
        style=draw.randrange(108),
    )


def _add_database(portal: Portal, topic: Topic, draw: random.Random) -> Database:
    """Lay a trail of pages from the front page, and put the form at its end."""
    database, say = _database(portal, topic, draw), portal.language.say
    depth = draw.choices(range(len(_DEPTH_WEIGHTS)), _DEPTH_WEIGHTS)[0]
    revealing, path = draw.random() < 0.65, "/"
    for step in range(depth):
        if not revealing:
            link = PortalLink(f"/node/{len(portal.pages) + 10}", say(_UNREVEALING[step]))
        elif step == depth - 1:
            link = PortalLink(f"/{topic.path}/", say(topic.link))
        else:
            link = PortalLink(
                f"{path}{SiteLanguage.ENGLISH.say(_SECTIONS[step])}/", say(_SECTIONS[step]).title()
            )
        if link.path not in portal.pages:
            portal.add_page(path, link)
        path = link.path
    leaf = portal.pages[path]
    if depth and draw.random() < 0.15:
        leaf = portal.add_frame(path, f"/embed/{topic.path}.html")
    leaf.forms.append(deep_forms.database_form(database))
    return database


def _add_login(portal: Portal) -> None:
    link = PortalLink("/account/", portal.language.say("Members|Личный кабинет"))
    portal.add_page("/", link).forms.append(deep_forms.login(portal.language))


def _plant(b: Builder, portal: Portal, *, own_server: bool = False) -> None:
    """Shared servers are drawn evenly, so portals are a smaller share of the crowded ones."""
    server = b.new_server() if own_server else b.any_shared_server()
    name, label = f"{portal.subject}.test", portal.subject
    aliases = ((), (f"www.{name}",), (f"{label}.example",), (b.domain(),))
    hosts = (name, *b.random.choices(aliases, (70, 18, 6, 6))[0])
    for host in hosts:
        b.world.add(host, server.addresses, portal.site(server.software.banner))
        b.list_active(host, server, portal)
    b.portals.append(PlantedPortal(hosts, portal))
