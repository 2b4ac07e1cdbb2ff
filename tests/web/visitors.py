"""The small web that the explorer's tests survey, and a client of the explorer."""

import json
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from tests.scenarios import FAST
from webcensus.lab import Page, Site, World
from webcensus.web.settings import Settings

MARKUP = "<img src=//elsewhere.test/x onerror=alert(1)>"
TITLE = f'</title></h1>"><script>alert(1)</script>{MARKUP} {{{{7*7}}}} \x1b[2J'
BANNER = f"{MARKUP} '\"><b id=planted>"
ADDRESS_TABLE = (
    "127.1.0.0\t127.1.0.255\t64512\tNL\tExample Hosting\n"
    f"127.2.0.0\t127.2.0.255\t64513\tDE\tsecret.test {MARKUP}\n"
)
PLAIN = [f"plain{number}.test" for number in range(5)]
NAMES = [*PLAIN, "shop.test", "hostile.test", "secret.test", "www.apache.org", "gone.test"]


def world(shop_server):
    made = World()
    for number, name in enumerate(PLAIN):
        made.add(name, "127.1.0.1", Site(Page(number, f"Bakery number {number}")))
    made.add("shop.test", "127.1.0.2", Site(Page(7, "Straße Café"), server=shop_server))
    made.add("www.apache.org", "127.1.0.2", Site(Page(8, "The foundation")))
    made.add("hostile.test", "127.2.0.1", Site(Page(9, TITLE), server=BANNER))
    made.add("secret.test", "127.2.0.1", Site(Page(10, "Hidden"), server="secret.test"))
    made.add("fresh.test", "127.1.0.3", Site(Page(11, "Newly opened"), server="Caddy"))
    made.add("fenced.test", "127.9.0.1")
    return made


def survey_options(lab):
    return FAST | lab.options | {"workers": 1, "report": False, "method": "census"}


def settings(root, lab, network=(), **options):
    return Settings(root, FAST | lab.options | dict(network) | {"lookups": 100} | options)


class Answer(NamedTuple):
    status: int
    headers: object
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Visitor:
    def __init__(self, url):
        self.url = url

    def send(self, method, path, body=None, headers=None):
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=60)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def get(self, path, **query):
        return self.send("GET", f"{path}?{urlencode(query)}")

    def post(self, path, headers=None, **fields):
        body = json.dumps(fields) if path.startswith("/api/") else urlencode(fields)
        return self.send("POST", path, body, headers)

    def api(self, path, **query):
        answer = self.get(f"/api{path}", **query)
        assert answer.status == 200, answer.text
        return answer.json

    def hosts(self, **query):
        return [row["host"] for row in self.api("/sites", **query)["rows"]]
