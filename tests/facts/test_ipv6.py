from tests.scenarios import survey_of
from webcensus.lab import Port, World


def test_it_is_known_of_every_name_that_resolves(tmp_path):
    world = World()
    world.add("both.test", ["127.1.0.1", "2001:db8::1"])
    world.add("four.test", "127.1.0.2")
    world.add("closed.test", ["127.1.0.3", "2001:db8::3"])
    world.set_ports("127.1.0.3", http=Port.CLOSED, https=Port.CLOSED)
    found = survey_of(world, tmp_path, [*world.hosts, "gone.test"])
    expected = {"both.test": True, "four.test": False, "closed.test": True, "gone.test": None}
    assert {name: row["ipv6"] for name, row in found.hosts.items()} == expected
