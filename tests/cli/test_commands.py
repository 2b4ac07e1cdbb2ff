import csv
import gzip
import hashlib
import io
import json
import subprocess

import pytest

from tests.scenarios import cli, cli_process, command, count_of, exactly
from webcensus.cli import status
from webcensus.lab import Lab, Response, Site, World

NASTY = "=cmd()|\x1b[31m[bold]<b>'\""


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    folder = tmp_path_factory.mktemp("it's [a] month=12")
    world = World()
    world.add("a.test", "127.1.0.1", Site(Response(200, f"<title>{NASTY}</title>"), server=NASTY))
    world.add("b.example", "127.2.0.1")
    (folder / "zone.csv").write_text(
        "Domain;Registrar;Country\nA.test;One;CZ\nb.example;Two;SK\nc.test;One;CZ\n_x.test;;\n"
    )
    with Lab(world) as lab:
        (folder / "lab.toml").write_text(
            'per-ip-rate = 100\ncontact = "me@example.test"\nkeep = ["Registrar", "country"]\n'
        )
        done = cli_process(
            "run",
            folder / "zone.csv",
            "--out",
            folder / "out",
            "--config",
            folder / "lab.toml",
            *lab.arguments,
        )
    assert done.returncode == 0, done.stderr
    assert all("(+me@example.test)" in str(request.headers) for request in lab.log.requests)
    return folder / "out", done


def test_run_prints_figures_and_keeps_progress_apart(survey):
    done = survey[1]
    assert "Active sites" in done.stdout
    assert "Visiting" in done.stderr
    assert "Visiting" not in done.stdout
    assert "\x1b" not in done.stdout


def test_summary_as_json(survey):
    summary = json.loads(cli("summary", survey[0], "--json", "--by", "registrar").stdout)
    counts = {
        "format": 1,
        "complete": True,
        "names": 3,
        "invalid": 1,
        "resolved": 2,
        "addresses": 2,
        "visited": 2,
    }
    assert summary | counts | {"could_not_tell": 0, "deep": None, "sites": exactly(2)} == summary
    assert {row["key"]: count_of(row["sites"]) for row in summary["by"]["registrar"]} == {
        "One": exactly(1),
        "Two": exactly(1),
    }
    assert json.loads(cli("summary", survey[0], "--json", "--domain", ".TEST").stdout)["names"] == 2


def test_query_keeps_a_strangers_text_as_text(survey):
    sql = "SELECT title, list_country, sum(1) AS n FROM hosts WHERE host = 'a.test' GROUP BY ALL"
    assert json.loads(cli("query", survey[0], sql, "--format", "json").stdout) == [
        {"title": NASTY, "list_country": "CZ", "n": 1}
    ]
    [row] = csv.DictReader(io.StringIO(cli("query", survey[0], sql, "--format", "csv").stdout))
    assert row["title"] == "'" + NASTY.replace("\x1b", r"\x1b")
    assert r"\x1b[31m[bold]" in cli("query", survey[0], sql).stdout


def test_invalid_lines_are_kept(survey):
    [row] = json.loads(cli("query", survey[0], "FROM invalid", "--format", "json").stdout)
    assert (row["line"], "_x.test" in row["text"], "underscore" in row["reason"]) == (5, True, True)


@pytest.mark.parametrize(
    "sql",
    [
        "COPY hosts TO '{out}/hosts.parquet'",
        "SELECT 1; DROP VIEW hosts",
        "FROM read_text('{out}/../zone.csv')",
        "SELEC",
        "SELECT error('late')",
    ],
)
def test_query_is_read_only_and_fails_in_one_line(survey, sql):
    done = cli("query", survey[0], sql.format(out=str(survey[0]).replace("'", "''")))
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--per-ip-rate", "0"], "above 0"),
        (["--resolver", "dns.test"], "IP:PORT"),
        (["--within", "everywhere"], "a range such as"),
        (["--contact", "a\r\nX: y"], "one line"),
        (["--exclude", "absent.txt"], "no such file"),
        (["--exclude", "bad.txt"], "line 2"),
        (["--ca-file", "bad.txt"], "PEM"),
        (["--config", "bad.toml"], "'rate' is no option"),
        (["--date", "soon"], "2026-12-01"),
        (["absent.txt"], "absent.txt"),
    ],
)
def test_bad_options_get_one_line_and_exit_2(tmp_path, flags, message):
    (tmp_path / "names.txt").write_text("a.test\n")
    (tmp_path / "bad.txt").write_text("a.test\n10.0.0.0/33\n")
    (tmp_path / "bad.toml").write_text("rate = 2\n")
    with Lab(World()) as lab:
        done = cli("run", "names.txt", "--out", "out", *lab.arguments, *flags, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("error: "), "Traceback" in done.stderr) == (2, 1, False)
    assert message in done.stderr.splitlines()[-1]
    assert not (tmp_path / "out").exists()


def test_names_reads_compressed_standard_input():
    done = subprocess.run(
        command("names", "-"),
        input=gzip.compress("b.test\nhttp://A.test/x\nb.test\nfaß.test\n".encode()),
        capture_output=True,
        check=True,
    )
    assert done.stdout == b"a.test\nb.test\nxn--fa-hia.test\n"


@pytest.mark.long
def test_names_on_the_real_lists(data):
    with (data / "hostlists" / "expected.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            done = cli("names", data / "hostlists" / row["file"])
            assert hashlib.sha256(done.stdout.encode()).hexdigest() == row["sha256_sorted"], row["file"]
            assert done.returncode == (0 if int(row["distinct_valid"]) else 2)


@pytest.mark.long
def test_the_demo_sets_estimates_beside_the_truth(tmp_path):
    done = cli_process("demo", "--names", 300, "--method", "census", "--out", tmp_path / "demo")
    verdicts = [line.split()[-1] for line in done.stdout.splitlines() if " to " in line]
    assert (done.returncode, set(verdicts)) == (0, {"yes"})
    assert json.loads(cli("summary", tmp_path / "demo", "--json").stdout)["names"] == 300


def test_help_loads_no_heavy_library():
    done = subprocess.run(
        [command()[0], "-X", "importtime", *command("run", "--help")[1:]],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"duckdb", "pyarrow", "numpy", "pycurl", "turbohtml", "cryptography"}


def test_no_time_left_is_given_from_the_slow_start(monkeypatch, capsys):
    with status.progress_shown() as progress:
        for second in range(100):
            monkeypatch.setattr(status, "monotonic", lambda now=second: 1000 + now)
            progress("Visiting", max(0, 100 * (second - 29)) + (second > 20), 7001)
    assert capsys.readouterr().err.splitlines() == [
        "Visiting 0 of 7,001",
        "Visiting 101 of 7,001",
        "Visiting 3,101 of 7,001, about 39 s left",
        "Visiting 6,101 of 7,001, about 9 s left",
    ]
