"""The kinds of site in the seeded world.

Each function plants one specimen of its kind and records what a visit must find for its names. A new
kind is one function and one row of `POPULATIONS`.
"""

import random
from collections.abc import Callable

from webcensus.lab import placeholders
from webcensus.lab.builder import Builder, PlantedCategory, PlantedServer
from webcensus.lab.deep import portal as deep_forms
from webcensus.lab.deep.database import TOPICS, Counts, Database, SiteLanguage, Topic
from webcensus.lab.deep.portal import DISALLOWED, Portal, PortalLink, Sitemap, Trap
from webcensus.lab.deep.truth import PlantedPortal
from webcensus.lab.sites import Article, Shell
from webcensus.lab.world import Certificate, Port, Response, frameset, iframe, redirect

MOST_NAMES_IN_A_SPECIMEN = 4
_ROBOTS = "User-agent: *\nDisallow: /admin/\n"
_MENU = '<html><body><a href="/main.html">Home</a> <a href="/contact.html">Contact</a></body></html>'
_DEPTH_WEIGHTS = (30, 30, 20, 12, 8)
_COUNTS_WEIGHTS = (45, 30, 15, 10)
_FEWEST_RECORDS, _MOST_RECORDS = 30, 5000
_SECTIONS = ("services|Услуги", "resources|Ресурсы", "visitors|Посетителям", "online|Онлайн")
_UNREVEALING = ("More|Подробнее", "Click here|Сюда", "Continue|Далее", "Section B|Раздел Б")


def plain_site(b: Builder) -> None:
    name = b.domain()
    b.plant_page(name, b.shared_server(), b.page(name), robots=_ROBOTS)


def own_server(b: Builder) -> None:
    name = b.domain()
    b.plant_page(name, b.new_server(), b.page(name), http={"/": redirect(f"https://{name}/")})


def front_page_elsewhere(b: Builder) -> None:
    name, server = b.domain(), b.shared_server()
    page = b.page(name)
    b.serve(name, server, redirect("/en/", 302), routes={"/en/": page})
    b.list_active(name, server, page)


def parked_domain(b: Builder) -> None:
    b.plant_placeholder(b.domain(), b.provider("parking"), PlantedCategory.PARKED, placeholders.PARKED)


def randomly_parked_domain(b: Builder) -> None:
    """The page is shuffled for each name, so nearly every one counts as an active site by its structure."""
    page = placeholders.random_parking(b.random)
    b.plant_placeholder(b.domain(), b.provider("random parking", servers=2), PlantedCategory.PARKED, page)


def lone_default_page(b: Builder) -> None:
    b.plant_placeholder(
        b.domain(), b.new_server(), PlantedCategory.DEFAULT, b.random.choice(placeholders.DEFAULT)
    )


def unused_account(b: Builder) -> None:
    category, pages = b.random.choice(
        (
            (PlantedCategory.CONSTRUCTION, placeholders.CONSTRUCTION),
            (PlantedCategory.SUSPENDED, placeholders.SUSPENDED),
            (PlantedCategory.LISTING, (placeholders.listing(b.random),)),
            (PlantedCategory.BLANK, placeholders.BLANK),
        )
    )
    b.plant_placeholder(b.domain(), b.shared_server(), category, b.random.choice(pages))


def walled_site(b: Builder) -> None:
    name, server = b.domain(), b.provider("bot wall", servers=4)
    b.serve(name, server, b.random.choice(placeholders.BOT_WALLS))
    b.list_inactive(name, server, PlantedCategory.BLOCKED)


def themed_site(b: Builder) -> None:
    """A site builder's customers: many sites, and one structure for each of three themes."""
    name = b.domain()
    page = b.template(f"theme {b.random.randrange(3)}", name)
    _plant_perhaps_with_www(b, name, b.provider("site builder", servers=4), page)


def script_shell(b: Builder) -> None:
    name = b.domain()
    _plant_perhaps_with_www(b, name, b.provider("app platform", servers=2), Shell(name))


def _plant_perhaps_with_www(b: Builder, name: str, server: PlantedServer, page: Article | Shell) -> None:
    for prefix in ("", "www.") if b.random.random() < 0.25 else ("",):
        b.plant_page(prefix + name, server, page)


def free_host_site(b: Builder) -> None:
    name = f"{b.label()}.freepages.example"
    b.plant_page(name, b.provider("free host"), b.page(name))


def www_alias(b: Builder) -> None:
    """`www.` is a CNAME of the domain, and both answer 2xx: one active site."""
    name, server = b.domain(), b.shared_server()
    page = b.page(name)
    b.plant_page(name, server, page, robots=_ROBOTS)
    b.world.add(f"www.{name}", cname=name)
    b.list_active(f"www.{name}", server, page)


def redirecting_www_alias(b: Builder) -> None:
    domain, server = b.domain(), b.shared_server()
    alias, name = b.random.sample([domain, f"www.{domain}"], 2)
    b.plant_page(name, server, b.page(name))
    b.plant_redirect(alias, server, f"https://{name}/")


def cross_tld_alias(b: Builder) -> None:
    """One page under two suffixes. It is one active site if they share an address, and otherwise two."""
    label, server = b.label(), b.shared_server()
    page = b.page(label)
    other = server if b.random.random() < 0.8 else b.shared_server()
    for prefix in b.random.choice([("",), ("", "www.")]):
        b.plant_page(f"{prefix}{label}.test", server, page)
        b.plant_page(f"{prefix}{label}.example", other, page)


def redirecting_cross_tld_alias(b: Builder) -> None:
    label = b.label()
    b.plant_page(f"{label}.test", b.shared_server(), b.page(label))
    b.plant_redirect(f"{label}.example", b.shared_server(), f"https://{label}.test/")


def forwarded_domain(b: Builder) -> None:
    """A registrar's forwarding service sends visitors off the domain, to a live site that is not listed."""
    target = b.domain()
    b.serve(target, b.shared_server(), b.page(target))
    b.plant_redirect(b.domain(), b.provider("forwarding", servers=3), f"https://{target}/")


def only_www_resolves(b: Builder) -> None:
    """Only `www.` resolves. Its site counts for the bare domain, unless the `www.` name is listed too."""
    name, server = b.domain(), b.shared_server()
    page = b.page(name)
    b.world.add(name)
    b.serve(f"www.{name}", server, page)
    if b.random.random() < 0.7:
        b.list_active(name, server, page)
    else:
        b.list_dead(name)
        b.list_active(f"www.{name}", server, page)


def redirect_to_unlisted_www(b: Builder) -> None:
    """The page and its software count for the shortest name that redirects to it, which keeps its own address."""
    name, server = b.domain(), b.shared_server()
    origin = server if b.random.random() < 0.6 else b.shared_server()
    page = b.page(name)
    b.serve(f"www.{name}", origin, page)
    b.serve(name, server, redirect(f"https://www.{name}/"))
    b.list_active(name, server, page, origin)
    if b.random.random() < 0.2:
        b.plant_redirect(f"old.{name}", server, f"https://www.{name}/")


def frameset_site(b: Builder) -> None:
    """All have the same frameset, and only the framed pages tell them apart."""
    name, server = b.domain(), b.shared_server()
    menu, main = Response(body=_MENU), b.page(name)
    b.serve(
        name, server, frameset("menu.html", "/main.html"), routes={"/menu.html": menu, "/main.html": main}
    )
    b.list_active(name, server, main, frame="menu")


def framed_forward(b: Builder) -> None:
    """A forwarding service that frames a page on another address, now and then a mere template."""
    name, server, target = b.domain(), b.provider("framing", servers=2), b.domain()
    page = b.page(target) if b.random.random() < 0.8 else b.template("profile", target)
    wrap = b.random.choice((frameset, iframe))
    b.serve(target, b.shared_server(), page)
    b.serve(name, server, wrap(f"https://{target}/"))
    b.list_active(name, server, page, frame=wrap.__name__)


def load_balanced_site(b: Builder) -> None:
    name = b.domain()
    b.plant_page(name, b.provider("balancer", servers=8, addresses=3), b.page(name))


def http_only_site(b: Builder) -> None:
    """Either nothing listens for HTTPS, or the neighbours have certificates and this name has none."""
    name = b.domain()
    if b.random.random() < 0.5:
        server = b.provider("no https", servers=20)
        b.world.set_ports(server.home, https=Port.CLOSED)
    else:
        server = b.shared_server()
    b.plant_page(name, server, b.page(name), certificate=Certificate.NONE)


def bad_certificate_site(b: Builder) -> None:
    """Reached over HTTP or, where that is closed, over unverified HTTPS."""
    name = b.domain()
    if b.random.random() < 0.2:
        server = b.provider("no http", servers=10)
        b.world.set_ports(server.home, http=Port.CLOSED)
    else:
        server = b.shared_server()
    kind = b.random.choice((Certificate.EXPIRED, Certificate.SELF_SIGNED, Certificate.OTHER_NAME))
    b.plant_page(name, server, b.page(name), certificate=kind)


def error_page(b: Builder) -> None:
    # No 429 or 503: they ask a client to wait and come back.
    name, server, status = b.domain(), b.shared_server(), b.random.choice((401, 403, 404, 404, 500, 502))
    b.serve(name, server, Response(status, f"<html><title>{status}</title><h1>Error {status}</h1></html>"))
    b.list_inactive(name, server, PlantedCategory.ERROR)


def unregistered_name(b: Builder) -> None:
    b.list_dead(b.domain())


def name_without_address(b: Builder) -> None:
    name = b.domain()
    b.world.add(name)
    b.list_dead(name)


def dangling_cname(b: Builder) -> None:
    name = f"shop.{b.domain()}"
    b.world.add(name, cname=b.domain())
    b.list_dead(name)


def no_web_server(b: Builder) -> None:
    """Both ports refuse. A live `www.` beside it is a site, but the domain is counted at the shorter name."""
    name, server = b.domain(), b.provider("no web", servers=40)
    b.world.add(name, server.addresses)
    b.world.set_ports(server.home, http=Port.CLOSED, https=Port.CLOSED)
    b.list_dead(name, server)
    if b.random.random() < 0.15:
        b.plant_page(f"www.{name}", b.shared_server(), b.page(name))


# Portals: deep-web sites, and sites that have forms but are none.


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
    _plant_portal(b, portal, own_server=draw.random() < 0.2)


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
    _plant_portal(b, portal)


def site_with_closed_database(b: Builder) -> None:
    """Its form stands where a polite crawler does not go, so the truth does not count it as a deep-web site."""
    portal, topic = _portal(b), b.random.choice(TOPICS)
    text = portal.language.say(topic.link)
    link = b.random.choice(
        (PortalLink(f"{DISALLOWED}{topic.path}/", text), PortalLink("/staff/", text, nofollow=True))
    )
    portal.add_page("/", link).forms.append(deep_forms.database_form(_database(portal, topic, b.random)))
    _plant_portal(b, portal)


def _portal(b: Builder) -> Portal:
    page = b.page(b.label())
    language = SiteLanguage.RUSSIAN if b.random.random() < 0.35 else SiteLanguage.ENGLISH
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
    revealing = draw.random() < 0.65
    path = "/"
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


def _plant_portal(b: Builder, portal: Portal, *, own_server: bool = False) -> None:
    """Shared servers are drawn evenly, so portals are a smaller share of the crowded ones."""
    server = b.new_server() if own_server else b.any_shared_server()
    name, label = f"{portal.subject}.test", portal.subject
    aliases = ((), (f"www.{name}",), (f"{label}.example",), (b.domain(),))
    hosts = (name, *b.random.choices(aliases, (70, 18, 6, 6))[0])
    for host in hosts:
        b.world.add(host, server.addresses, portal.site(server.software.banner))
        b.list_active(host, server, portal)
    b.portals.append(PlantedPortal(hosts, portal))


# Each kind with its percentage of the listed names. Plain sites make up the rest.
POPULATIONS: tuple[tuple[Callable[[Builder], None], float], ...] = (
    (parked_domain, 20),
    (randomly_parked_domain, 2),
    (lone_default_page, 0.7),
    (unused_account, 2.3),
    (walled_site, 1),
    (themed_site, 6),
    (script_shell, 3),
    (free_host_site, 5),
    (www_alias, 9),
    (redirecting_www_alias, 6),
    (cross_tld_alias, 3),
    (redirecting_cross_tld_alias, 3),
    (forwarded_domain, 3),
    (only_www_resolves, 2),
    (redirect_to_unlisted_www, 4),
    (front_page_elsewhere, 1),
    (frameset_site, 1),
    (framed_forward, 1),
    (load_balanced_site, 2),
    (own_server, 1),
    (http_only_site, 3),
    (bad_certificate_site, 2),
    (error_page, 3),
    (unregistered_name, 4),
    (name_without_address, 2),
    (dangling_cname, 0.5),
    (no_web_server, 2.5),
    (site_with_closed_database, 0.2),
    (deep_site, 3),
    (site_with_other_forms, 2),
)
