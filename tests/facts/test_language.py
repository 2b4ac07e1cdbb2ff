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
