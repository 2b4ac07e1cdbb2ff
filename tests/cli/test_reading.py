"""Every command that only reads, in every format, on three months of the seeded lab."""

import csv
import io
import itertools
import json
import random
import re
import shlex
import shutil
from collections import Counter
from functools import cache, partial
from pathlib import Path

import pytest
from typer.testing import CliRunner

import webcensus
from harness.explorer import serving
from tests.docs.generate import DOCS
from tests.docs.test_examples import steps
from tests.report.pages import Report
from tests.scenarios import FAST, write_list
from tests.web.visitors import Visitor, settings
from webcensus.cli.main import app
from webcensus.estimators.domain_usage import UsageRow
from webcensus.estimators.intervals import ENDS, share_in, without_share
from webcensus.lab import Lab, World, build_months
from webcensus.lab.seeded import register_of
from webcensus.present.figures import bounds, share_bounds
from webcensus.present.ranges import Range
from webcensus.present.sections.overview import is_audited

RELEASED = Path(__file__).parents[1] / "release"
NAMES = 900
MEASURES = ("names", "registrations", "sites", "domains", "active_sites", "content_sites")
# One expression for each family of DuckDB's types, and for the values that Python lacks or finds unequal.
EXPRESSIONS = (
    "(status - 200) / 0",
    "'nan'::DOUBLE",
    "[status / 0 - status / 0, 1 / 0]",
    "make_time(length(host) % 24, 0, 0)",
    "current_time",
    "now()",
    "to_months(length(host))",
    "to_timestamp(length(host))",
    "make_timestamp_ns(length(host))",
    "make_date(9990 + length(host), 1, 1)",
    "if(site, 'infinity', '2026-01-01')::DATE",
    "hash(suffix)",
    "md5_number(vendor)",
    "suffix::BLOB",
    "md5(category)::UUID",
    "length(host)::DECIMAL(9, 2)",
    "{'vendor': vendor, 'site': site}",
    "[1, length(suffix)]::INT[2]",
    "NULL",
)


COUNTRIES = {"nameworks.test": "NL", "quickdns.test": "US", "postbox.test": "NL", "officemail.test": "DE"}


@pytest.fixture(scope="module")
def labs():
    return list(itertools.islice(build_months(NAMES, "reading"), 0, 9, 4))


@pytest.fixture(scope="module")
def months(labs, tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("months"), []
    (rules := folder / "rules").mkdir()
    write_table(rules / "operator_countries.csv", "operator,country", COUNTRIES)
    for number, month in enumerate(labs, 1):
        (folder / "ip2asn.tsv").write_text(month.seeded.address_table)
        (folder / "register.csv").write_text(register_of(month.seeded.planted.values()))
        made.append(folder / f"2026-0{number}")
        with Lab(month.seeded.world) as lab:
            options = FAST | lab.options | {"per_ip_rate": 2000, "report": False}
            own = {
                "ask": ["dns", "http"],
                "ip_db": folder / "ip2asn.tsv",
                "date": made[-1].name,
                "rules": rules,
            }
            webcensus.run(write_list(folder, month.seeded.names), made[-1], **options, **own)
            if number > 1:
                webcensus.deep(made[-1], budget=40, pages=10, **options)
    return made


def write_table(path, header, values):
    path.write_text("".join([f"{header}\n", *(f"{key},{value}\n" for key, value in values.items())]))


def printed(*words):
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def rows_in_every_format(*words):
    """The rows as JSON gives them, once the other formats have given as many."""
    rows = json.loads(printed(*words, "--format", "json"))
    assert len(list(csv.DictReader(io.StringIO(printed(*words, "--format", "csv"))))) == len(rows)
    assert len(printed(*words).splitlines()) > len(rows)
    return rows


def by_every_table(figures):
    return [word for column in figures["by"] for word in ("--by", column)]


def test_a_summary_of_each_month(months):
    every_table = by_every_table(json.loads(printed("summary", months[2], "--json")))
    narrowed = (["--domain", "test", "--where", "category = 'parked'"], ["--where", "false"])
    for month, words in zip(itertools.cycle(months[::-1]), ([], every_table, *narrowed)):
        assert month.name in printed("summary", month, *words)


@pytest.mark.long
def test_a_comparison_of_each_pair_of_months(months):
    first, second, third = months
    found = json.loads(printed("compare", first, third, "--json"))
    assert max(map(len, found["switches"].values())) > 10, "no table of switches is long enough to be cut"
    for old, new, *words in (
        (first, third),
        (second, third, *by_every_table(found)),
        (second, first, "--domain", "test", "--where", "vendor = 'nginx'"),
    ):
        assert f"From {old.name}-01 to {new.name}-01" in printed("compare", old, new, *words)


# An id with "::" in it would be a scope of its own for xdist, which would make the months again.
@pytest.mark.parametrize("expression", EXPRESSIONS, ids=lambda text: text.replace("::", " as "))
def test_the_rows_of_any_expression_add_up(months, expression):
    month = random.Random(expression).choice(months)
    rows = rows_in_every_format("estimate", month, "--by", f"{expression} AS key", "--count", "names")
    assert sum(row["estimate"] for row in rows) == pytest.approx(
        webcensus.open_survey(month).query("SELECT count(*) FROM hosts")[0][0].as_py()
    )
    assert len({json.dumps(row["key"]) for row in rows}) == len(rows)


def test_drawn_tables_of_estimate(months):
    draw, join = random.Random(1), ["--join", months[0].with_name("register.csv")]
    columns = [*webcensus.open_survey(months[0]).summary()["by"], "registrar", "created", "use", *EXPRESSIONS]
    for measure, month in zip(MEASURES, itertools.cycle(months)):
        keys = [word for column in draw.sample(columns, 2) for word in ("--by", column)]
        rows = rows_in_every_format("estimate", month, *join, *keys, "--count", measure)
        assert rows, keys
        assert all(row["low"] <= row["estimate"] <= row["high"] for row in rows)


# The guide's common questions, asked as they are written there, against what the lab planted.


@pytest.fixture
def guide(months, tmp_path, monkeypatch):
    """It gives the JSON of the one command that has some words, once that has printed its table too."""
    monkeypatch.chdir(tmp_path)
    Path("surveys").symlink_to(months[0].parent)

    def ask(words):
        [command] = (step for _, step in steps(DOCS / "guides/questions.md") if words in step)
        _, *arguments = shlex.split(command.replace("\\\n", ""))
        assert printed(*arguments)
        return json.loads(printed(*arguments, "--json" if "compare" in arguments else "--format=json"))

    return ask


def assert_holds(rows, keys, truth):
    """Each true count is within its row's bounds, and together the estimates are within 5% of them."""
    found = {tuple(row[key] for key in keys): row for row in rows}
    assert len(truth) > 1 and truth.keys() <= found.keys()
    for values, row in found.items():
        assert row["low"] <= truth[values] <= row["high"], values
    assert sum(abs(row["estimate"] - truth[values]) for values, row in found.items()) < 0.05 * truth.total()


def added_up(rows, keys, figure="estimate"):
    totals = Counter()
    for row in rows:
        totals[tuple(row[key] for key in keys)] += row[figure]
    return totals


def heads_of(planted):
    """For each domain, its shortest name that has an address."""
    hosts = sorted(planted.values(), key=lambda host: (not host.address, len(host.name), host.name))
    return {host.domain: host for host in reversed(hosts)}


def test_the_guide_gives_renewal_by_registrar_and_by_use(guide, labs):
    first, second, _ = (lab.seeded for lab in labs)
    Path("register.csv").write_text(register := register_of(first.planted.values()))
    Path("next.txt").write_text("\n".join(second.names))
    renewed = heads_of(second.planted)
    rows = guide("in_next")
    truth = Counter(
        (row["Registrar"], row["Domain"] in renewed) for row in csv.DictReader(register.splitlines())
    )
    assert +added_up(rows, ["registrar", "in_next"]) == pytest.approx(truth)
    # Only sites with content leave the lab's list.
    lapsed = +added_up([row for row in rows if not row["in_next"]], ["use"])
    assert lapsed == {("High content",): pytest.approx(len(heads_of(first.planted).keys() - renewed))}
    groups = added_up(rows, ["registrar", "use"])
    for row in filter(lambda row: row["estimate"], rows):
        assert row["share"] == pytest.approx(row["estimate"] / groups[row["registrar"], row["use"]], abs=1e-4)


def test_the_guide_gives_a_market_share_over_three_months(guide, labs, months):
    truth = Counter()
    for lab, month in zip(labs, months, strict=True):
        makeup = lab.seeded.makeup()
        sites = {
            (host.address, host.content): name for name, host in lab.seeded.planted.items() if host.content
        }
        truth.update((f"{month.name}-01", cms) for name in sites.values() if (cms := makeup[name].get("cms")))
    rows = guide("--by cms")
    assert_holds(rows, ["date", "cms"], truth)
    for row in rows:
        whole = sum(count for (date, _), count in truth.items() if date == row["date"])
        assert row["share_low"] - 1e-6 <= truth[row["date"], row["cms"]] / whole <= row["share_high"] + 1e-6


def test_the_guide_gives_four_measures_by_vendor_with_their_changes(guide, labs):
    def counts(planted):
        sites = [host for host in planted.values() if host.category]
        pages = {(site.address, site.structure): site for site in sites if site.structure is not None}
        return {
            "sites": Counter(site.vendor for site in sites),
            "active_sites": Counter(site.vendor for site in pages.values()),
            "domains": Counter(head.vendor for head in heads_of(planted).values() if head.category),
            "site_addresses": Counter(
                vendor for vendor, _ in {(site.vendor, site.address) for site in sites}
            ),
        }

    old, new = (counts(lab.seeded.planted) for lab in labs[1:])
    found = guide("compare")["by_measure"]
    assert list(found) == list(new)
    for measure, tables in found.items():
        assert {row["key"] for row in tables["vendor"]} >= new[measure].keys()
        for row in tables["vendor"]:
            change = new[measure][row["key"]] - old[measure][row["key"]]
            assert row["low"] <= change <= row["high"], (measure, row["key"])
            assert row["new"] == pytest.approx(new[measure][row["key"]], abs=5), (measure, row["key"])


@pytest.mark.parametrize("column", ["dns_operator", "mail_provider"])
def test_the_guide_gives_the_share_that_is_run_from_abroad(guide, labs, column):
    makeup = labs[2].seeded.makeup()
    zones = [makeup[head.name] for head in heads_of(labs[2].seeded.planted).values()]
    countries = (COUNTRIES.get(zone[column]) for zone in zones if zone["mail"] or column == "dns_operator")
    truth = Counter(country and country != "NL" for country in countries)
    rows = guide(column)
    assert {row["abroad"]: row["estimate"] for row in rows} == truth
    assert {row["abroad"]: row["share"] for row in rows}[True] == pytest.approx(truth[True] / truth.total())


def test_the_guide_gives_a_vendors_share_of_traffic(guide, labs):
    planted = labs[2].seeded.planted
    heads = {domain: head for domain, head in heads_of(planted).items() if head.category}
    visits = {domain: round(10_000 / (rank + 20), 2) for rank, domain in enumerate(sorted(heads))}
    write_table(Path("traffic.csv"), "domain,visits", visits)
    assert len(heads) < labs[2].seeded.truth.sites, "no domain has two sites"
    truth = Counter()
    for domain, head in heads.items():
        shown = planted.get(f"www.{domain}", head) if head.category == "redirect" else head
        truth[shown.vendor or head.vendor,] += visits[domain]
    rows = guide("--sum")
    assert_holds(rows, ["vendor"], Counter({key: round(total, 2) for key, total in truth.items()}))


def test_the_guide_gives_deep_web_sites_by_suffix(guide, labs, months, caplog):
    hosts = {form.host for form in labs[2].seeded.deep_truth().planted_forms if form.database}
    truth = Counter(host.rpartition(".")[2] for host in hosts)
    rows = guide("deep_sites")
    assert rows and all(row["low"] <= truth[row["suffix"]] <= row["high"] for row in rows)
    totals = [webcensus.open_survey(month).summary()["deep"]["sites"]["estimate"] for month in months[1:]]
    assert sum(row["estimate"] for row in rows) == pytest.approx(totals[1], abs=1e-3)
    assert webcensus.estimate(months, count="deep_sites")["estimate"].to_pylist() == pytest.approx(totals)
    assert "2026-01-01 has not recorded the deep web" in caplog.text


@pytest.mark.long
def test_a_query_of_every_view_and_every_type(months):
    survey = webcensus.open_survey(months[2])
    for view in survey.query("SHOW TABLES")["name"].to_pylist():
        assert len(rows_in_every_format("query", survey.path, f"FROM {view} LIMIT 3")) <= 3
    every_type = f"SELECT {', '.join(EXPRESSIONS)} FROM hosts WHERE site LIMIT 9"
    assert len(rows_in_every_format("query", survey.path, every_type)) == 9


@pytest.mark.long
def test_a_report_and_an_export(months, tmp_path):
    for number, words in enumerate((["--list-sites"], ["--domain", "test", "--where", "false"])):
        page, tables = tmp_path / f"{number}.html", tmp_path / str(number)
        printed("report", *months, "--out", page, "--csv", tables, *words)
        assert page.read_text().rstrip().endswith("</html>")
        for table in tables.glob("*.csv"):
            assert len(set(map(len, csv.reader(io.StringIO(table.read_text()))))) == 1, table.name
    for name in ("rows.csv", "rows.parquet"):
        assert " rows." in printed("export", months[2], "--out", tmp_path / name)


# A column, a value, what is counted, its label on a page, its table in the report, and the table of its trend.
ROWS = (
    ("vendor", "nginx", "sites", "nginx", "vendor", "trend-vendor"),
    ("vendor", "Apache", "sites", "Apache", "vendor", "trend-vendor"),
    ("category", "parked", "sites", "Parked or for sale", "category", None),
    ("cms", "WordPress", "content_sites", "WordPress", "fact-cms", "trend-fact-cms"),
    ("use", "High content", "registrations", "Content of its own", "domains", "trend-use"),
)


def numbers_in(text):
    return set(re.findall(r"\d[\d,]*(?:\.\d+)?", text))


def in_terminal(text, key):
    """The numbers of a row, with those in the line below if that has its ranges, and which ranges they are."""
    row = re.search(rf"^{key}  .*(\n +\(.*)?", text, re.MULTILINE)
    return numbers_in(row[0]), range_in(text[row.end() :])


def on_page(page, table, label):
    [row] = (row for row in page.tree.css(f"{table} tbody tr") if row.css_first("th").text().strip() == label)
    return numbers_in(" ".join(cell.text() for cell in row.css("td"))), range_in(page.texts(table)[0])


def range_in(text):
    """The first range that a text names. A table whose 95% intervals have no width need not name them."""
    said = re.search(r"Ranges\s+are\s+(95|full)|Any\s+row\s+could", text)
    return Range.FULL if said and said[1] == "full" else Range.INTERVAL


def assert_shown(found, count=None, share=None):
    """That a row has these figures, each with the range that its table names."""
    numbers, named = found
    for figure, estimate, write in ((count, "{:,.0f}", bounds), (share, "{:.1%}", share_bounds)):
        if figure:
            ends = write(named.of(figure))
            assert (
                numbers_in(f"{estimate.format(figure['estimate'])} {'' if ends.exact else ends}") <= numbers
            )


def ends_of(figure, scale=1):
    return [scale * figure[end] for end in ENDS]


def in_csv(row, name, within=0.0051):
    return pytest.approx([float(row[name]), *(float(row[f"{name}_{end}"]) for end in ENDS[1:])], abs=within)


def two_months_of(fixture, root):
    made = [shutil.copytree(RELEASED / fixture, root / name) for name in ("2026-02", "2026-03")]
    for month in made:
        manifest = json.loads((month / "survey.json").read_text())
        (month / "survey.json").write_text(json.dumps(manifest | {"date": f"{month.name}-01"}))
    return made


@pytest.fixture
def samples_of_a_list(tmp_path):
    """They leave the whole in doubt too, so any other rule for a share gives other bounds."""
    return two_months_of("format-2-sampled", tmp_path / "root")


@pytest.fixture
def audited(tmp_path):
    """The same web twice, and an audit of the second month alone."""
    made = two_months_of("format-2-full", tmp_path / "root")
    (made[0] / "category_labels.parquet").unlink()
    shutil.rmtree(made[0] / "audit-rules")
    return made


def by_key(survey, column, **options):
    return {row.pop(column): row for row in survey.estimate(column, **options).to_pylist()}


@pytest.mark.long
@pytest.mark.parametrize("series", ["audited", "months", "samples_of_a_list"])
def test_one_count_share_and_bounds_in_every_output(series, request, tmp_path):
    months = request.getfixturevalue(series)
    month, survey = months[-1], webcensus.open_survey(months[-1])
    by = [word for column in ("vendor", "category", "cms", "use") for word in ("--by", column)]
    summary, terminal = json.loads(printed("summary", month, *by, "--json")), printed("summary", month, *by)
    assert summary["wide_addresses"]
    assert summary["could_not_tell"]
    assert is_audited(summary) == (series == "audited")
    printed("report", *months, "--out", tmp_path / "report.html")
    report = Report((tmp_path / "report.html").read_text())
    assert bool(report.texts("#trend-audit")) == (series == "audited")
    changes = webcensus.compare(months[0], month)["by"]
    # Several rows are of one table, which each output is asked for once.
    said, table_of = cache(printed), cache(partial(by_key, survey))
    with Lab(World()) as lab, serving(settings(month.parent, lab, lookups=0)) as url:
        explorer = Visitor(url)
        pages = report, Report(explorer.get("/report").text)

        [total] = json.loads(printed("estimate", month, "--count", "content_sites", "--format", "json"))
        for figures in (summary, explorer.api("/summary"), explorer.api("/report")["trend"][-1]):
            assert ends_of(figures["content_sites"]) == ends_of(total)
        written = numbers_in(f"{total['estimate']:,.0f} {bounds(total)}")
        assert written <= in_terminal(terminal, "Content sites")[0]
        for page in pages:
            assert written == numbers_in(page.texts(".masthead .figures > div")[-1])
            assert ends_of(total) == in_csv(page.rows("trend")[-1], "content_sites")
            assert_shown(on_page(page, "#trend", "1 March 2026"), total)

        for column, key, counted, label, table, trend in ROWS:
            asked = ("estimate", month, "--by", column, "--count", counted)
            [figure] = (row for row in json.loads(said(*asked, "--format", "json")) if row[column] == key)
            del figure[column]
            share = share_in(figure)
            assert figure["low"] < figure["high"], key
            assert share["low"] < share["high"], key
            if series == "samples_of_a_list":
                assert share["ci_low"] < share["estimate"] < share["ci_high"], key

            [row] = (row[counted] for row in summary["by"][column] if row["key"] == key)
            assert row == table_of(column, count=counted)[key], key
            assert row == figure, key
            [row] = (row for row in changes[column] if row["key"] == key)
            assert [row["new"], row["share"]["new"]] == pytest.approx(
                [figure["estimate"], 100 * figure["share"]]
            )
            assert_shown(in_terminal(said(*asked), key), figure, share)
            # `summary` prints the uses of sites, and not of registered domains.
            alike = table_of(column, count=summary["among"].get(column, "sites"))[key]
            assert_shown(in_terminal(terminal, key), alike, share_in(alike))

            for page in pages:
                assert_shown(on_page(page, f"#{table}", label), figure)
                [row] = (row for row in page.rows(table) if row[column] == key)
                if column == "use":  # whose table is in whole domains
                    assert ends_of(UsageRow(key, figure).domains) == in_csv(row, "domains"), key
                else:
                    assert ends_of(figure) == in_csv(row, counted), key
                per_cent = ends_of(share, 100)
                assert per_cent == in_csv(row, "percent" if "percent" in row else "sites_percent", 0.00051), (
                    key
                )
                if trend:
                    assert per_cent == in_csv(page.rows(trend)[-1], f"{key}_percent", 0.00051), key
                    assert_shown(on_page(page, f"#{trend}", "1 March 2026"), share=share)

            rows = explorer.api("/estimate", by=column, count=counted)["rows"]
            assert {"keys": [key], "count": without_share(figure), "share": share} in rows, key
            page = Report(explorer.get("/estimate", by=column, count=counted).text)
            assert_shown(on_page(page, "#estimate", label), figure, share)
            if column == "vendor":
                assert_the_page_of_a_vendor(explorer, survey, key, figure)

        addresses = explorer.api("/estimate", by="vendor", count="site_addresses")["rows"]
        assert {row["keys"][0]: row["count"] for row in addresses} == {
            vendor or "unknown": without_share(found)
            for vendor, found in by_key(survey, "vendor", count="site_addresses").items()
        }
        assert "Addresses with a site" in explorer.get("/estimate", by="vendor", count="site_addresses").text


def assert_the_page_of_a_vendor(explorer, survey, key, figure):
    group = explorer.api("/vendor", key=key)
    assert (group["figures"]["sites"], group["share"]) == (figure, share_in(figure))
    categories = by_key(survey, "category", where=f"vendor = '{key}'")
    for part in group["parts"]["category"]:
        if name := part.pop("key"):  # the smallest stand together, with no key
            assert part == categories[name]
    page = Report(explorer.get("/vendor", key=key).text)
    assert_shown(on_page(page, "#history", "1 March 2026"), figure, share_in(figure))
    assert_shown(on_page(Report(explorer.get("/vendors").text), "#directory", key), figure)


@pytest.mark.long
def test_an_audit_corrects_the_table_by_registrar_and_makes_no_trend(audited):
    before, after = map(webcensus.open_survey, audited)
    figures = by_key(after, "registrar", count="content_sites")
    summary = after.summary(by=["registrar"])
    content = summary["content_sites"]["estimate"]
    assert content != summary["category_audit"]["uncorrected_content_sites"]["estimate"]
    assert sum(figure["estimate"] for figure in figures.values()) == pytest.approx(content)
    report = Report.of(before, after)
    in_report = {row["registrar"]: row for row in report.rows("kept-1-registrar")}
    with Lab(World()) as lab, serving(settings(after.path.parent, lab, lookups=0)) as url:
        explorer = Visitor(url)
        served = explorer.api("/estimate", by="registrar", count="content_sites")["rows"]
        for row in summary["by"]["registrar"]:
            key, figure = row["key"], row["content_sites"]
            assert figure == figures[None if key == "unknown" else key]
            assert ends_of(figure) == in_csv(in_report[key], "content_sites")
            assert {"keys": [key], "count": without_share(figure), "share": share_in(figure)} in served
        for table in ("trend", "trend-use", "trend-fact-cms"):
            old, new = ({**row, "date": ""} for row in report.rows(table))
            assert old == new, table

        (after.path / "category_labels.parquet").unlink()
        webcensus.prune(after.path, lost=True)
        unaudited = before.summary()["content_sites"]
        assert unaudited["estimate"] != content
        for found in (
            explorer.api("/estimate", by="registrar", count="content_sites")["whole"],
            explorer.api("/sites", count="content_sites")["behind"]["figure"],
            *(point["content_sites"] for point in explorer.api("/report")["trend"]),
        ):
            assert found == unaudited, "the explorer has kept a figure of labels that are gone"
