"""What the lab's portals say, in English and in Russian."""

import random
import re
from enum import StrEnum
from typing import NamedTuple

from webcensus.lab.wording import SYLLABLES, Wording, wording_of


class Language(StrEnum):
    ENGLISH = "en"
    RUSSIAN = "ru"

    def say(self, both: str) -> str:
        """Pick this language's half of a text written as "English|русский"."""
        return both.split("|")[self is Language.RUSSIAN]

    def number(self, value: int) -> str:
        return f"{value:,}".replace(",", self.say(",|\N{NO-BREAK SPACE}"))

    def invent(self, draw: random.Random) -> str:
        syllables = SYLLABLES if self is Language.ENGLISH else _RUSSIAN_SYLLABLES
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


def portal_wording(subject: str, language: Language) -> Wording:
    if language is Language.ENGLISH:
        return wording_of(subject)
    draw = random.Random(subject)
    title, *sentences = (
        re.sub("_", lambda _: language.invent(draw).title(), each)
        for each in ("Центр «_ _»", *draw.sample(_RUSSIAN_SENTENCES, draw.randint(4, 7)))
    )
    return Wording(title, sentences)
