"""A user's rule files: as people save them, and refused by file and line where they are wrong."""

import pytest

import webcensus
from webcensus.facts.core.own import load_registry
from webcensus.facts.software.system import judge_system
from webcensus.signature import Signature

HEADER, ROW = "category\tstrength\tlanguage\tphrase", "parked\tsure\tnl\tdit adres (slaapt|rust) nog"


def registry(folder, name, text):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_registry(rules=[folder])


def category(html):
    return webcensus.read_page(html.encode(), "http://a.test/").category


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("wording.tsv", f"{HEADER}\n{ROW}\n"),
        ("wording.tsv", ROW),
        ("Wording.TSV", f"\ufeff{HEADER.upper()}\r\n\r\n{ROW.title()}\t\t\r\n\t\t\t\r\n"),
        ("wording.txt", f"Our phrases\n\n# since May\n{HEADER}\tnote\n{ROW}!\tseen at one registrar"),
        ("wording.csv", f"{HEADER}\n{ROW}\n".replace("\t", ";")),
        ("wording.csv", 'phrase,category\n"Dit adres, rust nog",parked\n'),
        ("wording.tsv", '"category"\t"phrase"\n"parked"\t"dit adres rust nog"\n'),
    ],
)
def test_a_phrase_counts_however_the_file_was_saved(tmp_path, name, text):
    page = "<title>Dit adres rust nog</title>."
    with registry(tmp_path, name, text).rules.in_force():
        assert category(page) == "parked"
    assert category(page) == "content"


def test_accents_count_however_they_are_composed(tmp_path):
    with registry(tmp_path, "wording.tsv", "parked\tsure\tfr\tadresse a\u0300 louer").rules.in_force():
        assert category("<meta charset=utf-8><title>Adresse \u00e0 louer</title>.") == "parked"


def test_a_phrase_may_hold_a_word_that_begins_like_the_end_of_a_notice(tmp_path):
    with registry(tmp_path, "wording.tsv", "parked\tsure\tzh\t青禾中国").rules.in_force():
        assert category("<meta charset=utf-8><title>青禾中国</title>.") == "parked"


def test_rules_come_before_the_built_in_ones(tmp_path):
    registry(tmp_path, "wording.tsv", "construction\tsure\ten\tfor sale")
    registry(tmp_path, "markers.tsv", 'suspended\tcode\t"id=""Off"""')
    registry(tmp_path, "servers.tsv", "Apache\tMine\tMy server\tserver")
    registry(tmp_path, "systems.tsv", "pattern\tos\nubuntu\tfreebsd")
    with registry(
        tmp_path, "stacks.tsv", "os\tstack\tconfidence\tttl\nother\tToaster\thigh\t64"
    ).rules.in_force():
        assert category("<title>This domain is for sale</title>.") == "construction"
        assert category('<p id="off">Hello</p>') == "suspended"
        found = webcensus.read_server("Apache/2.4 (Ubuntu)")
        assert (found.vendor, found.os) == ("Mine", "FreeBSD")
        assert judge_system(str(Signature(ip=4, ttl=60, window=1000))).os_version == "Toaster"


def test_a_version_changes_with_the_rows_of_its_own_rules_alone(tmp_path):
    def versions(text):
        return {
            it.declaration.name: it.declaration.version
            for it in registry(tmp_path, "wording.tsv", text).facts
        }

    none, one = versions(HEADER), versions(f"{HEADER}\n{ROW}")
    assert [name for name in none if none[name] != one[name]] == ["category", "parking"]
    assert versions(f"# a comment\r\n{ROW}\r\n") == one


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "wording.tsv",
            f"{HEADER}\n{ROW}\n\nparkd\tsure\ten\tx",
            "line 4: category must be one of .*, not 'parkd'",
        ),
        ("wording.tsv", "content\tsure\ten\tx", "line 1: category must be"),
        ("wording.tsv", "parked\tsure\ten", "line 1: phrase is empty"),
        ("wording.tsv", "parked sure en for sale", "line 1: it has one cell"),
        ("wording.tsv", f"{ROW}\tmore", "line 1: it has more cells"),
        ("wording.tsv", "parked\tsure\ten\t(is|was parked", "line 1: a bracket"),
        ("wording.tsv", "parked\tsure\ten\t(parked|)", "line 1: .* has no words"),
        ("wording.tsv", "parked\tsure\ten\t" + "(a|b) " * 40, "line 1: its choices make more than"),
        ("wording.tsv", f"\n{HEADER}s\n{ROW}", "line 2: 'phrases' is none of the columns"),
        ("wording.tsv", f"{ROW}\nparked\tsure\tfr\tà vendre".encode("latin-1"), "line 2: it is not UTF-8"),
        (
            "wording.tsv",
            "parked\tsure\ten\tparking.example",
            "line 1: in a phrase a host name stands for any",
        ),
        ("markers.tsv", "parked\tbody\tx", "line 1: place must be one of"),
        ("headers.tsv", "x-a\t(\tA\tA\tcdn", "line 1: missing \\)"),
        ("servers.tsv", "acme\t\tAcme\tserver", "line 1: vendor is empty"),
        ("systems.tsv", "acme\tLinux\t\\2", "line 1: invalid group reference"),
        ("stacks.tsv", "Linux\tLinux\thigh", "line 1: it would match every stack"),
        ("wordings.tsv", ROW, "is not the name of a rule file"),
    ],
)
def test_a_bad_rule_is_refused_with_its_file_and_line(tmp_path, name, text, message):
    with pytest.raises(webcensus.InputError, match=f"{name},? {message}"):
        registry(tmp_path, name, text)


def test_a_folder_with_no_rule_file_is_refused(tmp_path):
    with pytest.raises(webcensus.InputError, match="no folder with rule files"):
        registry(tmp_path, "README.md", "")
