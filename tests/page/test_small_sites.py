"""Small real sites whose trade has the words of a placeholder. The pages are made up, and none was trained on."""

import pytest

from webcensus import read_page

# A title, a heading, a menu and a text.
SITES = [
    (
        "青禾网站建设中心",
        "网站建设中心",
        "首页|网站建设|域名注册|成功案例|联系我们",
        "我们为本地企业提供网站建设、域名注册和虚拟主机。电话 0571-5555-0100",
    ),
    (
        "Веб-студия Сойка",
        "Разработка сайтов",
        "Главная|Сайты|Хостинг|Работы|Контакты",
        "Создание и поддержка сайтов, регистрация домена и хостинг. Тел. 555-555-0100",
    ),
    (
        "Yıldız Emlak",
        "Satılık ve kiralık",
        "Anasayfa|Satılık|Kiralık|Arsa|İletişim",
        "Bu alan satılık: sitede 3+1 daire. Yakında yeni ilanlar. 0212 555 01 00",
    ),
    (
        "Domaine des Trois Chênes",
        "Vente au domaine",
        "Le domaine|Nos vins|Visites|Contact",
        "Vente au domaine du lundi au samedi. Dégustation sur rendez-vous au 04 55 55 01 00.",
    ),
    (
        "Quinta do Vale",
        "Alojamento rural",
        "A quinta|Quartos|Reservas|Contactos",
        "Quartos disponíveis em breve para o verão. Página de reservas: ligue 255 555 010.",
    ),
    (
        "Bäckerei Sommer",
        "Demnächst",
        "Brot|Kuchen|Filialen|Impressum",
        "Neue Filiale am Markt. Wir backen seit 1921 jeden Morgen frisch. Hauptstraße 4, Tel. 0555 555 0100",
    ),
    (
        "喫茶こもれび",
        "近日公開",
        "メニュー|店舗案内|アクセス|お知らせ",
        "春の新メニューは近日公開。営業時間 9:00〜18:00 電話 03-5555-0100",
    ),
    (
        "山水茶庄",
        "敬请期待",
        "首页|茶叶|门店|联系",
        "春茶即将上线。本店经营龙井、普洱三十年。电话 0571-5555-0101",
    ),
    (
        "Nordnetz Webdesign",
        "Webseiten und Hosting",
        "Start|Webseiten|Domains|Referenzen|Impressum",
        "Wir erstellen Ihre Webseite, registrieren Ihre Domain und übernehmen die Wartung.",
    ),
    (
        "Parking Stare Miasto",
        "Parking strzeżony",
        "Start|Cennik|Dojazd|Kontakt",
        "Parking czynny całą dobę. Wkrótce nowa strona rezerwacji miejsc. tel. 555 555 010",
    ),
]


def page(title, heading, menu, text):
    links = "".join(f'<li><a href="/{number}.html">{item}</a>' for number, item in enumerate(menu.split("|")))
    return f"<title>{title}</title><ul>{links}</ul><h2>{heading}</h2><p>{text}</p>".encode()


@pytest.mark.parametrize("site", SITES, ids=range(len(SITES)))
def test_a_site_with_a_menu_of_its_own_is_content(site):
    read = read_page(page(*site), "http://small.test/")
    assert read.category == "content", read.evidence


@pytest.mark.parametrize("text", ["网站建设中", "网站建设中，敬请期待", "网站建设中敬请期待"])
def test_the_notice_that_begins_such_a_name_is_still_one(text):
    assert (
        read_page(f"<title>{text}</title><p>{text}".encode(), "http://small.test/").category == "construction"
    )
