"""What an import takes for a front page, its period and list, its deep web and its seeds."""

import pytest

import webcensus
from tests.names.saving import xlsx
from tests.survey.warcs import record, response
from webcensus.errors import InputError

SEARCH = """<form action="/find"><h2>Search our used cars</h2>
<label>Make <select name="make"><option>Any make<option>Ford<option>Fiat<option>Volvo</select></label>
<label>Model <input name="model"></label><label>Price from <input name="min_price"></label>
<label>to <input name="max_price"></label><input type="submit" value="Search cars"></form>"""


def page(url, text, date="2025-03-04T00:00:00Z", **head):
    body = f"<title>{text[:20]}</title><p>We sell {text}, and have done so for years.".encode()
    return record(url, response(body, **head), date=date)


def redirect(url, to):
    return record(url, response(b"", 301, more=f"Location: {to}\r\n"), date="2025-03-04T00:00:00Z")


@pytest.fixture(scope="module")
def crawl(tmp_path_factory):
    links = '<a href="http://new.test/">one</a> <a href="http://192.0.2.9/">two</a>'
    records = [
        redirect("http://www.shop.test/", "http://shop.test/en/"),
        page("http://shop.test/en/", f"shoes {links}"),
        page("http://shop.test/en/cars", f"cars {SEARCH}"),
        page("http://www.shop.test/more-cars", f"more cars {SEARCH}"),
        page("http://index.test/Index.php", f"books and maps of all lands {links}"),
        page("http://copy.test/", f"books and maps of all lands {links}"),
        page("http://missing.test/index.html", "nothing", status=404),
        page("http://inner.test/cars", f"cars {SEARCH}", date="2025-12-31T23:59:59Z"),
        record(
            "http://parked.test/",
            response(b"<title>Welcome to nginx!</title><h1>Welcome to nginx!</h1>"),
            date="2025-01-01",
        ),
        page("http://parked.test/cars", f"cars {SEARCH}"),
        page("http://old.test/", "typewriters", date="2008-05-06T00:00:00Z"),
    ]
    (path := tmp_path_factory.mktemp("crawl") / "crawl.warc").write_bytes(b"".join(records))
    return path


@pytest.fixture(scope="module")
def survey(crawl):
    return webcensus.import_archives(crawl, crawl.with_name("whole"), workers=1, report=False)


def column(survey, name):
    return dict(zip(*survey.query(f"SELECT host, {name} FROM hosts").to_pydict().values(), strict=True))


def test_a_page_stands_in_for_a_front_page_that_was_not_captured(survey):
    expected = {
        "shop.test": "content",
        "www.shop.test": "redirect",
        "index.test": "content",
        "missing.test": None,
    }
    assert expected.items() <= column(survey, "category").items()
    assert column(survey, "final_url")["shop.test"] == "http://shop.test/en/"
    before = survey.query("FROM hosts ORDER BY host")
    assert webcensus.analyse(survey.path, report=False, workers=1).query("FROM hosts ORDER BY host") == before


def test_a_span_of_years_is_shown_and_warned_of(survey):
    summary = survey.summary()
    assert summary["captured"] == ["2008-05-06", "2025-12-31"]
    assert any("span 2008 to 2025" in warning for warning in summary["warnings"])


def test_a_period_and_a_list_narrow_the_import(crawl, tmp_path, caplog):
    rows = [["Domain", "Registrar"], ["shop.test", "R"], ["inner.test", "S"], ["old.test", "S"]]
    (listed := tmp_path / "list.xlsx").write_bytes(xlsx(List=rows))
    options = {"lists": listed, "keep": "registrar", "from_date": "2025-02", "workers": 1, "report": False}
    survey = webcensus.import_archives(crawl, tmp_path / "out", to_date="2025", **options)
    assert column(survey, "registrar") == {"shop.test": "R", "www.shop.test": "R", "inner.test": "S"}
    assert "lack 1 of the list's 3 names" in caplog.text
    assert survey.summary()["captured"] == ["2025-03-04", "2025-12-31"]
    with pytest.raises(InputError, match="was begun with --to"):
        webcensus.import_archives(crawl, tmp_path / "out", **options)
    with pytest.raises(InputError, match="captures are from 2008-05-06 to 2025-12-31"):
        webcensus.import_archives(crawl, tmp_path / "none", to_date="2007", workers=1)


def test_seeds_for_the_next_crawl(survey):
    urls = survey.query("SELECT url FROM seeds")["url"].to_pylist()
    assert urls == ["http://copy.test/", "http://old.test/", "http://shop.test/en/"]
    assert survey.query("FROM discovered_hosts").to_pylist() == [
        {"host": "new.test", "sites": 3, "domains": 3}
    ]


def test_the_deep_web_of_an_import_is_a_floor(survey):
    for _ in range(2):
        deep = webcensus.deep(survey.path, workers=1).summary()["deep"]
        # index.test and copy.test show one page, and are one of five sites.
        assert (deep["floor"], deep["sites"]["estimate"], deep["sites"]["high"]) == (True, 2, 5)
        assert (deep["forms"]["estimate"], deep["databases"]["high"]) == (2, None)
    assert survey.query("SELECT DISTINCT host FROM forms ORDER BY 1")["host"].to_pylist() == [
        "inner.test",
        "shop.test",
    ]
    assert "The pages that the archives hold show 2 of them" in (survey.path / "report.html").read_text()
    with pytest.raises(InputError, match="--sizes is for a crawl"):
        webcensus.deep(survey.path, sizes=True)
