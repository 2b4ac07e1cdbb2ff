from webcensus.net.responses import MemoryBudget, Spool


def test_spools_share_their_memory_and_keep_the_order_of_what_goes_to_disk():
    budget = MemoryBudget(10)
    first, second = Spool(100, budget), Spool(100, budget)
    first.take(b"12345678")
    second.take(b"ab")
    second.take(b"cde")
    assert budget.left == 0
    assert first.drain() == b"12345678"
    second.take(b"f")  # there is room again, but it must follow what is on disk
    assert (second.drain(), budget.left) == (b"abcdef", 10)
