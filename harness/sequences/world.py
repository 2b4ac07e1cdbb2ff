"""A lab of 35 names, in which two persons have left something of their own in every place that a survey stores."""

import re
from pathlib import Path
from typing import NamedTuple

from webcensus.lab import DnsFault, Page, Port, Response, Site, World, Zone, iframe, placeholders, redirect
from webcensus.lab.deep.database import TOPICS, Database, SiteLanguage
from webcensus.lab.deep.portal import database_form
from webcensus.lab.sites import Article

CROWDED = "127.20.0.1"
DORMANT = ("dormant-one.test", "dormant-two.test")  # content, but parked by the user's rule
_DORMANT_PHRASE = "our lanterns are resting"


class Person(NamedTuple):
    domain: str
    word: str
    """It is in each of her secrets, and nowhere else."""
    telephone: str
    dependants: tuple[str, ...] = ()
    """Other sites, whose visits need hers."""

    def owns(self, host: str) -> bool:
        return f".{host}".endswith(f".{self.domain}")

    def secret(self, kind: str) -> str:
        return f"{self.word}{kind}"

    @property
    def secrets(self) -> re.Pattern[bytes]:
        """Her name counts in whole labels, and her family's key as a whole value."""
        label = self.domain.removesuffix(".test")
        pattern = rf"(?<![a-z]){label}\.test|\A{label}\Z|{self.word}[a-z]*|{self.telephone}"
        return re.compile(pattern.encode())


NOVA = Person("nova.test", "quillfeather", "555 0142 887", ("framer.test", "forwarder.test"))
# She is on the crowded address, where only a higher budget draws her.
IRIS = Person("irisvane.test", "thornapple", "555 0199 314")
PERSONS = (NOVA, IRIS)


class SmallWeb:
    def __init__(self) -> None:
        self.world = World()
        self.holders: dict[str, str] = {}
        """By listed name."""
        self.marks: dict[str, bytes] = {}
        """By name, what its front page alone has."""
        self.databases: set[str] = set()
        self.parked: set[str] = set()
        self._add_person(NOVA, "127.21.0.1")
        self._add_person(IRIS, CROWDED)
        self._add_neighbours()
        self._add_crowd()
        self._add_others()

    def write_inputs(self, folder: Path) -> None:
        rows = [("host", "holder"), *self.holders.items()]
        (folder / "names.csv").write_text("".join(f"{host},{holder}\n" for host, holder in rows))
        (folder / "networks.tsv").write_text(
            "127.20.0.0\t127.21.255.255\t64512\tNL\tLab Hosting\n127.22.0.0\t127.22.255.255\t64513\tDE\tLab Cloud\n"
        )
        (folder / "rules").mkdir()
        (folder / "rules/wording.tsv").write_text(
            f"category\tstrength\tlanguage\tphrase\nparked\tsure\ten\t{_DORMANT_PHRASE}\n"
        )
        for person in PERSONS:
            (folder / f"{person.domain}.txt").write_text(person.domain)

    def label(self, of: str, host: str) -> str:
        """What the auditor says, who differs from the classifiers on a few sites."""
        if of == "deep":
            return "yes" if host in {*self.databases, "brewery.test"} else "no"
        if host == "bakery.test":
            return "construction"
        return "parked" if host in self.parked else "content"

    def _add(self, host: str, site: Site | None = None, address: str | None = None) -> None:
        self.holders[host] = "Common Holdings"
        self.world.add(host, address or f"127.22.{len(self.holders)}.1", site)

    def _marked(self, host: str, html: str) -> Response:
        self.marks[host] = f"<!-- page {len(self.marks)} -->".encode()
        return Response(body=html.encode() + self.marks[host])

    def _article(self, host: str, more: str = "") -> Response:
        html = Article(len(self.marks) + 20, host).html(host, 0)
        return self._marked(host, re.sub("<nav>.*</nav>", more, html))

    def _form(self, host: str) -> str:
        self.databases.add(host)
        return database_form(
            Database(host, TOPICS[len(self.databases) % len(TOPICS)], SiteLanguage.ENGLISH, 100)
        ).html()

    def _add_person(self, person: Person, address: str) -> None:
        domain, secret = person.domain, person.secret
        form = self._form(domain).replace("</form>", f"<label>{secret('form')}</label></form>")
        about = (
            f'<p>{secret("text")}, telephone {person.telephone}.</p><a href="/{secret("path")}">Search</a>'
        )
        front = self._article(domain, about)
        assert isinstance(front.body, bytes)
        front = Response(body=front.body.replace(b"<title>", f"<title>{secret('title')} ".encode()))
        inner = Response(body=f"<title>Search</title>{form}")
        site = Site(front, routes={f"/{secret('path')}": inner}, headers=[("X-Author", secret("header"))])
        self._add(domain, site, address)
        self.holders[domain] = secret("holder")
        self.world.zones[domain] = Zone(
            name_servers=("ns1.hoster.example",),
            mail_hosts=(f"mail.{secret('mx')}.example",),
            texts=("v=spf1 mx -all",),
            dmarc=f"v=DMARC1; p=reject; rua=mailto:{secret('rua')}@post.example",
        )

    def _add_neighbours(self) -> None:
        """Nova's other names, and the sites that a careless erasure would harm."""
        alias, profile = f"{NOVA.secret('cname')}.pages.example", f"/@{NOVA.secret('profile')}"
        self.world.add(alias, "127.21.0.1", Site(redirect(f"https://{NOVA.domain}/")))
        self.world.add(f"www.{NOVA.domain}", cname=alias)
        self._add(f"blog.{NOVA.domain}", Site(redirect(f"https://social.test{profile}")))
        self.holders |= dict.fromkeys([f"www.{NOVA.domain}", f"blog.{NOVA.domain}"], NOVA.secret("holder"))
        self._add(
            "social.test", Site(self._article("social.test"), routes={profile: Page(7, NOVA.secret("post"))})
        )
        self._add("casanova.test", Site(self._article("casanova.test")))
        links = "".join(
            f'<a href="https://{host}/">A friend</a>' for host in (NOVA.domain, f"shop.{NOVA.domain}")
        )
        self._add("linker.test", Site(self._article("linker.test", links)))
        self.world.add(f"shop.{NOVA.domain}", "127.21.0.1")  # it is on no list
        self._add(
            "framer.test", Site(self._marked("framer.test", str(iframe(f"https://{NOVA.domain}/").body)))
        )
        self._add("forwarder.test", Site(redirect(f"https://{NOVA.domain}/")))

    def _add_crowd(self) -> None:
        for number in range(15):
            host = f"tenant{number}.test"
            if number % 3:
                front = self._article(host, self._form(host) if number == 4 else "")
            else:
                self.parked.add(host)
                front = self._marked(host, placeholders.PARKED.replace("$", host))
            self._add(host, Site(front, server="Apache"), CROWDED)

    def _add_others(self) -> None:
        for host in ("library.test", "vacancies.test"):
            self._add(host, Site(self._article(host, self._form(host))))
        for host in ("bakery.test", "joinery.test", "pottery.test", "brewery.test"):
            self._add(host, Site(self._article(host), server="Caddy"))
            self.world.zones[host] = Zone(("ns1.hoster.example",), mail_hosts=("mx.hoster.example",))
        for host in DORMANT:
            self._add(host, Site(self._marked(host, Page(3, _DORMANT_PHRASE).html())))
        self._add("walled.test", Site(Response(429, "Too many requests")))  # for --retry
        self._add("closed.test", address="127.22.200.1")
        self.world.set_ports("127.22.200.1", http=Port.CLOSED, https=Port.CLOSED)
        self._add("gone.test")
        self.world.add("gone.test", fault=DnsFault.NXDOMAIN)
