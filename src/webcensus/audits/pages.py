"""What a person is shown of a site's front page. Where a browser has drawn it, that is what the browser made."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from webcensus.facts.category.read import read_page
from webcensus.net.messages import Purpose, Reply
from webcensus.observe.archives.stored import HAS_PAGE, stored_pages
from webcensus.observe.visit.journal import RecordedVisit
from webcensus.present.redaction import without_opt_outs
from webcensus.store.folder import PAGES, Folder
from webcensus.store.opt_outs import OptOuts
from webcensus.store.pages import RENDERED_STEP, read_visits
from webcensus.store.rendered import IS_TOLD
from webcensus.store.tables import RENDERS

_MOST_SHOWN = 3000  # characters
_RENDERED = f"(FROM {RENDERS.name} WHERE {HAS_PAGE} AND {IS_TOLD})"


def rendered_titles(folder: Folder) -> dict[str, str]:
    if not folder.files(RENDERS):
        return {}
    with folder.connect() as db:
        return dict(db.execute(f"SELECT host, title FROM {_RENDERED} WHERE title NOTNULL").fetchall())


def page_texts(folder: Folder, hosts: Sequence[str], opt_outs: OptOuts) -> dict[str, str]:
    """Of those whose pages the survey holds. No script, picture or markup comes with them."""
    select = "SELECT host, final_url FROM {} WHERE final_url NOTNULL AND host IN (SELECT unnest(?::TEXT[]))"
    with folder.connect() as db:
        fetched, rendered = (
            dict(db.execute(select.format(rows), [hosts]).fetchall())
            for rows in (folder.hosts().unlabelled().source(), _RENDERED)
        )
    texts = {
        host: _text(stored, fetched[host], opt_outs)
        for host, stored in stored_pages(folder).fronts(fetched)
        if stored
    }
    if rendered and (folder.path / PAGES).exists():
        for visit in read_visits(folder, [(host, RENDERED_STEP) for host in rendered]):
            if stored := RecordedVisit.unpacked(visit):
                texts[visit.host] = _text(stored, rendered[visit.host], opt_outs)
    return without_opt_outs(texts, opt_outs, public=texts)


def _text(stored: RecordedVisit | Reply, url: str, opt_outs: OptOuts) -> str:
    if isinstance(stored, Reply):
        replies = {url: stored}
    else:
        heard = [(request, reply) for request, reply in stored.journal.replies.items() if reply.answered]
        replies = {request.url: reply for request, reply in heard if request.url == url}
        replies |= {request.url: reply for request, reply in heard if request.purpose is Purpose.FRAME}
        drawn = {request.url: reply for request, reply in heard if request.purpose is Purpose.RENDERED}
        replies = {at: drawn.get(at, reply) for at, reply in replies.items()}
    pages = (
        read_page(reply.body, at, headers=reply.headers)
        for at, reply in replies.items()
        if not (reply.location or opt_outs.has_name(urlsplit(at).hostname or ""))
    )
    lines = (" ".join(line.split()) for page in pages for line in page.visible.text.splitlines())
    return "\n".join(filter(None, lines))[:_MOST_SHOWN]
