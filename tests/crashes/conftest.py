import pytest

from tests.crashes.pairs import NAMES
from webcensus.lab import Lab, Page, Site, World


@pytest.fixture
def lab():
    world = World()
    for n, name in enumerate(NAMES):
        world.add(name, "127.1.0.1", Site(Page(n // 2)))
    with Lab(world) as running:
        yield running
