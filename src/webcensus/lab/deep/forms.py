"""The forms of the lab's portals, each with the kind that it was written to be."""

from enum import StrEnum
from typing import NamedTuple

from webcensus.lab.deep.database import Database
from webcensus.lab.deep.wording import Language

TOKEN = "$token"  # stands for a value that differs at each request


class PlantedKind(StrEnum):
    DATABASE = "database"
    SITE_SEARCH = "site_search"
    OTHER = "other"


class Form(NamedTuple):
    kind: PlantedKind
    action: str
    method: str
    controls: str
    heading: str = ""
    database: Database | None = None

    def html(self) -> str:
        heading = f"<h2>{self.heading}</h2>" if self.heading else ""
        token = f'<input type="hidden" name="_token" value="{TOKEN}">' if self.method == "post" else ""
        return f'{heading}<form action="{self.action}" method="{self.method}">{token}{self.controls}</form>'


def database_form(database: Database) -> Form:
    """A keyword and a list, and on most sites a range too."""
    say, topic = database.language.say, database.topic
    choices = [say("Any|Все"), *say(topic.facets).split(",")]
    options = "".join(f'<option value="{at or ""}">{text}</option>' for at, text in enumerate(choices))
    rows = [
        (topic.keyword, topic.prompt, f'<input type="text" id="{topic.keyword}" name="{topic.keyword}">'),
        (
            topic.facet,
            topic.facet_label,
            f'<select id="{topic.facet}" name="{topic.facet}">{options}</select>',
        ),
    ]
    if database.style % 4:
        low, high = f"{topic.measure}_from", f"{topic.measure}_to"
        ends = f'<input id="{low}" name="{low}" size="6"> {say("to|до")} <input name="{high}" size="6">'
        rows.append((low, topic.measure_label, ends))
    if database.style % 2:
        cells = "".join(f"<tr><td>{say(label)}:</td><td>{control}</td></tr>" for _, label, control in rows)
        controls = f'<table>{cells}</table><input type="submit" value="{say("Search|Найти")}">'
    else:
        controls = "".join(
            f'<div class="field"><label for="{name}">{say(label)}</label>{control}</div>'
            for name, label, control in rows
        )
        controls += f'<button type="submit">{say("Show results|Показать")}</button>'
    return Form(
        PlantedKind.DATABASE, database.action, database.method, controls, say(topic.heading), database
    )


def database_box(database: Database) -> Form:
    """The short form of a page's header."""
    say, topic = database.language.say, database.topic
    controls = (
        f'<input type="search" name="{topic.keyword}" placeholder="{say(topic.prompt)}">'
        f"<button>{say('Find|Найти')}</button>"
    )
    return Form(PlantedKind.DATABASE, database.action, database.method, controls, database=database)


def site_search(language: Language, style: int) -> Form:
    say = language.say
    action, controls = (
        (
            "/",
            f'<label><span class="screen-reader-text">{say("Search for:|Найти:")}</span>'
            f'<input type="search" class="search-field" name="s" placeholder="{say("Search …|Поиск…")}">'
            f'</label><input type="submit" class="search-submit" value="{say("Search|Поиск")}">',
        ),
        (
            "/search/",
            f'<input type="text" name="q" placeholder="{say("Search this site|Поиск по сайту")}">'
            '<button type="submit">OK</button>',
        ),
        (
            "/index.php",
            f'<input name="searchword" size="20" value="{say("search...|поиск...")}">'
            '<input type="hidden" name="option" value="com_search">',
        ),
    )[style % 3]
    return Form(PlantedKind.SITE_SEARCH, action, "get", controls)


def login(language: Language) -> Form:
    say = language.say
    controls = (
        f'<label>{say("Username|Логин")} <input name="username"></label>'
        f'<label>{say("Password|Пароль")} <input type="password" name="password"></label>'
        f'<label><input type="checkbox" name="remember"> {say("Remember me|Запомнить меня")}</label>'
        f"<button>{say('Sign in|Войти')}</button>"
    )
    return Form(PlantedKind.OTHER, "/account/session", "post", controls, say("Members|Личный кабинет"))


def newsletter(language: Language) -> Form:
    say = language.say
    controls = (
        f'<input type="email" name="email" placeholder="{say("Your e-mail address|Ваша почта")}">'
        f'<input type="submit" value="{say("Subscribe|Подписаться")}">'
    )
    return Form(PlantedKind.OTHER, "/subscribe", "post", controls, say("Our newsletter|Рассылка новостей"))
