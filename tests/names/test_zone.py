import pytest

ZONE = r"""; a comment with ( and "
$TTL 1d
$ORIGIN test.
@ IN SOA ns.nic hostmaster.nic ( 1 ; serial )
        7200 900
        1w 300 )
        IN NS ns.nic
ns.nic  A 192.0.2.1
a       NS ns.a
        NS ns2.a
ns.a    IN A 192.0.2.2
b  300 IN TXT "not ; a ( comment \" NS x"
   IN 1h30m ns ns.nic
ns      NS ns.nic
300     NS ns.nic
signed  RRSIG NS 8 2 300 ( 2 1
nothing NS x )
C.TEST. ( 300
    IN NS ns.nic )
d       DS 1 8 2 00
$ORIGIN co
        NS ns.nic
@       NS ns.nic
e       TYPE2 ns.nic
$ORIGIN .
f.test  NS ns.nic.test.
"""

AXFR = """
; <<>> DiG 9.18 <<>> axfr co.test
;; global options: +cmd
co.test.\t300\tIN\tSOA\tns.test. me.test. 1 2 3 4 5
co.test.\t300\tIN\tNS\tns.test.
a.co.test.\t300\tIN\tNS\tns.a.co.test.
ns.a.co.test.\t300\tIN\tA\t192.0.2.1
co.test.\t300\tIN\tSOA\tns.test. me.test. 1 2 3 4 5
;; XFR size: 5 records
"""


def test_master_file_syntax(read):
    assert read(ZONE) == [f"{label}.test" for label in ("a", "b", "ns", "300", "c", "d", "co", "e.co", "f")]


@pytest.mark.parametrize(
    "text",
    [
        AXFR,
        "\n".join(sorted(AXFR.splitlines())),
        "$ORIGIN co.test.\n@ NS ns.test.\na NS ns.test.\n",
        "a.co.test. ns ns.a.co.test.\nns.a.co.test. a 192.0.2.1\n",
    ],
    ids=["transfer", "sorted", "no SOA", "fragment"],
)
def test_apex_and_glue_are_no_entries(read, text):
    assert read(text) == ["a.co.test"]


def test_an_unknown_type_still_passes_its_owner_on(read):
    text = "$ORIGIN test.\nglue A 192.0.2.1\na NOVEL x\n  NS glue\n"
    assert read(text) == [(3, "not a DNS record"), "a.test"]


def test_bad_lines_are_reported(read):
    text = "$ORIGIN test.\n_a NS x\n_a NS y\na.b\\.c NS x\nb NS x\n  c NS x\nd 300 IN NS"
    assert read(text) == [
        (2, "underscore"),
        (4, "forbidden character"),
        "b.test",
        (6, "not a DNS record"),
        (7, "not a DNS record"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("$ORIGIN test.\n$INCLUDE more.zone\n", "line 2 has the directive '$INCLUDE'"),
        ("$ORIGIN test.\n$GENERATE 1-9 a$ NS x\n", "line 2 has the directive '$GENERATE'"),
        ("$ORIGIN\n", "$ORIGIN with no name"),
        ("a IN NS ns.test.\n", "line 1 has the relative name 'a' and the zone has no origin"),
        ("$ORIGIN test.\n@ SOA a b ( 1 2\na NS x\n", "parenthesis of line 2 is never closed"),
        ("$ORIGIN a.test.\n@ NS ns\nwww A 192.0.2.1\n", "only owners of NS records count"),
    ],
)
def test_refusals(refusal, text, cause):
    assert cause in refusal(text)


def test_a_zone_has_no_columns(refusal):
    assert "leave out --column and --keep" in refusal(ZONE, keep=["registrar"])
