"""Forms written for this test, model-labelled and never trained on."""

import gzip
import json

from tests.docs.cited import assert_cited
from webcensus.page.outline import read_outline

# kind | page title | method and action | controls (type:name:label) | button
CASES = """
database|Электронный каталог областной библиотеки|get /cgi/opac|text:a:Автор;text:t:Заглавие;text:y:Год издания|Искать
database|Реестр лицензий|post /reestr/|text:f1:ИНН;text:f2:Наименование организации;select:f3:Регион|Найти
database|Интернет-магазин электроники|get /search/|text:q:Поиск по товарам|Найти
database|Квартиры в Казани|get /kvartiry|select:k:Комнат;text:c1:Цена от;text:c2:до;select:r:Район|Показать
database|Работа в Перми|get /vakansii|text:slovo:Должность;select:gorod:Город|Найти вакансии
database|Расписание автобусов|get /raspisanie|text:a:Откуда;text:b:Куда;date:d:Дата|Найти
database|Автозапчасти|get /poisk.php|text:artikul:Номер детали|Ок
database|Картотека дел|post /kad|text:n:Номер дела;text:u:Участник;select:s:Суд|Найти
database|Память народа|get /heroes|text:f:Фамилия;text:i:Имя;text:g:Год рождения|Искать
database|Шины и диски|get /podbor|select:w:Ширина;select:h:Профиль;select:d:Диаметр|Подобрать
database|Справочник лекарств|get /katalog/naiti|text:nazvanie:|Ок
database|Нормативные акты|get /docs|text:n:Номер документа;select:v:Вид документа;text:d:Дата принятия|Поиск
site_search|Администрация города|get /search/|text:q:Поиск по сайту|Найти
site_search|Новости Урала|get /poisk|text:slovo:|Искать
site_search|Форум рыбаков|post /search.php|text:keywords:Поиск по форуму|Поиск
site_search|Блог о садоводстве|get /|text:s:Поиск…|Найти
site_search|Магазин игрушек|get https://yandex.ru/search/site/|text:text:|Найти
site_search|Школа № 5|post /index.php|text:searchword:поиск...|
site_search|ООО Ромашка|get /search/|text:q:|Поиск
site_search|Главная|get /poisk/|text:zapros:|Найти
other|Личный кабинет|post /vhod|text:l:Логин;password:p:Пароль|Войти
other|Интернет-магазин|post /podpiska|text:e:Ваша почта|Подписаться
other|Контакты|post /send|text:n:Имя;text:t:Телефон;textarea:m:Сообщение|Отправить
other|Каталог товаров|post /korzina|number:k:Количество|В корзину
other|Новости|post /opros|radio:o:Да;radio:o:Нет|Голосовать
other|Окна на заказ|post /zvonok|text:t:Ваш телефон|Перезвоните мне
other|Банк|get /kredit|text:s:Сумма;select:m:Срок|Рассчитать
other|Библиотека|get /|select:l:Язык|
database|Каталог бібліотеки|get /k|text:a:Автор;text:n:Назва|Шукати
site_search|Новини Львова|get /poshuk|text:z:Пошук по сайту|Знайти
other|Новини Львова|post /p|text:e:Пошта|Підписатися
database|Immobilien in Bonn|get /objekte|text:o:Ort;select:z:Zimmer;text:p:Preis bis|Suchen
site_search|Stadt Bonn|get /suche|text:b:Suchbegriff|Los
other|Kontakt|post /k|text:n:Name;textarea:t:Ihre Nachricht|Absenden
database|Catalogue de la médiathèque|get /notices|text:a:Auteur;text:t:Titre|Rechercher
site_search|Actualités de Lyon|get /recherche|text:m:Rechercher sur le site|OK
other|Boutique|post /l|text:c:Votre courriel|S'abonner
database|Ofertas de empleo|get /ofertas|text:p:Puesto;select:c:Provincia|Buscar
site_search|Noticias de Lima|get /buscar|text:t:Buscar en el sitio|Ir
other|Tienda|post /a|text:u:Usuario;password:c:Contraseña|Entrar
database|Sklep rowerowy|get /szukaj|text:f:Szukaj produktu|Szukaj
site_search|Günlük haberler|get /arama|text:k:Sitede ara|Ara
database|图书馆馆藏目录|get /opac|text:a:书名;text:b:作者|检索
site_search|新闻中心|get /so|text:w:站内搜索|搜索
other|联系我们|post /m|text:a:姓名;textarea:b:留言|发送
database|家電の通販|get /s|text:k:商品を検索|検索
site_search|市役所|get /s|text:k:サイト内検索|検索
database|도서관|get /s|text:a:도서명;text:b:저자|검색
database|فهرس المكتبة|get /s|text:a:المؤلف;text:b:العنوان|بحث
site_search|أخبار اليوم|get /s|text:a:ابحث في الموقع|بحث
"""


def page(title, target, controls, button):
    method, action = target.split()
    markup = ""
    for control in controls.split(";"):
        kind, name, label = control.split(":")
        tag = {
            "select": f"<select name={name}><option>1<option>2<option>3</select>",
            "textarea": f"<textarea name={name}></textarea>",
        }.get(kind, f"<input type={kind} name={name}>")
        markup += f"<label>{label} {tag}</label>"
    markup += f"<button>{button}</button>" if button else ""
    return f"<title>{title}</title><form method={method} action={action}>{markup}</form>".encode()


def test_weights_carry_over_to_other_languages():
    wrong = {}
    for line in CASES.strip().splitlines():
        kind, *parts = line.split("|")
        (form,) = read_outline(page(*parts), "http://a.test/").forms
        if form.kind != kind:
            wrong[parts[0]] = form.kind.value
    assert wrong == {}
    assert_cited(f"holds {len(CASES.strip().splitlines())} short forms")


def test_each_real_catalogue_has_a_database_form(data):
    with gzip.open(data / "languages" / "catalogues.jsonl.gz") as lines:
        pages = [json.loads(line) for line in lines]
    outlines = [read_outline(page["html"].encode("utf-8-sig"), page["url"]) for page in pages]
    assert [any(form.kind == "database" for form in outline.forms) for outline in outlines] == [True] * 5


def test_the_words_that_a_form_wraps_do_not_outweigh_its_fields():
    body = b"""<form method=post><input type=image alt="Log in"> E-mail us your comments, or sign up.
        <label>Author <input name=a></label><label>Title <input name=b></label><button>Search</button></form>"""
    assert [form.kind for form in read_outline(body, "http://a.test/").forms] == ["database"]
