from webcensus.net.responses import Room, Spool


def test_spools_share_their_memory_and_keep_the_order_of_what_goes_to_disk():
    room = Room(10)
    first, second = Spool(100, room), Spool(100, room)
    first.take(b"12345678")
    second.take(b"ab")
    second.take(b"cde")
    assert room.left == 0
    assert first.drain() == b"12345678"
    second.take(b"f")  # there is room again, but it must follow what is on disk
    assert (second.drain(), room.left) == (b"abcdef", 10)
