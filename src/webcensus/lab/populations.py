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


def plain_site(builder: Builder) -> None:
    name = builder.domain()
    builder.plant_page(name, builder.shared_server(), builder.page(name), robots=_ROBOTS)


def own_server(builder: Builder) -> None:
    name = builder.domain()
    builder.plant_page(
        name, builder.new_server(), builder.page(name), http={"/": redirect(f"https://{name}/")}
    )


def front_page_elsewhere(builder: Builder) -> None:
    name = builder.domain()
    server = builder.shared_server()
    page = builder.page(name)
    builder.serve(name, server, redirect("/en/", 302), routes={"/en/": page})
    builder.list_active(name, server, page)


def parked_domain(builder: Builder) -> None:
    builder.plant_placeholder(
        builder.domain(), builder.provider("parking"), PlantedCategory.PARKED, placeholders.PARKED
    )


def randomly_parked_domain(builder: Builder) -> None:
    """The page is shuffled for each name, so nearly every one counts as an active site by its structure."""
    page = placeholders.random_parking(builder.random)
    builder.plant_placeholder(
        builder.domain(), builder.provider("random parking", servers=2), PlantedCategory.PARKED, page
    )


def lone_default_page(builder: Builder) -> None:
    builder.plant_placeholder(
        builder.domain(),
        builder.new_server(),
        PlantedCategory.DEFAULT,
        builder.random.choice(placeholders.DEFAULT),
    )


def unused_account(builder: Builder) -> None:
    category, pages = builder.random.choice(
        (
            (PlantedCategory.CONSTRUCTION, placeholders.CONSTRUCTION),
            (PlantedCategory.SUSPENDED, placeholders.SUSPENDED),
            (PlantedCategory.LISTING, (placeholders.listing(builder.random),)),
            (PlantedCategory.BLANK, placeholders.BLANK),
        )
    )
    builder.plant_placeholder(
        builder.domain(), builder.shared_server(), category, builder.random.choice(pages)
    )


def walled_site(builder: Builder) -> None:
    name = builder.domain()
    server = builder.provider("bot wall", servers=4)
    builder.serve(name, server, builder.random.choice(placeholders.BOT_WALLS))
    builder.list_inactive(name, server, PlantedCategory.BLOCKED)


def themed_site(builder: Builder) -> None:
    """A site builder's customers: many sites, and one structure for each of three themes."""
    name = builder.domain()
    page = builder.template(f"theme {builder.random.randrange(3)}", name)
    _plant_perhaps_with_www(builder, name, builder.provider("site builder", servers=4), page)


def script_shell(builder: Builder) -> None:
    name = builder.domain()
    _plant_perhaps_with_www(builder, name, builder.provider("app platform", servers=2), Shell(name))


def _plant_perhaps_with_www(
    builder: Builder, name: str, server: PlantedServer, page: Article | Shell
) -> None:
    for prefix in ("", "www.") if builder.random.random() < 0.25 else ("",):
        builder.plant_page(prefix + name, server, page)


def free_host_site(builder: Builder) -> None:
    name = f"{builder.label()}.freepages.example"
    builder.plant_page(name, builder.provider("free host"), builder.page(name))


def www_alias(builder: Builder) -> None:
    """`www.` is a CNAME of the domain, and both answer 2xx: one active site."""
    name = builder.domain()
    server = builder.shared_server()
    page = builder.page(name)
    builder.plant_page(name, server, page, robots=_ROBOTS)
    builder.world.add(f"www.{name}", cname=name)
    builder.list_active(f"www.{name}", server, page)


def redirecting_www_alias(builder: Builder) -> None:
    domain = builder.domain()
    server = builder.shared_server()
    alias, name = builder.random.sample([domain, f"www.{domain}"], 2)
    builder.plant_page(name, server, builder.page(name))
    builder.plant_redirect(alias, server, f"https://{name}/")


def cross_tld_alias(builder: Builder) -> None:
    """One page under two suffixes. It is one active site if they share an address, and otherwise two."""
    label = builder.label()
    server = builder.shared_server()
    page = builder.page(label)
    other = server if builder.random.random() < 0.8 else builder.shared_server()
    for prefix in builder.random.choice([("",), ("", "www.")]):
        builder.plant_page(f"{prefix}{label}.test", server, page)
        builder.plant_page(f"{prefix}{label}.example", other, page)


def redirecting_cross_tld_alias(builder: Builder) -> None:
    label = builder.label()
    builder.plant_page(f"{label}.test", builder.shared_server(), builder.page(label))
    builder.plant_redirect(f"{label}.example", builder.shared_server(), f"https://{label}.test/")


def forwarded_domain(builder: Builder) -> None:
    """A registrar's forwarding service sends visitors off the domain, to a live site that is not listed."""
    target = builder.domain()
    builder.serve(target, builder.shared_server(), builder.page(target))
    builder.plant_redirect(builder.domain(), builder.provider("forwarding", servers=3), f"https://{target}/")


def only_www_resolves(builder: Builder) -> None:
    """Only `www.` resolves. Its site counts for the bare domain, unless the `www.` name is listed too."""
    name = builder.domain()
    server = builder.shared_server()
    page = builder.page(name)
    builder.world.add(name)
    builder.serve(f"www.{name}", server, page)
    if builder.random.random() < 0.7:
        builder.list_active(name, server, page)
    else:
        builder.list_dead(name)
        builder.list_active(f"www.{name}", server, page)


def redirect_to_unlisted_www(builder: Builder) -> None:
    """The page and its software count for the shortest name that redirects to it, which keeps its own address."""
    name = builder.domain()
    server = builder.shared_server()
    origin = server if builder.random.random() < 0.6 else builder.shared_server()
    page = builder.page(name)
    builder.serve(f"www.{name}", origin, page)
    builder.serve(name, server, redirect(f"https://www.{name}/"))
    builder.list_active(name, server, page, origin)
    if builder.random.random() < 0.2:
        builder.plant_redirect(f"old.{name}", server, f"https://www.{name}/")


def frameset_site(builder: Builder) -> None:
    """All have the same frameset, and only the framed pages tell them apart."""
    name = builder.domain()
    server = builder.shared_server()
    menu = Response(body=_MENU)
    main = builder.page(name)
    builder.serve(
        name, server, frameset("menu.html", "/main.html"), routes={"/menu.html": menu, "/main.html": main}
    )
    builder.list_active(name, server, main, frame="menu")


def framed_forward(builder: Builder) -> None:
    """A forwarding service that frames a page on another address, now and then a mere template."""
    name = builder.domain()
    server = builder.provider("framing", servers=2)
    target = builder.domain()
    page = builder.page(target) if builder.random.random() < 0.8 else builder.template("profile", target)
    wrap = builder.random.choice((frameset, iframe))
    builder.serve(target, builder.shared_server(), page)
    builder.serve(name, server, wrap(f"https://{target}/"))
    builder.list_active(name, server, page, frame=wrap.__name__)


def load_balanced_site(builder: Builder) -> None:
    name = builder.domain()
    builder.plant_page(name, builder.provider("balancer", servers=8, addresses=3), builder.page(name))


def http_only_site(builder: Builder) -> None:
    """Either nothing listens for HTTPS, or the neighbours have certificates and this name has none."""
    name = builder.domain()
    if builder.random.random() < 0.5:
        server = builder.provider("no https", servers=20)
        builder.world.set_ports(server.home, https=Port.CLOSED)
    else:
        server = builder.shared_server()
    builder.plant_page(name, server, builder.page(name), certificate=Certificate.NONE)


def bad_certificate_site(builder: Builder) -> None:
    """Reached over HTTP or, where that is closed, over unverified HTTPS."""
    name = builder.domain()
    if builder.random.random() < 0.2:
        server = builder.provider("no http", servers=10)
        builder.world.set_ports(server.home, http=Port.CLOSED)
    else:
        server = builder.shared_server()
    kind = builder.random.choice((Certificate.EXPIRED, Certificate.SELF_SIGNED, Certificate.OTHER_NAME))
    builder.plant_page(name, server, builder.page(name), certificate=kind)


def error_page(builder: Builder) -> None:
    # No 429 or 503: they ask a client to wait and come back.
    name = builder.domain()
    server = builder.shared_server()
    status = builder.random.choice((401, 403, 404, 404, 500, 502))
    builder.serve(
        name, server, Response(status, f"<html><title>{status}</title><h1>Error {status}</h1></html>")
    )
    builder.list_inactive(name, server, PlantedCategory.ERROR)


def unregistered_name(builder: Builder) -> None:
    builder.list_dead(builder.domain())


def name_without_address(builder: Builder) -> None:
    name = builder.domain()
    builder.world.add(name)
    builder.list_dead(name)


def dangling_cname(builder: Builder) -> None:
    name = f"shop.{builder.domain()}"
    builder.world.add(name, cname=builder.domain())
    builder.list_dead(name)


def no_web_server(builder: Builder) -> None:
    """Both ports refuse. A live `www.` beside it is a site, but the domain is counted at the shorter name."""
    name = builder.domain()
    server = builder.provider("no web", servers=40)
    builder.world.add(name, server.addresses)
    builder.world.set_ports(server.home, http=Port.CLOSED, https=Port.CLOSED)
    builder.list_dead(name, server)
    if builder.random.random() < 0.15:
        builder.plant_page(f"www.{name}", builder.shared_server(), builder.page(name))


# Portals: deep-web sites, and sites that have forms but are none.


def deep_site(builder: Builder) -> None:
    portal = _portal(builder)
    draw = builder.random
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
    _plant_portal(builder, portal, own_server=draw.random() < 0.2)


def site_with_other_forms(builder: Builder) -> None:
    portal = _portal(builder)
    draw = builder.random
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
    _plant_portal(builder, portal)


def site_with_closed_database(builder: Builder) -> None:
    """Its form stands where a polite crawler does not go, so the truth does not count it as a deep-web site."""
    portal = _portal(builder)
    topic = builder.random.choice(TOPICS)
    text = portal.language.say(topic.link)
    link = builder.random.choice(
        (PortalLink(f"{DISALLOWED}{topic.path}/", text), PortalLink("/staff/", text, nofollow=True))
    )
    portal.add_page("/", link).forms.append(
        deep_forms.database_form(_database(portal, topic, builder.random))
    )
    _plant_portal(builder, portal)


def _portal(builder: Builder) -> Portal:
    page = builder.page(builder.label())
    language = SiteLanguage.RUSSIAN if builder.random.random() < 0.35 else SiteLanguage.ENGLISH
    portal = Portal(page.structure, page.subject, language, framed=builder.random.random() < 0.05)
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
    database = _database(portal, topic, draw)
    say = portal.language.say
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


def _plant_portal(builder: Builder, portal: Portal, *, own_server: bool = False) -> None:
    """Shared servers are drawn evenly, so portals are a smaller share of the crowded ones."""
    server = builder.new_server() if own_server else builder.any_shared_server()
    name, label = f"{portal.subject}.test", portal.subject
    aliases = ((), (f"www.{name}",), (f"{label}.example",), (builder.domain(),))
    hosts = (name, *builder.random.choices(aliases, (70, 18, 6, 6))[0])
    for host in hosts:
        builder.world.add(host, server.addresses, portal.site(server.software.banner))
        builder.list_active(host, server, portal)
    builder.portals.append(PlantedPortal(hosts, portal))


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
