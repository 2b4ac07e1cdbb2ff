"""A family of faults as one world: each case is a name, its site, and what a survey must make of it."""

from tests.scenarios import addresses, survey_of
from webcensus.lab import Raw, Site, World

PAGE = b"<title>Shown</title><h1>The bakery</h1><p>We bake rye bread and cakes each morning, by the river."
OK = b"HTTP/1.1 200 OK\r\nServer: nginx\r\nContent-Type: text/html\r\n"
SHOWN = {"outcome": "ok", "title": "Shown"}


def with_headers(lines, body=PAGE):
    return Raw(OK + lines + b"\r\n" + body)


class Cases:
    def __init__(self):
        self.world, self.expected, self.free = World(), {}, addresses()

    def add(self, label, site, ip=None, **facts):
        """`site` may be just the route of the front page. With no facts, the page must be shown."""
        ip = ip or next(self.free)
        self.world.add(f"{label}.test", ip, site if isinstance(site, Site) else Site(site))
        self.expected[f"{label}.test"] = facts or SHOWN
        return ip

    def run(self, folders, **options):
        return survey_of(self.world, folders.mktemp("wild"), self.expected, **({"workers": 1} | options))

    def check(self, result, name):
        assert {column: result.hosts[name][column] for column in self.expected[name]} == self.expected[name]
