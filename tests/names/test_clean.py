import pytest
from hypothesis import given
from hypothesis import strategies as st

from webcensus.names.clean import InvalidName, clean_name

labels = st.from_regex(r"[a-z0-9]([a-z0-9-]{0,10}[a-z0-9])?", fullmatch=True)
names = st.lists(labels, min_size=1, max_size=3).map(lambda parts: ".".join([*parts, "test"]))


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (" WWW.Example.TEST.\u00a0", "www.example.test"),
        ("example.test:8080", "example.test"),
        ("example.test/a?to=http://other.test", "example.test"),
        ("HTTPS://user:p@ss@example.test:443/a@b#c", "example.test"),
        ("http://example.test\\@other.test", "example.test"),
        ("//example.test/", "example.test"),
        ("faß.test", "xn--fa-hia.test"),
        ("BU\u0308CHER.test", "xn--bcher-kva.test"),
        ("ｅｘａｍｐｌｅ。test。", "example.test"),
        ("exam\u00adple.test\u200b", "example.test"),
        ("i❤\ufe0f.test", "xn--i-7iq.test"),
        ("💩.test", "xn--ls8h.test"),
        ("xn--a.test", "xn--a.test"),
        ("bücher.xn--a.r3---sn.test", "xn--bcher-kva.xn--a.r3---sn.test"),
        ("a" * 63 + ".test", "a" * 63 + ".test"),
        ("a." * 125 + "abc.", "a." * 125 + "abc"),
    ],
)
def test_spellings_of_a_name(text, name):
    assert clean_name(text) == name


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "empty"),
        ("http://", "empty"),
        ("localhost", "single label"),
        ("192.0.2.1:80", "IP address"),
        ("http://[2001:db8::1]:80/", "IP address"),
        ("2001:db8::1", "IP address"),
        ("a.test b.test", "white space"),
        ("mailto:me@example.test", "e-mail address"),
        ("*.example.test", "wildcard"),
        ("_sip.example.test", "underscore"),
        ("example.test:http", "forbidden character"),
        ("a..test", "empty label"),
        ("a.test..", "empty label"),
        ("a" * 64 + ".test", "label too long"),
        ("a." * 125 + "abcd", "name too long"),
        ("3.14", "numeric last label"),
        ("a-.test", "hyphen at the edge of a label"),
        ("a.-test", "hyphen at the edge of a label"),
        ("“example.test”", "not a valid Unicode name"),
        ("cafÃ©.test", "not a valid Unicode name"),
        ("b\ufffdcher.test", "not UTF-8"),
    ],
)
def test_reasons(text, reason):
    with pytest.raises(InvalidName) as caught:
        clean_name(text)
    assert caught.value.reason == reason


@given(names, st.sampled_from(["", " ", "http://", "ftp://u:p@"]), st.sampled_from(["", ".", ":81", "/é?q"]))
def test_dressing_a_name_does_not_change_it(name, before, after):
    assert clean_name(before + name.upper() + after) == name


@given(st.text() | st.text("aZ9-._:/@ßя。\n\u200d❤", max_size=6), st.sampled_from(["", ".test"]))
def test_any_text_is_refused_or_gives_a_name_that_stays(text, ending):
    try:
        name = clean_name(text + ending)
    except InvalidName:
        return
    assert set(name) <= set("abcdefghijklmnopqrstuvwxyz0123456789.-")
    assert clean_name(name.upper()) == name


@given(st.text("абвгдéü", min_size=1, max_size=12))
def test_unicode_labels_agree_with_the_older_codec_where_the_standards_agree(label):
    assert clean_name(f"{label.upper()}.test") == f"{label}.test".encode("idna").decode()
