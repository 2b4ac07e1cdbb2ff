import gzip
import json

import pytest

import webcensus
from tests.docs.cited import assert_cited
from webcensus.facts.language import language, language_of

TEXTS = dict(line.split(" ", 1) for line in """
en We repair bicycles of all makes, and most are ready on the same day. Come and see us in the old mill.
de Wir reparieren Fahrräder aller Marken, und die meisten sind noch am selben Tag fertig. Besuchen Sie uns.
fr Nous réparons les vélos de toutes les marques, et la plupart sont prêts le jour même. Venez nous voir.
es Reparamos bicicletas de todas las marcas y la mayoría están listas el mismo día. Ven a vernos al taller.
pt Consertamos bicicletas de todas as marcas, e a maioria fica pronta no mesmo dia. Venha conhecer a nossa oficina.
it Ripariamo biciclette di tutte le marche e quasi tutte sono pronte in giornata. Vieni a trovarci in officina.
nl Wij repareren fietsen van alle merken, en de meeste zijn dezelfde dag nog klaar. Kom gerust eens langs.
pl Naprawiamy rowery wszystkich marek, a większość jest gotowa jeszcze tego samego dnia. Zapraszamy do warsztatu.
cs Opravujeme jízdní kola všech značek a většina z nich je hotová ještě týž den. Přijďte se k nám podívat.
sk Opravujeme bicykle všetkých značiek a väčšina z nich je hotová ešte v ten istý deň. Príďte sa k nám pozrieť.
hu Minden márkájú kerékpárt javítunk, és a legtöbb még aznap elkészül. Látogasson el műhelyünkbe.
ro Reparăm biciclete de toate mărcile, iar cele mai multe sunt gata în aceeași zi. Vă așteptăm la atelier.
sv Vi lagar cyklar av alla märken, och de flesta blir klara samma dag. Välkommen in till vår verkstad.
da Vi reparerer cykler af alle mærker, og de fleste er færdige samme dag. Kig forbi vores værksted.
no Vi reparerer sykler av alle merker, og de fleste blir ferdige samme dag. Stikk innom verkstedet vårt.
fi Korjaamme kaikenmerkkisiä polkupyöriä, ja useimmat valmistuvat samana päivänä. Tervetuloa käymään.
et Parandame kõikide tootjate jalgrattaid ja enamik neist saab valmis samal päeval. Tulge meile külla.
lt Taisome visų gamintojų dviračius, o dauguma jų būna paruošti tą pačią dieną. Užsukite į mūsų dirbtuves.
tr Her marka bisikleti tamir ediyoruz ve çoğu aynı gün içinde hazır oluyor. Atölyemize bekleriz.
el Επισκευάζουμε ποδήλατα κάθε μάρκας και τα περισσότερα είναι έτοιμα την ίδια μέρα.
ru Мы ремонтируем велосипеды любых марок, и большинство из них готово в тот же день.
uk Ми ремонтуємо велосипеди будь-яких марок, і більшість із них готові того самого дня.
bg Поправяме велосипеди от всички марки и повечето са готови още в същия ден.
ar نقوم بإصلاح الدراجات من جميع الأنواع، ومعظمها يكون جاهزا في اليوم نفسه.
he אנחנו מתקנים אופניים מכל הסוגים, ורובם מוכנים עוד באותו היום.
hi हम हर तरह की साइकिल की मरम्मत करते हैं और ज़्यादातर उसी दिन तैयार हो जाती हैं।
th เรารับซ่อมจักรยานทุกยี่ห้อ และส่วนใหญ่เสร็จภายในวันเดียวกัน
vi Chúng tôi sửa xe đạp của mọi hãng, và phần lớn được hoàn thành ngay trong ngày.
id Kami memperbaiki sepeda dari semua merek, dan sebagian besar bisa selesai pada hari yang sama.
ja どのメーカーの自転車でも修理いたします。ほとんどはその日のうちに仕上がります。
ko 모든 브랜드의 자전거를 수리하며 대부분은 당일에 완료됩니다. 언제든지 방문해 주세요.
zh 我們修理各種品牌的自行車，大多數當天就可以完成，歡迎隨時來店裡參觀。
ca Reparem bicicletes de totes les marques, i la majoria estan llestes el mateix dia. Veniu a veure'ns.
gl Arranxamos bicicletas de todas as marcas, e a maioría están listas no mesmo día. Ven vernos ao noso obradoiro.
eu Marka guztietako bizikletak konpontzen ditugu, eta gehienak egunean bertan prest egoten dira.
is Við gerum við reiðhjól af öllum gerðum og flest eru tilbúin samdægurs. Komdu í heimsókn.
lv Mēs labojam visu zīmolu velosipēdus, un lielākā daļa ir gatavi tajā pašā dienā.
sl Popravljamo kolesa vseh znamk, večina pa je pripravljena še isti dan. Obiščite nas v naši delavnici.
sq Ne riparojmë biçikleta të të gjitha markave, dhe shumica janë gati brenda ditës.
af Ons herstel fietse van alle soorte, en die meeste is nog dieselfde dag gereed. Kom kuier gerus by ons.
cy Rydym yn trwsio beiciau o bob math, ac mae'r rhan fwyaf yn barod ar yr un diwrnod.
mt Aħna nsewwu roti ta' kull tip, u ħafna minnhom ikunu lesti fl-istess ġurnata.
az Biz bütün markalardan olan velosipedləri təmir edirik və əksəriyyəti elə həmin gün hazır olur.
uz Biz barcha turdagi velosipedlarni ta'mirlaymiz va ularning ko'pchiligi shu kunning o'zida tayyor bo'ladi.
sw Tunatengeneza baiskeli za aina zote, na nyingi huwa tayari siku hiyo hiyo. Karibu kwenye karakana yetu.
tl Nag-aayos kami ng lahat ng uri ng bisikleta, at karamihan ay natatapos sa mismong araw.
sr Поправљамо бицикле свих марки, а већина је готова истог дана. Посетите нашу радионицу.
mk Поправаме велосипеди од сите марки, а повеќето се готови истиот ден.
be Мы рамантуем ровары любых марак, і большасць з іх гатовая ў той жа дзень.
kk Біз барлық маркалы велосипедтерді жөндейміз, олардың көбі сол күні дайын болады.
hy Մենք վերանորոգում ենք բոլոր տեսակի հեծանիվները։
ka ჩვენ ვაკეთებთ ყველა სახის ველოსიპედს.
fa ما همه نوع دوچرخه را تعمیر می‌کنیم و بیشتر آنها همان روز آماده می‌شوند.
ur ہم ہر قسم کی سائیکلوں کی مرمت کرتے ہیں اور زیادہ تر اسی دن تیار ہو جاتی ہیں۔
bn আমরা সব ধরনের সাইকেল মেরামত করি এবং বেশিরভাগ একই দিনে তৈরি হয়ে যায়।
ta நாங்கள் அனைத்து வகையான மிதிவண்டிகளையும் பழுது பார்க்கிறோம்.
""".strip().splitlines())  # fmt: skip


def read(html, url="http://a.test/"):
    page = webcensus.read_page(html.encode("utf-8-sig", "replace"), url)
    return language(webcensus.Observation(text=page.visible.text, pages=[page])), page


def test_short_texts():
    assert {code: language_of(text) for code, text in TEXTS.items()} == {code: code for code in TEXTS}
    assert_cited(f"short texts in {len(TEXTS)} languages")


@pytest.mark.parametrize(
    "text", ["", "Home", "Welcome to our site", "2026 +31 20 123 4567 " * 20, "\0\x85 ★" * 90]
)
def test_too_little_text_is_unknown(text):
    assert language_of(text) == "unknown"


def test_the_text_decides_and_control_characters_do_not_matter():
    assert read(f'<html lang="EN-us"><p>{TEXTS["nl"]} &#1;\x9f\ufffe')[0] == ("nl", "en")
    assert read(f'<html lang="fil"><p>{TEXTS["nl"]}')[0] == ("nl", None)


NL, EN, RU = TEXTS["nl"], TEXTS["en"], TEXTS["ru"]
NOTICE = (
    "We and our partners store information on your device in order to measure how the pages are used. "
    "You can change your choice at any time, and you may withdraw it through the link at the foot of each page. "
) * 6
COOKIES = "This website uses cookies. Some cookies are needed, and others help us to improve it. " * 60
LOREM = (
    "Lorem ipsum dolor sit amet, consectetur adipiscing elit, sed do eiusmod tempor incididunt ut labore et dolore "
    "magna aliqua. Nullam quis risus eget urna mollis ornare vel eu leo. Donec id elit non mi porta gravida at eget. "
    "Sed ut perspiciatis unde omnis iste natus error sit voluptatem accusantium doloremque laudantium. "
)
BULK = f"<script>{'x' * 300_000}</script>"
CROATIAN = (
    "Popravljamo bicikle svih marki, a većina je gotova istog dana. Posjetite našu radionicu u centru grada."
)


@pytest.mark.parametrize("head", ["", "<html lang=en><title>Home</title>", "<html lang=nl>"])
@pytest.mark.parametrize(
    "other",
    [
        *(
            f"<div {mark}>{NOTICE}</div>"
            for mark in (
                "hidden",
                "style='DISPLAY: none'",
                "style='visibility:hidden'",
                "aria-hidden=true",
                "role=alertdialog",
                "id=CookieBar",
                "class='a cmplz-body'",
            )
        ),
        f"<dialog open>{NOTICE}</dialog>",
        f"<div class=consent>{COOKIES}</div>{BULK}",
        f"<select>{'<option>United States of America <option>The Cayman Islands ' * 40}</select>",
        f"<p>{LOREM}",
        f"<p>{LOREM * 20}",
    ],
    ids=lambda other: other[:30],
)
def test_only_the_own_words_count(head, other):
    assert read(f"{head}<p>{NL}</p>{other}")[0].language == "nl"
    assert read(f"{head}<h1>De Molen</h1><div>{other}</div><p>{NL}</p><div>{other}</div>")[0].language == "nl"


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (f"<p>{RU * 6}<p>{NOTICE}<p>{RU * 6}", "ru"),
        (f"<p>{NOTICE}<p>{NL}", "en"),
        (f"<html lang=nl><p>{NOTICE}", "en"),
        (f"<html lang=nl><p>{EN * 2}<div hidden>{NL * 9}</div>", "en"),
        (f"<div class=modal-open><main>{NL * 9}</main></div><p>{EN * 2}", "nl"),
        (f"<p>{TEXTS['de'].upper()}", "de"),
        (f"<p>{' ' * 9000}{NL}{' ' * 90_000}", "nl"),
        ("<html lang=nl><title>De Molen</title><p>Welkom", "nl"),
        ("<html lang=de><p>This site is under construction. Please come back soon.", "en"),
        ("<html lang=de><title>Acme</title><p>Hello world! This is my personal page.", "en"),
        ("<html lang=de><title>Bäckerei Huber</title><p>Coming soon", "de"),
        ("<html lang=nb-NO><title>Acme</title>", "no"),
        ("<html lang=en><title>Acme</title><p>Welcome", "en"),
        ("<html lang=en><title>Die beste Bäckerei für Ihr Frühstück</title><p>Loading", "de"),
        ("<html lang=de><title>Интернет-магазин велосипедов</title>", "ru"),
        ("<html lang=en><title>React App</title>", "unknown"),
        (f"<html lang=nl><title>Bakkerij</title><p>{LOREM * 3}", "nl"),
        (f"<p>{LOREM * 3}", "unknown"),
        ("<html lang=la><p>Gallia est omnis divisa in partes tres, quarum unam incolunt Belgae.", "la"),
        ("<html lang=dv><p>ދިވެހިރާއްޖެ", "dv"),
        (f"<html lang=bs><p>{CROATIAN}", "bs"),
    ],
    ids=lambda value: value[:40],
)
def test_the_language_of_a_page(html, expected):
    assert read(html)[0].language == expected


def test_the_country_tells_apart_languages_that_are_written_alike():
    assert [read(CROATIAN, f"http://a.{zone}/")[0].language for zone in ("hr", "ba")] == ["hr", "bs"]


def test_real_pages_mostly_have_the_language_that_they_declare(data):
    with gzip.open(data / "fronts" / "pages.jsonl.gz") as lines:
        pages = (read(row["html"], row["url"]) for row in map(json.loads, lines))
        found = [
            it
            for it, page in pages
            if it.declared_language and len(" ".join(page.visible.text.split())) > 200
        ]
    agreeing = sum(it.language == it.declared_language for it in found)
    assert agreeing >= 0.97 * len(found)
    assert_cited(f"{agreeing:,} of the {len(found):,} real front pages")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("山田歯科医院 診療時間 午前九時 休診日 日曜 祝日 長野県松本市 松本駅前 営業案内 地図", "ja"),
        ("山田牙科医院 门诊时间 上午九点 星期日休息 浙江省杭州市 火车站前 营业指南 地图", "zh"),
        ("山田牙科醫院 門診時間 上午九點 星期日休息 新竹縣竹北市 火車站前 營業指南 地圖", "zh"),
    ],
)
def test_japanese_without_kana(text, expected):
    assert read(f"<p>{text}")[0].language == expected
