"""--exclude files as people save them."""

import pytest

from webcensus.names.exclusions import read_exclusions

READ = {
    "# by mail\nexample.org\n.mil\n*.OptOut.test  # all\n": "example.org mil optout.test",
    "a.test, b.test;c.test d.test\r\n\r\n'e.test'": "a.test b.test c.test d.test e.test",
    "\ufeffMüller.test.\nshop.test:8080": "xn--mller-kva.test shop.test",
    "https://www.firm.test/\n<http://me@b.test:81/x?y,z>\nwww.c.test/about": "firm.test b.test c.test",
    "https://www.gov.uk/\nwww.plain.test": "www.gov.uk www.plain.test",
    "192.0.2.0 255.255.255.0\n198.51.100.0,255.255.255.128": "192.0.2.0/24 198.51.100.0/25",
    "192.0.2.0/255.255.255.0\n198.51.100.0 0.0.0.255\n10.0.0.0 / 8": "192.0.2.0/24 198.51.100.0/24 10.0.0.0/8",
    "192.0.2.4-192.0.2.8\n10.0.0.0 \u2013 10.0.1.255\n10.9.9.8-11": "192.0.2.4/30 192.0.2.8/32 10.0.0.0/23 10.9.9.8/30",
    "192.0.2.*\n10.1.*.*\n10.2.*": "192.0.2.0/24 10.1.0.0/16 10.2.0.0/16",
    "192.0.2.1:80 192.0.2.9, http://192.0.2.7/x": "192.0.2.1/32 192.0.2.9/32 192.0.2.7/32",
    "[2001:db8::1]:443\nhttp://[2001:db8::2]/\n2001:db8:1::/48": "2001:db8::1/128 2001:db8::2/128 2001:db8:1::/48",
    "2001:db8::10 - 2001:db8::1f": "2001:db8::10/124",
    "shop.test;NL\nb.test,01.02.2026,asked by J. Doe\nc.test\tjane@mail.test": "shop.test b.test c.test",
    "host,email\nshop.test,jane@mail.test\n,\nhost,email\nb.test,": "shop.test b.test",
    'sep=;\nOpt-outs 2026\n\n"Name";"Domain";"Country"\nJane;shop.test;nl': "shop.test",
    'Domain,IP range,Remark\na.test,,"see b.test, too"\n,192.0.2.0/24,hoster': "a.test 192.0.2.0/24",
    "ip,netmask\n192.0.2.0,255.255.255.0": "192.0.2.0/24",
    "Domains\nshop.test\n.mil": "shop.test mil",
}
REFUSED = {
    "mil\nhost\na.test": "line 1: 'mil' is a bare word: write .mil",
    "a.test\nemail": "line 2: 'email' is a bare word",
    "a.test,mil": "line 1: 'mil'",
    "a.test NL": "line 1: 'NL'",
    "a.test\njane@mail.test": "line 2: 'jane@mail.test' is an e-mail address",
    "example,co.uk": "line 1: 'example'",
    "a.test, see b.test": "line 1: 'see'",
    "192.0.2.0,24": "line 1: '24'",
    "192.0.2.9-192.0.2.1": "line 1",
    "192.0.2.1-2001:db8::1": "line 1",
    "192.*.2.1": "line 1",
    "*": "line 1",
    "host,note\n\na.test,b.test": "line 3: 'b.test' is not in the column 'host'",
    "host,email\n,jane@mail.test": "line 2",
    "host,note\n# a remark\n192.0.2.300,x": "line 3",
    "host\n;a.test\nmil": "line 3",
    "start ip,end ip\n192.0.2.1,192.0.2.9": "line 1",
}


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "out.txt").write_bytes(text.encode(encoding))
    return read_exclusions([str(tmp_path / "out.txt")])


@pytest.mark.parametrize(("text", "meant"), READ.items())
def test_a_file_gives_what_was_meant(tmp_path, text, meant):
    found = read(tmp_path, text)
    assert (found.names | found.ranges, found.faults) == (set(meant.split()), [])


@pytest.mark.parametrize(("text", "message"), REFUSED.items())
def test_an_unclear_line_is_named(tmp_path, text, message):
    found = read(tmp_path, text)
    assert message in found.faults[0]
    assert all("." in name for name in found.names)


def test_a_fault_costs_no_other_line_and_utf_16_is_told(tmp_path):
    assert read(tmp_path, "a.test\n?\nb.test").names == {"a.test", "b.test"}
    assert "UTF-16" in read(tmp_path, "a.test\n", "utf-16").faults[0]
