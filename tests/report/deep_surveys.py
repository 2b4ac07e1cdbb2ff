"""Small deep-web surveys made by hand: the product's own draw, with what a crawl would have found."""

import pyarrow as pa

from webcensus.audits.descriptions import AuditOfDeepWeb
from webcensus.audits.workflow import keep
from webcensus.estimators.deep.sample import draw
from webcensus.estimators.deep.summary import summarise_deep
from webcensus.store.commits import append_missing
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest, Stage
from webcensus.store.tables import CRAWLS, DEEP_SITES, FLAG, SIZES, TEXT


def site(host, databases=0, **columns):
    """A name that is a distinct site, alone on its address unless it is given an `ip`."""
    return {
        "host": host,
        "ip": f"address of {host}",
        "told": True,
        "distinct_site": True,
        "url": f"https://{host}/",
        "title": host.title(),
        "crawled_as": host,
        "copies": 1,
        "forms": databases,
        "search_forms": databases,
        "databases": databases,
        "pages": 10,
        "score": 0.95,
        "category": "content",
        "visited": True,
    } | columns


def silent(host, **columns):
    return site(host, told=False, distinct_site=False, **columns)


def crawl_of(site):
    forms = [
        {"url": site["url"], "depth": 0, "form": str(n), "database": str(n % site["databases"])}
        | {"kind": "database", "score": site["score"]}
        for n in range(site["search_forms"])
    ]
    return {
        "host": site["host"],
        "step": 1,
        "state": "done",
        "forms": forms,
        "unrendered": site.get("unrendered"),
    }


def sizing_of(site):
    sized = [{"evidence": site.get("evidence"), "records": site.get("records")}]
    return {"host": site["host"], "step": 1, "state": "done", "databases": sized}


def deep_survey(path, sites, *, found=(), **settings):
    """The folder of a survey whose families are the label before each name's last."""
    settings = {
        "design": "families",
        "seed": "demo",
        "budget": 10**6,
        "depth": 3,
        "finished": "2026-12-01",
    } | settings
    with Folder.claim(path, Manifest("run", "2026-12-01", deep=settings)) as folder:
        with folder.connect(writer=True) as db:
            db.register(
                "given",
                pa.Table.from_pylist(
                    sites,
                    DEEP_SITES.schema.append(pa.field("category", TEXT)).append(pa.field("visited", FLAG)),
                ),
            )
            db.register("unlisted", pa.Table.from_pylist(list(found), DEEP_SITES.schema))
            db.execute("""
                CREATE TABLE hosts AS
                SELECT host, ip, string_split(host, '.')[-2] AS family, category, visited FROM given
            """)
            draw(db, design=settings["design"], seed=settings["seed"], budget=settings["budget"])
            folder.write(db, "hosts", "SELECT *, ip NOTNULL AS site, ip ISNULL AS could_not_tell FROM hosts")
            folder.write(db, "deep_units", "FROM drawn_units")
            crawled = """
                SELECT given.* EXCLUDE (category, visited) REPLACE (drawn_names.unit AS unit)
                FROM given JOIN drawn_names USING (host)
            """
            folder.write(db, "deep_sites", f"{crawled} UNION ALL FROM unlisted")
            db.register("crawled", pa.Table.from_pylist(list(map(crawl_of, sites)), CRAWLS.schema))
            append_missing(folder, db, CRAWLS, "FROM crawled")
            db.register("sized", pa.Table.from_pylist(list(map(sizing_of, sites)), SIZES.schema))
            append_missing(folder, db, SIZES, "FROM sized")
        folder.finish(*Stage)
    return path


def audit_sample(path):
    return AuditOfDeepWeb(Folder.open(path)).asked


def save_labels(path, labels):
    keep(AuditOfDeepWeb(Folder.open(path)), labels)


def deep_summary(path, domain=None):
    folder = Folder.open(path)
    with folder.connect() as db:
        return summarise_deep(db, folder.manifest.deep, domain=domain)
