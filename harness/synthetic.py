"""A finished survey of any size, with no network: the observations are made up in SQL, and the product does the rest.

Names crowd on addresses, addresses in networks and sites on banners by power laws. A later month has the same
world with a longer list, and a few names that changed server.
"""

import datetime
from dataclasses import asdict
from pathlib import Path

from duckdb import DuckDBPyConnection

from webcensus.estimators.deep import sample as deep_sample
from webcensus.facts.core.registry import Registry, versions
from webcensus.facts.template import template
from webcensus.net.client import SILENCE
from webcensus.net.options import NetworkOptions
from webcensus.observe.controls.signatures import LARGE_PAGE
from webcensus.observe.visit.reading import HSTS, HSTS_HEADER
from webcensus.options.commands import DEFAULT_SEED, DeepSampleKeywords, Design, RunKeywords
from webcensus.options.declaring import with_defaults
from webcensus.progress import unwatched
from webcensus.store.database import literal
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest, Stage, now
from webcensus.store.tables import (
    ANSWERS,
    DEEP_SITES,
    DEEP_UNITS,
    INVALID,
    NAMES,
    NETWORKS,
    VISITS,
    Stamp,
    Table,
)
from webcensus.survey import sampling
from webcensus.survey.derive.hosts import derive
from webcensus.survey.settings import stored_values

NETWORK_COUNT, RARE_BANNERS = 8000, 5000
MONTHLY_GROWTH, MONTHLY_SWITCHES = 0.01, 0.005
SHORT_PAGES, OWN_NOTICES = 0.2, 0.1  # of the real sites, and of the placeholders
_FIRST_DATE = datetime.date(2026, 1, 1)
_SUFFIXES = "com de net org co.uk nl ru fr com.br it eu pl ch com.au se gov.uk ac.uk"
_COUNTRIES = "US DE NL GB FR RU BR IT PL CH AU SE JP SG CA IN FI"
_BANNERS = (
    "nginx Apache cloudflare LiteSpeed openresty nginx/1.24.0 Apache/2.4.62 Microsoft-IIS/10.0 Caddy gws"
)
_CATEGORIES = (
    "content content content content parked redirect error default construction blank suspended listing"
)
_SYLLABLES = "ba ko mi ter lon sa vi den ru pa shop net li go mar tex an el or un web ha zu fi"

# `chance` is a seeded number in [0, 1). `zipf` is below `size`, and each doubling of it is as likely as the next.
_MACROS = f"""
    CREATE MACRO chance(x, salt) AS (hash(hash(x)::TEXT || salt) >> 11) / 2 ** 53;
    CREATE MACRO zipf(x, salt, size) AS floor((size + 1) ** chance(x, salt))::BIGINT - 1;
    CREATE MACRO pick(words, x, salt) AS string_split(words, ' ')[1 + zipf(x, salt, len(string_split(words, ' ')))];
    CREATE MACRO syllable(x, salt) AS {_SYLLABLES.split()}[1 + floor(chance(x, salt) * {len(_SYLLABLES.split())})::INT];
    CREATE MACRO word(x) AS syllable(x, 'a') || syllable(x, 'b') || syllable(x, 'c');
    CREATE MACRO address(n) AS format('127.{{}}.{{}}.{{}}', 1 + n // 65536, n // 256 % 256, n % 256);
"""


def synthesise(path: Path, names: int, *, month: int = 0, deep: bool = True) -> Folder:
    """Write the survey of `names` names in month 0 to `path`, which must not hold one."""
    observed = observe(path, names, month=month)
    with Folder.claim(path, observed.manifest) as folder:
        derive(folder, Registry(), unwatched)
        if deep:
            _crawl(folder, DEFAULT_SEED)
    return folder


def observe(path: Path, names: int, *, month: int = 0, detailed: bool = False) -> Folder:
    """The same, up to the last visit. `detailed` visits have headers of their own and all readings."""
    settings = with_defaults(RunKeywords, {})
    date = _FIRST_DATE.replace(year=_FIRST_DATE.year + month // 12, month=1 + month % 12)
    manifest = Manifest(
        "run",
        date.isoformat(),
        versions=versions(),
        settings=stored_values(RunKeywords, settings),
        network=asdict(NetworkOptions()),
    )
    with Folder.claim(path, manifest) as folder:
        with folder.connect(writer=True) as db:
            db.execute(_MACROS)
            _list_and_resolve(folder, db, names, month)
        sampling.draw(folder, settings)
        with folder.connect(writer=True) as db:
            db.execute(_MACROS)
            _visit(folder, db, month, detailed)
        manifest.finished = now()
        folder.finish(Stage.NAMES, Stage.RESOLVE, Stage.SAMPLE, Stage.VISIT)
    return folder


def write_inputs(folder: Folder, listed: Path, ip_db: Path) -> None:
    """The host list, in no order, and the iptoasn table that the survey could have been made from."""
    with folder.connect() as db:
        db.execute(
            f"COPY (SELECT host FROM names ORDER BY hash(host)) TO {literal(listed)} (FORMAT csv, HEADER false)"
        )
        # Networks change every four addresses. iptoasn has about 700,000 ranges.
        ranges = """
            SELECT min_by(ip, last), max_by(ip, last), asn, country, network
            FROM (SELECT *, split_part(ip, '.', 4)::INT AS last FROM networks)
            GROUP BY regexp_extract(ip, '.*[.]'), last // 4, asn, country, network
        """
        db.execute(f"COPY ({ranges}) TO {literal(ip_db)} (FORMAT csv, HEADER false, DELIMITER '\t')")


def _write(folder: Folder, db: DuckDBPyConnection, table: Table, select: str) -> None:
    """The columns that `select` lacks are null."""
    types = db.from_arrow(table.schema.empty_table())
    given = db.sql(select).columns
    columns = (
        f'{name if name in given else "NULL"}::{kind} AS "{name}"'
        for name, kind in zip(types.columns, types.types, strict=True)
    )
    if table.appended:
        (folder.path / table.name).mkdir()
    name = f"{table.name}/000001" if table.appended else table.name
    stamp = Stamp(tuple(Registry().declared(in_visit=True))) if table is VISITS else None
    folder.write(db, name, f"SELECT {', '.join(columns)} FROM ({select})", stamp)


def _list_and_resolve(folder: Folder, db: DuckDBPyConnection, names: int, month: int) -> None:
    addresses = max(10, names // 8)
    db.execute(f"""
        CREATE VIEW world AS
        WITH owners AS (
            -- Of each five names, the last is the `www.` of the one before.
            SELECT n % 5 = 4 AS www, n - www::INT AS owner
            FROM range({round(names * (1 + MONTHLY_GROWTH * month))}) AS numbers(n)
        )
        SELECT word(owner) || lower(hex(owner)) AS family, pick('{_SUFFIXES}', owner, 'suffix') AS suffix,
               family || '.' || suffix AS domain, if(www, 'www.', '') || domain AS host,
               CASE WHEN chance(owner, 'dns') < 0.003 THEN 'dns_timeout'
                    WHEN chance(owner, 'dns') < 0.1 THEN 'nxdomain' ELSE 'ok' END AS outcome,
               CASE WHEN outcome <> 'ok' THEN NULL
                    WHEN chance(owner, 'crowd') < 0.65 THEN zipf(owner, 'home', {addresses})
                    ELSE floor(chance(owner, 'home') * {addresses})::BIGINT END AS home
        FROM owners
    """)
    _write(folder, db, NAMES, "SELECT host, domain, suffix, family FROM world ORDER BY host")
    _write(folder, db, INVALID, "SELECT '' AS file LIMIT 0")
    _write(
        folder,
        db,
        ANSWERS,
        """SELECT host, 1 AS step, outcome, address(home) AS ip, home // 256 AS owner,
                  if(ip NOTNULL, [ip], []) AS addresses, [] AS cnames FROM world""",
    )
    _write(
        folder,
        db,
        NETWORKS,
        f"""SELECT address(n) AS ip, 4200000000 + zipf(n // 4, 'asn', {NETWORK_COUNT}) AS asn,
                   format('AS{{}} {{}} Hosting', asn, upper(word(asn))) AS network,
                   pick('{_COUNTRIES}', asn, 'country') AS country
            FROM range({addresses}) AS numbers(n)""",
    )


def _visit(folder: Folder, db: DuckDBPyConnection, month: int, detailed: bool) -> None:
    db.execute(f"""
        CREATE VIEW shown AS
        SELECT host, ip, family, chance(ip, 'dead') >= 0.05 AS answers,
               if(chance(family, 'switch') < {MONTHLY_SWITCHES * month}, family, ip) AS machine,
               if(chance(family, 'rare') < 0.02, word(zipf(family, 'banner', {RARE_BANNERS})) || 'd/1.0',
                  pick('{_BANNERS}', machine, 'banner')) AS banner,
               CASE WHEN NOT answers THEN NULL WHEN chance(family, 'wall') < 0.01 THEN 'blocked'
                    ELSE string_split('{_CATEGORIES}', ' ')[1 + zipf(family, 'page', 12)] END AS category,
               md5(if(category = 'content' OR chance(family, 'own') < {OWN_NOTICES}, family, category)) AS page,
               json_array('t' || page[:16], false, false) AS template,
               if(chance(family, 'size') < {SHORT_PAGES}, 300, 2000) AS letters
        FROM sample JOIN names USING (host) WHERE sampled
    """)
    visits = f"""
            SELECT host, 1 AS step, 1 AS attempt, 'done' AS state, category, answers AS complete,
                   CASE WHEN NOT answers THEN 'refused' WHEN category = 'blocked' THEN 'bot_wall' ELSE 'ok' END
                       AS outcome,
                   CASE WHEN category = 'redirect' THEN 301 WHEN category IN ('error', 'blocked') THEN 403
                        WHEN answers THEN 200 END AS status,
                   if(answers, 'server: ' || banner || chr(10) || 'content-type: text/html', NULL) AS headers,
                   if(answers, 'https://' || host || '/', NULL) AS final_url, if(answers, host, NULL) AS final_host,
                   if(answers, 'valid', NULL) AS certificate,
                   if(category = 'redirect', 'elsewhere', NULL) AS destination,
                   if(status = 200, concat_ws(' ', word(family), word(family || 1), '|', word(family || 2),
                                              word(family || 3)), NULL) AS title,
                   if(status = 200, page, NULL) AS structure,
                   if(category = 'content', page || ':0:' || letters, NULL) AS content,
                   if(status = 200, json_object('{template.declaration.key}', template), NULL) AS facts,
                   [{{'time': TIMESTAMP {literal(folder.manifest.date)}, 'ip': ip, 'url': 'https://' || host || '/',
                      'purpose': 'page', 'status': status, 'failure': nullif(outcome, 'ok'),
                      'signature': if(answers, 'ip=4 ttl=57 df=1 id0=1 win=65160 opt=M1460,S,T,N,W7', NULL)}}]
                       AS requests
            FROM shown
    """
    _write(folder, db, VISITS, _detailed_sql(visits) if detailed else visits)


def _detailed_sql(visits: str) -> str:
    """No two sites have the same headers or readings. A third have come by a redirect."""
    key = {fact.name: literal(fact.key) for fact in Registry().declared(in_visit=True)}
    return f"""
        WITH drawn AS (
            SELECT *, md5(host) AS token, requests[1].ip AS ip, chance(host, 'hop') < 0.33 AS has_hopped,
                   strftime(requests[1].time + to_seconds(hash(host) % 86400), '%a, %d %b %Y %H:%M:%S GMT') AS date,
                   if(chance(host, 'hsts') < 0.3, 'max-age=' || 86400 * zipf(host, 'age', 730), NULL)
                       || if(chance(host, 'below') < 0.5, '; includeSubDomains', '') AS policy,
                   [host, 'www.' || host, 'com'][1 + zipf(host, 'sender', 3)] AS sender,
                   if(chance(host, 'cms') < 0.4, format('6.{{}}.{{}}', zipf(host, 'a', 9), zipf(host, 'b', 9)), NULL)
                       AS cms,
                   ['jQuery', 'PHP', 'Bootstrap', 'Google Analytics', 'Font Awesome'][:zipf(host, 'uses', 6)] AS uses
            FROM ({visits})
        )
        SELECT * REPLACE (
                   headers || chr(10) || concat_ws(
                       chr(10), 'date: ' || date, 'etag: "' || token[:20] || '"', 'vary: Accept-Encoding',
                       'content-length: ' || hash(host) % 90000, 'content-encoding: gzip',
                       'cache-control: no-store, no-cache, must-revalidate', 'x-content-type-options: nosniff',
                       'set-cookie: session=' || token || '; path=/; HttpOnly',
                       'link: <' || final_url || 'wp-json/>; rel="https://api.w.org/"',
                       '{HSTS_HEADER}: ' || policy,
                       if(chance(ip, 'php') < 0.25,
                          format('x-powered-by: PHP/8.{{}}.{{}}', zipf(ip, 'a', 4), zipf(ip, 'b', 30)), NULL),
                       if(contains(headers, 'cloudflare'), 'cf-ray: ' || token[:16] || '-AMS', NULL),
                       if(chance(ip, 'via') < 0.05, 'via: 1.1 ' || token, NULL)
                   ) AS headers,
                   if(headers ISNULL, NULL, json_merge_patch(coalesce(facts, '{{}}'), json_object(
                       {key["https"]}, ['offered'], {key["http_version"]}, [pick('HTTP/2 HTTP/1.1 HTTP/3', ip, 'http')],
                       {key["tls_version"]}, [pick('TLSv1.3 TLSv1.2', ip, 'tls')], {key["parking"]}, [NULL],
                       {key["issuer"]}, [word(zipf(ip, 'issuer', 50)),
                                         (DATE '2026-01-01' + (hash(host) % 365)::INT)::TEXT],
                       {key["language"]}, [pick('en de nl fr ru pt it pl sv', host, 'language'), 'en'],
                       {key["technologies"]}, json_array(
                           if(cms NOTNULL, 'WordPress', NULL), cms, NULL, uses, ['library', 'language'][:len(uses)],
                           ['jQuery 3.' || zipf(host, 'jquery', 8)][:len(uses)], [name || ': script' FOR name IN uses]
                       ),
                       '{HSTS}', if(policy ISNULL, [], [[sender, policy]])
                   ))::TEXT) AS facts
               ),
               [{{'kind': if(headers ISNULL, 'silence', 'answer'), 'ip': ip, 'url': 'https://' || host || '/',
                  'look': CASE WHEN headers ISNULL THEN '{SILENCE}' WHEN status >= 400 THEN status::TEXT
                               WHEN contains(content, ':2000') THEN '{LARGE_PAGE}'
                               ELSE status || ' ' || coalesce(structure, token)[:8] END,
                  'time': epoch(requests[1].time) + 86400 * chance(host, 'time'),
                  'failure': if(headers ISNULL, outcome, NULL), 'delay': 0, 'repeatable': true}}] AS looks,
               if(headers NOTNULL, true, NULL) AS secure,
               if(has_hopped AND headers NOTNULL, 302, NULL) AS first_status,
               if(has_hopped, headers || chr(10) || 'date: ' || date || chr(10) || 'location: ' || final_url, NULL)
                   AS first_headers
        FROM drawn
    """


def _crawl(folder: Folder, seed: str) -> None:
    settings = with_defaults(DeepSampleKeywords, {})
    with folder.connect(writer=True) as db:
        db.execute(_MACROS)
        deep_sample.draw(db, design=Design(settings["design"]), seed=seed, budget=settings["budget"])
        folder.write(db, DEEP_UNITS.name, "FROM drawn_units")
        _write(
            folder,
            db,
            DEEP_SITES,
            """SELECT host, unit, 'ok' AS outcome, true AS told, host NOT LIKE 'www.%' AS distinct_site,
                      'https://' || host || '/' AS url, word(host) AS title, host AS crawled_as, 1 AS copies,
                      (chance(unit, 'form') < 0.3)::INT AS forms, (chance(unit, 'form') < 0.04)::INT AS databases,
                      databases AS search_forms, 10 AS pages, ip
               FROM (SELECT host, unit FROM drawn_names) JOIN (SELECT host, ip FROM hosts) USING (host)""",
        )
    folder.manifest.deep = dict(settings) | {"seed": seed, "finished": now()}
    folder.save()
