"""Simulated webs whose deep-web sites are known: arrays with an entry for each family, in order of address."""

from typing import NamedTuple

import numpy as np

from webcensus.estimate.audit.sample import Flags, Ints
from webcensus.estimate.deep.units import DeepTier
from webcensus.estimate.intervals import Floats

FAMILIES_PER_HOST = 0.8
DEEP_PER_HOST = 14_000 / 750_000
SENSITIVITY, SPECIFICITY = 0.80, 0.98
RESPONSE_BY_BAND = np.array([0.95, 0.92, 0.88, 0.82, 0.75])


class Web(NamedTuple):
    address: Ints
    names: Ints
    """On the family's address."""
    deep: Flags
    tier: Ints
    """What a crawl with a faulty classifier makes of the family."""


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
    tiers, false_alarms = (
        [DeepTier.FLAGGED, DeepTier.FORM, DeepTier.NO_FORM, DeepTier.NO_SITE],
        1 - SPECIFICITY,
    )
    of_deep = rng.choice(tiers, count, p=[SENSITIVITY, 0.97 - SENSITIVITY, 0.03, 0])
    of_others = rng.choice(tiers, count, p=[false_alarms, 0.25 - false_alarms, 0.35, 0.4])
    return Web(address, names, deep, np.where(deep, of_deep, of_others))
