"""A web whose placeholders the classifier takes for content, and what a person would say of each name."""

from tests.scenarios import addresses
from webcensus.lab import Response, Site, World
from webcensus.store.folder import Folder

MENU = "".join(f'<a href="/p{n}">Page {n}</a>' for n in range(20))
TRAP = "<script>document.title='ran'</script><img src='//elsewhere.test/x.png'>"


def spelt(n):
    return "".join("klmnopqrst"[int(digit)] for digit in f"{n:03}")


def page(title, text):
    return Site(Response(200, f"<title>{title}</title>{MENU}<h1>{title}</h1><p>{text}</p>{TRAP}"))


def drop_chances(survey):
    """As 0.2.0 left an audit, which stored none."""
    folder = Folder.open(survey)
    folder.disown("audit_chances.parquet")
    folder.file("audit_chances").unlink()
    folder.save()


def audited_web(real=40):
    world, free, truth = World(), addresses(), {}

    def add(name, site, category):
        world.add(name, next(free), site)
        truth[name] = category

    for n in range(15):
        add(
            f"lot{spelt(n)}.test",
            page("Quiet lot", "Ask the keeper about this &lt;b&gt;plot&lt;/b&gt;."),
            "parked",
        )
    for n in range(6):
        add(f"gate{spelt(n)}.test", page("Gate", "The porter will not have you in."), "blocked")
    for n in range(3):
        add(f"firm{spelt(n)}.test", Site(Response(200, "<h1>Coming soon</h1><p>The film.")), "content")
    for n in range(real):
        add(
            f"own{spelt(n)}.test",
            page(f"House {n}", f"We are {spelt(n)}."),
            "content" if n % 8 else "construction",
        )
    return world, truth
