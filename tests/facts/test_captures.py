"""Packets and pcap files are written by dpkt, so that the reader is checked against another's idea of them."""

import gzip
import io
import json
import struct
from ipaddress import ip_address

import dpkt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from webcensus.cli.site import fingerprint
from webcensus.errors import InputError
from webcensus.observe.pcap import LINKS, read_segment, read_servers

LINUX = bytes.fromhex("020405b4 0402 080a0102030405060708 01 030307")
WINDOWS = bytes.fromhex("020405b4 01 030308 0101 0402")
ETHERNET = bytes(12) + b"\x08\x00"


def packet(source, options=LINUX, ttl=60, flags=0x12, to=None, data=b"", window=65535):
    ports = (5000, 80) if flags == 0x02 else (80, 5000)
    tcp = dpkt.tcp.TCP(
        sport=ports[0],
        dport=ports[1],
        flags=flags,
        win=window,
        opts=options,
        off=5 + len(options) // 4,
        data=data,
    )
    src = ip_address(source).packed
    if len(src) == 16:
        return bytes(dpkt.ip6.IP6(src=src, dst=bytes(16), hlim=ttl, nxt=6, plen=len(tcp), data=tcp))
    return bytes(dpkt.ip.IP(src=src, dst=ip_address(to or "192.0.2.99").packed, ttl=ttl, p=6, id=7, data=tcp))


def capture(frames, link=101, writer=dpkt.pcap.Writer):
    file = io.BytesIO()
    writer(file, linktype=link).writepkts((0, frame) for frame in frames)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def systems(content):
        (tmp_path / "capture").write_bytes(content)
        return {server.ip: server.verdict.os for server in read_servers(tmp_path / "capture")}

    return systems


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
@pytest.mark.parametrize(
    ("link", "header"),
    [
        (1, lambda kind: bytes(12) + kind),
        (1, lambda kind: bytes(12) + b"\x88\xa8\0\1\x81\0\0\2" + kind),
        (1, lambda kind: bytes(12) + b"\x88\x47\0\0\0\x40\0\0\1\x40"),
        (1, lambda kind: bytes(12) + b"\x88\x64" + bytes(6) + (b"\0\x21" if kind[0] == 8 else b"\0\x57")),
        (113, lambda kind: bytes(14) + kind),
        (276, lambda kind: kind + bytes(18)),
        (0, lambda kind: b"\2\0\0\0"),
        (101, lambda kind: b""),
    ],
)
def test_formats_and_links(read, writer, link, header):
    frames = [
        header(b"\x08\0") + packet("192.0.2.1"),
        header(b"\x86\xdd") + packet("2001:db8::1", WINDOWS, 120),
    ]
    content = capture(frames, link, writer)
    assert read(content) == read(gzip.compress(content)) == {"192.0.2.1": "Linux", "2001:db8::1": "Windows"}


def test_big_endian_pcapng_with_a_link_type_for_each_interface(read, caplog):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack(">II", kind, len(body) + 12) + body + struct.pack(">I", len(body) + 12)

    frames = [ETHERNET + packet("192.0.2.1"), packet("192.0.2.2"), b"radio"]
    blocks = [block(0x0A0D0D0A, struct.pack(">IHHq", 0x1A2B3C4D, 1, 0, -1))]
    blocks += [block(1, struct.pack(">HHI", link, 0, 0)) for link in (1, 101, 127)]
    blocks += [block(6, struct.pack(">I8xII", n, len(f), len(f)) + f) for n, f in enumerate(frames)]
    second_section = capture([packet("192.0.2.3")], writer=dpkt.pcapng.Writer)
    assert list(read(b"".join(blocks) + second_section)) == ["192.0.2.1", "192.0.2.2", "192.0.2.3"]
    assert "link type 127" in caplog.text


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
@pytest.mark.parametrize("pack", [bytes, lambda content: gzip.compress(content, 0)])
def test_a_cut_off_file_gives_what_came_before(read, caplog, writer, pack):
    content = pack(capture([packet("192.0.2.1"), packet("192.0.2.2")], writer=writer))
    assert read(content[:-30]) == {"192.0.2.1": "Linux"}
    assert "cut off or damaged after packet 1" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a pcap"),
        (b"example.org\n", "not a pcap"),
        (capture([])[:10], "before its first packet"),
        (capture([b"radio"], 127), "link type 127"),
    ],
)
def test_bad_files(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_servers(tmp_path / "absent")


def test_the_client_s_offer_counts_and_a_client_is_no_server(read):
    short = bytes.fromhex("020405b4 01 030306 0402 0000")
    frames = [
        packet("192.0.2.99", WINDOWS, flags=0x02, to="192.0.2.1"),
        packet("192.0.2.99", LINUX, flags=0x02, to="192.0.2.2"),
        *(packet(server, short) for server in ("192.0.2.1", "192.0.2.2")),
    ]
    assert read(capture(frames)) == {"192.0.2.1": "FreeBSD", "192.0.2.2": "unknown"}


def test_options_that_the_snap_length_cut_give_no_verdict(read):
    assert read(capture([packet("192.0.2.1")[:44]])) == {}


@given(st.sampled_from(sorted(LINKS)), st.integers(0, 80), st.binary(max_size=60))
def test_no_frame_is_an_error(link, keep, rest):
    for start in (packet("192.0.2.1"), ETHERNET + packet("2001:db8::1")):
        if segment := read_segment(link, start[:keep] + rest):
            assert segment.signature(None).captured


def test_the_command(tmp_path, capsys):
    response = b"HTTP/1.1 200 OK\r\nServer: Microsoft-IIS/10.0\r\n\r\n"
    frames = [
        packet("192.0.2.1", b""),
        packet("192.0.2.1"),
        packet("192.0.2.1", b"", flags=0x18, data=response),
    ]
    path = tmp_path / "one.pcap"
    path.write_bytes(capture(frames))
    fingerprint(path, as_json=True)
    [server] = json.loads(capsys.readouterr().out)
    assert server.items() >= {"ip": "192.0.2.1", "os": "Linux", "banner_os": "Windows", "syn_acks": 2}.items()
    fingerprint(path)
    assert capsys.readouterr().out.splitlines()[2].split()[:2] == ["192.0.2.1", "Linux"]

    path.write_bytes(capture([]))
    fingerprint(path, as_json=True)
    printed = capsys.readouterr()
    assert json.loads(printed.out) == []
    assert "no whole SYN-ACK" in printed.err
