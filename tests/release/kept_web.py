"""The web and the list of `format-1-kept`, which 0.1.0 made with `--keep hsts --warc --max-per-address 3`."""

from webcensus.lab import Page, Response, Site, World

LIST = "name,HSTS\n" + "".join(f"shop{n}.test,{'asked' if n % 2 else 'not asked'}\n" for n in range(6))


def world():
    made = World()
    for n in range(6):
        page = Response(
            200, Page(n, "Dit adres slaapt nog").html(), [("Strict-Transport-Security", "max-age=9")]
        )
        made.add(f"shop{n}.test", "127.1.0.1", Site(page))
    return made
