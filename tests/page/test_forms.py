import pytest

from webcensus.page.forms.form import Field, Form, FormKind, concepts_of
from webcensus.page.forms.markup import MAX_FIELDS, MAX_FORMS, MAX_OPTIONS
from webcensus.page.outline import read_outline


def forms(markup, url="http://a.test/page"):
    return read_outline(markup.encode(), url).forms


def names(markup):
    return [[field.name for field in form.fields] for form in forms(markup)]


def box(action="/search", extra="", url="http://a.test/page"):
    return forms(f"<form action='{action}'><input name=q>{extra}</form>", url)[0]


def hidden(name, value):
    return f"<input type=hidden name={name} value={value}>"


@pytest.mark.parametrize(
    "markup",
    [
        "<input id=a name=a>Other<label for=a>Author</label>",
        "<label><b>Author</b> <input name=a></label>",
        "Other<input name=a aria-label=Author>",
        "<input name=a aria-labelledby=l><p id=l>Author</p>",
        "Other<input name=a placeholder=Author>",
        "<table><tr><td>Author<td>*<script>other()</script><td><input name=a></table>",
        "Other<input type=checkbox name=a> Author",
        "<button><img alt=Author></button>",
    ],
)
def test_labels(markup):
    assert forms(f"<form>{markup}</form>")[0].fields[0].label == "Author"


def test_defaults_options_and_json():
    (form,) = forms(
        "<form method=POST><select name=s><option value=''>Любой<optgroup><option selected>B"
        "<option disabled>C</select><input type=checkbox name=c checked><textarea name=t>x</textarea>"
        "<input type=nonsense name=n value=1><input type=hidden name=h><input type=submit value=Go></form>"
    )
    assert form.fields[:4] == (
        Field("s", "select", "B", "", (("", "Любой"), ("B", "B")), checked=True),
        Field("c", "checkbox", "on", checked=True),
        Field("t", "textarea", "x"),
        Field("n", "text", "1"),
    )
    assert [field.is_entered for field in form.fields] == [True] * 4 + [False] * 2
    assert form.method == "post"
    assert Form.from_json(form.to_json()) == form


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<input name=a form=f><form id=f><input name=b><input name=c form=none></form>", [["a", "b"]]),
        ("<table><form><tr><td><input name=a></td></tr></form></table><input name=b>", [["a"]]),
        ("<table><form><input name=a></form><form><tr><td><input name=b></form></table>", [["a"], ["b"]]),
        ("<div><form></div><script>'</form>'</script><input name=имя></form><input name=b>", [["имя"]]),
        ("<form><input name=a><form><input name=b></form><input name=c>", [["a", "b"]]),
        ("<form><input name=a disabled><fieldset disabled><input name=b></fieldset><input name=c>", [["c"]]),
        ("<template><form><input name=a></form></template><!-- <form> -->", []),
        ("<input name=age><input name=x placeholder=Поиск>", [["x"]]),
    ],
)
def test_which_form_owns_a_control(markup, expected):
    assert names(markup) == expected


@pytest.mark.parametrize(
    ("markup", "action", "method"),
    [
        ("<base href=/b/><form action=s>", "http://a.test/b/s", "get"),
        ("<base href=/b/><form method=put>", "http://a.test/page", "get"),
        ("<form action='javascript:go()'>", None, "get"),
        ("<form action=/a><button formaction=/b formmethod=post></button>", "http://a.test/b", "post"),
        ("<input type=search>", None, "get"),
    ],
)
def test_where_it_is_sent(markup, action, method):
    assert [(form.action, form.method) for form in forms(markup)] == [(action, method)]


def test_a_form_keeps_its_pages_encoding():
    body = "<meta charset=cp1251><form>Автор<input name=a>".encode("cp1251")
    (form,) = read_outline(body, "http://a.test/").forms
    assert (form.charset, form.fields[0].label) == ("windows-1251", "Автор")


def test_one_form_on_many_pages():
    spellings = [
        box(extra=hidden("token", "1")),
        box(extra=hidden("token", "2"), url="https://www.a.test/other"),
        box("/search;jsessionid=12?PHPSESSID=34"),
        box(url="http://a.test/search?q=x"),
    ]
    following = [box(url, url=url) for url in ("http://a.test/", "http://a.test/a?cat=1", "http://a.test/b")]
    following.append(box(""))
    for same in (spellings, following):
        assert len({(form.identity, form.database) for form in same}) == 1
    others = [box(), box("/books"), box(extra="<input name=y>"), box(url="http://b.test/"), box("")]
    assert len({form.identity for form in others}) == len(others)


def test_a_collections_form_is_the_same_on_its_own_results_page():
    fields = "<input name=author><input name=year>"
    away, home = (box("/plants", fields, f"http://a.test{path}") for path in ("/", "/plants?q=x"))
    assert (away.identity, away.database) == (home.identity, home.database)


def test_what_is_one_database():
    advanced = box("/search/advanced", "<input name=year>" + hidden("sort", "date"))
    assert advanced.database == box().database
    assert box(extra=hidden("db", "books")).database == box("/search?db=books").database
    apart = [box(), box(extra=hidden("db", "books")), box("/search?db=maps"), box("/maps/search")]
    assert len({form.database for form in apart}) == len(apart)


def test_a_web_search_engine_is_no_database():
    shop = (
        "<title>Shop: buy cheap products</title><form action={}><input name=q placeholder='Search products'>"
    )
    assert forms(shop.format("/search"))[0].kind is FormKind.DATABASE
    assert forms(shop.format("//www.google.co.uk/search"))[0].kind is FormKind.SITE_SEARCH


def test_a_box_with_no_sign_of_records_is_no_database():
    assert box().kind is FormKind.SITE_SEARCH


@pytest.mark.parametrize(
    "text", ["txtSearch_2", "НАЙТИ", "poisk.php", "Volltextsuche", "站内搜索", "Keresés"]
)
def test_words_share_a_concept(text):
    assert "search" in concepts_of(text)


def test_caps():
    assert len(forms("<form></form>" * 500 + "<input type=search>" * 500)) == MAX_FORMS
    (form,) = forms("<form>" + hidden("h", 1) * 500 + "<select name=s>" + "<option>x" * 500)
    assert (len(form.fields), len(form.fields[-1].options)) == (MAX_FIELDS, MAX_OPTIONS)


BOX = '<form action="/search"><input name="q" placeholder="Search"></form>'
MENU = "".join(f'<a href="/p{n}">Page</a>' for n in range(20))


@pytest.mark.parametrize(
    ("html", "kind"),
    [
        (f"{MENU}{BOX}", "site_search"),
        (f"<title>Acme products</title>{MENU}{BOX}", "site_search"),
        (f'{MENU}<script src="//cdn.shopify.com/a.js"></script>{BOX}', "database"),
        (f'{MENU}<a href="/cart">Cart</a>{BOX}', "database"),
        (f'{MENU}<a href="/cartoons">Cartoons</a>{BOX}', "site_search"),
        (
            f'{MENU}<form action="/near"><input name="z" placeholder="Your postcode"><button>Go</button></form>',
            "database",
        ),
    ],
)
def test_the_page_says_what_a_bare_box_finds(html, kind):
    assert [form.kind for form in forms(html)] == [kind]


@pytest.mark.parametrize(
    ("more", "button", "kind"),
    [
        ("", "Search", "database"),
        ("", "Show results", "database"),
        ("", "Register", "other"),
        ("<input type=email name=e><input type=password name=p>", "Go", "other"),
    ],
)
def test_a_register_is_a_list_of_records_where_the_form_signs_nobody_up(more, button, kind):
    body = f"""<title>Register</title><form action="/register/list"><label>Charity name or number <input name=name>
        </label><label>Region <select name=region><option>Any<option>North</select></label>{more}
        <button>{button}</button></form>"""
    [form] = forms(body, "https://a.test/register/")
    assert form.kind == kind
