"""A database behind a form: seeded records, and the pages of results that a query gets."""

import itertools
import random
import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlencode

from webcensus.lab.sites import SYLLABLES, PageText, wording_of


class SiteLanguage(StrEnum):
    ENGLISH = "en"
    RUSSIAN = "ru"

    def say(self, both: str) -> str:
        """Pick this language's half of a text written as "English|русский"."""
        english, _, russian = both.partition("|")
        return russian if self is SiteLanguage.RUSSIAN else english

    def number(self, value: int) -> str:
        return f"{value:,}".replace(",", self.say(",|\N{NO-BREAK SPACE}"))

    def invent(self, draw: random.Random) -> str:
        syllables = SYLLABLES if self is SiteLanguage.ENGLISH else _RUSSIAN_SYLLABLES
        return "".join(draw.choices(syllables, k=3))


class Topic(NamedTuple):
    """What a database holds. Each text is "English|русский"."""

    path: str
    link: str
    heading: str
    prompt: str
    keyword: str  # the name of the text field
    facet: str  # the name of the list
    facet_label: str
    facets: str
    measure: str  # the stem of the two range fields' names
    measure_label: str
    units: str  # what a count is followed by


TOPICS = (
    Topic(
        *("catalog", "Library catalogue|Электронный каталог", "Search the catalogue|Поиск по каталогу"),
        *("Title or author|Заглавие или автор", "title", "doctype", "Format|Вид издания"),
        "Books,Journals,Theses,Maps,Scores|Книги,Журналы,Диссертации,Карты,Ноты",
        *("year", "Year of publication|Год издания", "records|записей"),
    ),
    Topic(
        *("jobs", "Vacancies|Вакансии", "Find a job|Поиск работы"),
        *("Job title or skill|Должность или навык", "keywords", "sector", "Sector|Отрасль"),
        "Engineering,Sales,Health,Transport,Teaching|Производство,Продажи,Медицина,Транспорт,Образование",
        *("salary", "Salary|Зарплата", "jobs|вакансий"),
    ),
    Topic(
        *("realty", "Properties|Недвижимость", "Find your next home|Подбор недвижимости"),
        *("Town or street|Город или улица", "location", "type", "Property type|Тип объекта"),
        "Flat,House,Room,Office,Land|Квартира,Дом,Комната,Офис,Участок",
        *("price", "Price|Цена", "properties|объявлений"),
    ),
    Topic(
        *("shop", "Shop|Магазин", "Our products|Каталог товаров"),
        *("Search products|Поиск товаров", "q", "category", "Category|Категория"),
        "Tools,Garden,Kitchen,Lighting,Paint|Инструменты,Сад,Кухня,Освещение,Краски",
        *("price", "Price|Цена", "products|товаров"),
    ),
    Topic(
        *("register", "Company register|Реестр организаций", "Look up a company|Поиск в реестре"),
        *("Company name or number|Название или ИНН", "name", "region", "Region|Регион"),
        "North,South,East,West,Capital|Север,Юг,Восток,Запад,Столица",
        *("founded", "Year founded|Год регистрации", "results|результатов"),
    ),
)

# In order of frequency. Records take their words from here and from a tail of invented names.
RECORD_WORDS = (
    "new city house service small first water general old large north school modern work history green family "
    "river garden light centre power street world market design local steel open white public road stone "
    "winter paper field energy island glass music forest station health bridge silver travel coast timber "
    "valley machine copper harbour summer letter mountain office window engine castle cotton theatre|"
    "новый город дом работа большой первый вода центр старый россия север школа время история мир семья "
    "река сад свет дело улица рынок проект край сталь белый дорога камень зима бумага поле энергия остров "
    "стекло музыка лес станция здоровье мост серебро путь берег дерево долина машина медь порт лето письмо "
    "гора контора окно двигатель замок хлопок театр"
)

_RUSSIAN_SYLLABLES = [consonant + vowel for consonant in "бвгдзклмнпрст" for vowel in "аеиоу"]
_RUSSIAN_SENTENCES = (
    "Нашу организацию основали _ _ и _ _ в посёлке _.",
    "Отделения работают в городах _, _ и _.",
    "На вопросы посетителей отвечает _ _, по субботам — _ _.",
    "Весной мы переехали на улицу _, рядом с площадью _.",
    "Среди наших партнёров «_», «_» и завод «_».",
    "Как пишет газета «_», выставка в селе _ собрала гостей из района _.",
    "Благодарим семью _ и фонд «_» за помощь музею _.",
    "От вокзала _ идёт автобус до остановки _, дальше пешком через парк _.",
)


def portal_wording(subject: str, language: SiteLanguage) -> PageText:
    if language is SiteLanguage.ENGLISH:
        return wording_of(subject)
    draw = random.Random(subject)
    sentences = draw.sample(_RUSSIAN_SENTENCES, draw.randint(4, 7))

    def with_names(text: str) -> str:
        return re.sub("_", lambda _: language.invent(draw).title(), text)

    return PageText(with_names("Центр «_ _»"), list(map(with_names, sentences)))


FACETS = 5
_PAGE = 10
_CAP = 50
_INVENTED_WORDS = 600
_TOTALS = (
    "{total} {units} found|Найдено {total} {units}",
    "Showing {first}\N{EN DASH}{last} of {total} {units}|Показано {first}\N{EN DASH}{last} из {total}",
    "Results: <b>{total}</b>|Всего найдено: <b>{total}</b>",
)


class Counts(Enum):
    """What a page of results says about the number of matches."""

    TOTAL = auto()  # an empty query matches everything, and each page states its matches
    HITS = auto()  # each page states its matches, and an empty query is refused
    NONE = auto()  # no count, and only the first 50 matches
    NONE_AND_NO_EMPTY_QUERY = auto()


class Record(NamedTuple):
    number: int
    words: tuple[str, ...]
    facet: int
    measure: int


@dataclass(frozen=True, slots=True)
class Database:
    seed: str
    topic: Topic
    language: SiteLanguage
    records: int
    counts: Counts = Counts.TOTAL
    method: str = "get"
    disallowed: bool = False  # robots.txt forbids its results
    style: int = 0  # picks the markup of its forms and results

    @property
    def action(self) -> str:
        return f"/{self.topic.path}/{('search', 'results.php', 'list')[self.style % 3]}"

    def results(self, query: Mapping[str, str]) -> str:
        say, topic = self.language.say, self.topic
        asked = {name: value for name, value in query.items() if name != "page"}
        words = query.get(topic.keyword, "").lower().split()
        if not words and self.counts in (Counts.HITS, Counts.NONE_AND_NO_EMPTY_QUERY):
            return f"<p>{say('Please enter at least 3 characters.|Введите не менее 3 символов.')}</p>"
        matches = self._matches(words, query)
        counted = self.counts in (Counts.TOTAL, Counts.HITS)
        matches = matches if counted else matches[:_CAP]
        page = max(1, _integer(query.get("page"), 1))
        shown = matches[(page - 1) * _PAGE : page * _PAGE]
        if not shown:
            return f"<p>{say('Nothing matches your search.|По вашему запросу ничего не найдено.')}</p>"
        first = (page - 1) * _PAGE + 1
        total = say(_TOTALS[self.style // 3 % 3]).format(
            total=self.language.number(len(matches)),
            units=say(topic.units),
            first=first,
            last=first + len(shown) - 1,
        )
        pager = " ".join(
            f'<a href="?{urlencode(asked | {"page": number}).replace("&", "&amp;")}">{number}</a>'
            for number in range(max(1, page - 3), min(page + 4, (len(matches) - 1) // _PAGE + 1) + 1)
            if number != page
        )
        return f'<p>{total if counted else ""}</p>{self._listing(shown)}<div class="pages">{pager}</div>'

    def record_path(self, number: int) -> str:
        return f"/{self.topic.path}/view/{number}"

    def record_page(self, number: int) -> str:
        return self._listing([_records(self)[number - 1]])

    def _matches(self, words: list[str], query: Mapping[str, str]) -> list[Record]:
        topic = self.topic
        facet = _integer(query.get(topic.facet), 0)
        low = _integer(query.get(f"{topic.measure}_from"), 0)
        high = _integer(query.get(f"{topic.measure}_to"), 10**9)
        wanted = set(words)
        return [
            record
            for record in _records(self)
            if wanted.issubset(record.words) and facet in (0, record.facet) and low <= record.measure <= high
        ]

    def _listing(self, records: list[Record]) -> str:
        around, row = (
            ("<ol>{}</ol>", "<li><h3>{link}</h3><p>{text}</p><small>{measure}</small></li>"),
            ("<table>{}</table>", "<tr><td>{link}</td><td>{text}</td><td>{measure}</td></tr>"),
            ("<div>{}</div>", '<div class="card">{link}<p>{text}</p><span>{measure}</span></div>'),
        )[self.style // 9 % 3]
        label = self.language.say(self.topic.measure_label)
        rows = (
            row.format(
                link=f'<a href="{self.record_path(record.number)}">{" ".join(record.words[:3]).title()}</a>',
                text=" ".join(record.words[3:]),
                measure=f"{label}: {record.measure}",
            )
            for record in records
        )
        return around.format("".join(rows))


def _integer(text: str | None, otherwise: int) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 10 else otherwise


@lru_cache(maxsize=64)
def _records(database: Database) -> list[Record]:
    draw = random.Random(database.seed)
    language = database.language
    words = language.say(RECORD_WORDS).split() + [language.invent(draw) for _ in range(_INVENTED_WORDS)]
    zipf = list(itertools.accumulate(1 / (rank + 5) for rank in range(len(words))))
    least, most = (1950, 2025) if database.topic.measure in ("year", "founded") else (100, 250_000)
    return [
        Record(
            number,
            tuple(draw.choices(words, cum_weights=zipf, k=9)),
            draw.randint(1, FACETS),
            draw.randint(least, most),
        )
        for number in range(1, database.records + 1)
    ]
