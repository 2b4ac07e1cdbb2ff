import pytest

from webcensus.facts.software.read import MAX_LENGTH, parse_banner


@pytest.mark.parametrize(
    ("header", "products", "comments"),
    [
        ("", [], []),
        ("CERN/3.0 libwww/2.17", [("CERN", "3.0"), ("libwww", "2.17")], []),
        ("Apache/2.4.6 (Red Hat) Perl/v5.16.3", [("Apache", "2.4.6"), ("Perl", "5.16.3")], ["Red Hat"]),
        ("a/1 (outer (inner) rest) b", [("a", "1"), ("b", None)], ["outer (inner) rest"]),
        (r"a (one \) two) b", [("a", None), ("b", None)], [r"one \) two"]),
        ("a/1 (never closed b/2", [("a", "1")], ["never closed b/2"]),
        ("a/1) b/2", [("a", "1"), ("b", "2")], []),
        ("a/1 () b/2", [("a", "1"), ("b", "2")], [""]),
        ("a 1.2 [x86 [64]]", [("a", "1.2")], ["x86 [64]"]),
        ("Linux/4.9, UPnP/1.0; b", [("Linux", "4.9"), ("UPnP", "1.0"), ("b", None)], []),
        ("Jetty(9.4.1.v2017)", [("Jetty", "9.4.1.v2017")], ["9.4.1.v2017"]),
        ("thin v1.8.2", [("thin", "1.8.2")], []),
        ("a /1.2", [("a", "1.2")], []),
        ("a//1.2", [("a", "1.2")], []),
        ("EmWeb/R6_1_0", [("EmWeb", "R6_1_0")], []),
        ("nginx-1.18.0", [("nginx", "1.18.0")], []),
        ("edge-12", [("edge-12", None)], []),
        ("Cam 4K", [("Cam", None), ("4K", None)], []),
        ("Sucuri/Cloudproxy", [("Sucuri", None)], []),
        ("https://example.org/1", [("https://example.org/1", None)], []),
        ('"nginx"', [("nginx", None)], []),
        (" a/1\r\n\tb/2 ", [("a", "1"), ("b", "2")], []),
    ],
)
def test_products_and_comments(header, products, comments):
    banner = parse_banner(header)
    assert [(product.name, product.version) for product in banner.products] == products
    assert list(banner.comments) == comments


def test_control_characters_and_undecodable_bytes_are_dropped():
    assert parse_banner("a\x1b\x00b\udcff c").text == "a b c"


def test_a_huge_banner_is_cut():
    assert len(parse_banner("x" * 1_000_000).text) == MAX_LENGTH
