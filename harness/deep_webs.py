"""Simulated webs whose deep-web sites are known: arrays with an entry for each family, in order of address."""

from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from webcensus.estimators.audit.sample import Flags, Ints
from webcensus.estimators.deep.sample import Hint
from webcensus.estimators.intervals import Floats
from webcensus.estimators.sample import budget_sql
from webcensus.options.commands import DEFAULT_CAP, Method
from webcensus.page.forms.errors import shipped_errors

FAMILIES_PER_HOST = 0.8
DEEP_PER_HOST = 14_000 / 750_000
NO_SITE = -1
WITH_FORMS = 0.25
# Of the harsh classifier: the deep sites that it finds, and the other families that it leaves alone.
SENSITIVITY, SPECIFICITY = 0.80, 0.98
RESPONSE_BY_BAND = np.array([0.95, 0.92, 0.88, 0.82, 0.75])


class Web(NamedTuple):
    address: Ints
    names: Ints
    """On the family's address."""
    deep: Flags
    forms: Ints
    """How many forms that search no database its site has, or `NO_SITE`."""


def thinning(hosts: int) -> Web:
    """The more names an address has, the rarer deep sites are on it."""
    rng = np.random.default_rng(1)
    address, names = _addresses(rng, hosts)
    return _web(rng, hosts, address, names, names.astype(np.float64) ** -0.35)


def clustered(hosts: int) -> Web:
    """Most addresses have no deep site and a few, of any size, have many, as a host of shops does."""
    rng = np.random.default_rng(2)
    address, names = _addresses(rng, hosts)
    return _web(rng, hosts, address, names, rng.gamma(0.1, size=address[-1] + 1)[address])


def _addresses(rng: np.random.Generator, hosts: int) -> tuple[Ints, Ints]:
    """Address sizes follow a power law, up to a twenty-fifth of the web. A family has one name or two."""
    families = round(hosts * FAMILIES_PER_HOST)
    sizes = np.minimum(1 + rng.pareto(1.05, families), families / 25).astype(np.int64)
    address = np.searchsorted(np.cumsum(sizes), np.arange(families), side="right")
    own_names = 1 + (rng.permutation(families) < hosts - families)
    return address, np.bincount(address, own_names).astype(np.int64)[address]


def _web(rng: np.random.Generator, hosts: int, address: Ints, names: Ints, leaning: Floats) -> Web:
    count = len(address)
    deep = np.zeros(count, dtype=np.bool_)
    deep[np.argsort(rng.random(count) / leaning)[: round(hosts * DEEP_PER_HOST)]] = True
    # Four families in ten have no site. A site with forms has three on average, in a whole crawl.
    kind = rng.choice([NO_SITE, 0, 1], count, p=[0.4, 0.6 - WITH_FORMS, WITH_FORMS])
    forms = np.where(deep | (kind == 1), 1 + rng.poisson(2, count), kind)
    return Web(address, names, deep, forms)


class Signs(NamedTuple):
    """The shares of the deep sites, and of the other sites, whose front page gives each hint."""

    database: tuple[float, float]
    lead: tuple[float, float] = (0.0, 0.0)
    by_address: bool = False
    """Whether the unvisited are those that a default run leaves on crowded addresses, or a quarter at random."""


SIGNS = {
    "70% shown": Signs((0.7, 0.05)),
    "70% shown, by address": Signs((0.7, 0.05), by_address=True),
    "40% shown, and links": Signs((0.4, 0.05), (0.4, 0.35), by_address=True),
    "nothing shown": Signs((0.05, 0.05), (0.35, 0.35), by_address=True),
}
LATE_CONTENT = 0.005  # of the deep sites, those in which the run saw no content


def hints(web: Web, signs: Signs) -> Ints:
    """What the run saw of each family."""
    rng, count = np.random.default_rng(3), len(web.deep)
    visits = budget_sql("names", method=Method.DEFAULT, cap=DEFAULT_CAP)
    with duckdb.connect() as db:
        visited = db.from_arrow(pa.table({"names": web.names})).project(f"{visits} / names AS share")
        is_unvisited = rng.random(count) >= (visited.fetchnumpy()["share"] if signs.by_address else 0.75)
    is_empty = np.where(web.deep, rng.random(count) < LATE_CONTENT, web.forms == NO_SITE)
    database, lead = (np.where(web.deep, *shares) for shares in (signs.database, signs.lead))
    shown = rng.random(count)
    return np.select(
        [is_unvisited, is_empty, shown < database, shown < database + lead],
        [Hint.UNKNOWN, Hint.NO_CONTENT, Hint.DATABASE, Hint.LEAD],
        Hint.CONTENT,
    )


class Verdicts(NamedTuple):
    """What the classifier makes of each family."""

    flagged: Flags
    sure: Flags


def as_measured(web: Web, rng: np.random.Generator, drawn: Ints) -> Verdicts:
    """It errs at the shipped rates: those of sites for finding a database, and those of forms for a false one."""
    errors, deep = shipped_errors(), web.deep[drawn]
    on_database, on_other = (np.divide(row, sum(row)) for row in (errors.sites.database, errors.forms.other))
    true = rng.multinomial(deep.astype(np.int64), on_database)
    sure, doubtful, _ = (true + rng.multinomial(np.maximum(0, web.forms[drawn]) * ~deep, on_other)).T
    return Verdicts(sure + doubtful > 0, sure > 0)


def harsh(web: Web, rng: np.random.Generator, drawn: Ints) -> Verdicts:
    """It is sure of every verdict. Its false alarms all fall on the families that have forms."""
    chance = np.where(web.deep[drawn], SENSITIVITY, (web.forms[drawn] > 0) * (1 - SPECIFICITY) / WITH_FORMS)
    flagged = rng.random(len(drawn)) < chance
    return Verdicts(flagged, flagged)
