"""The tables of docs/reference/limits.md, with the values that the code has."""

from webcensus import unpacking
from webcensus.deepweb import crawl, rsip
from webcensus.facts import ipdb
from webcensus.facts.category import read, rulebook
from webcensus.facts.core import own
from webcensus.facts.software import read as banner
from webcensus.names import clean, layout, records, source, workbooks
from webcensus.net import dns, messages, robots
from webcensus.observe.archives import sources
from webcensus.observe.render import limits as rendering
from webcensus.observe.render import seal
from webcensus.observe.visit import browser, front, redirects
from webcensus.page import outline, parsed, tree, urls
from webcensus.page.forms import markup as form_markup
from webcensus.survey import networks


def size(count):
    unit, name = next(it for it in ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB")) if count >= it[0])
    return f"{count // unit} {name}"


def table(*rows):
    lines = [
        f"| {what} | {f'{most:,}' if isinstance(most, int) else most} | {past} |" for what, most, past in rows
    ]
    return "\n".join(["| what | limit | past it |", "|---|---:|---|", *lines])


def input_limits():
    return table(
        ("characters in a line of a list", layout.MAX_LINE, "exit 2, with the line's number"),
        ("characters in a name; in a label", f"{clean.MAX_NAME}; {clean.MAX_LABEL}", "a row of `invalid`"),
        ("layers of compression on a list or an address database", unpacking.MAX_LAYERS, "exit 2"),
        ("the parts of an xlsx or ods file, unpacked", size(workbooks.MAX_UNPACKED), "exit 2"),
        ("the memory for reading a workbook or a Parquet file", size(workbooks.MAX_MEMORY), "exit 2"),
        ("the CPU time for that", f"{workbooks.MAX_SECONDS} s, and 10 s for each MB", "exit 2"),
        ("its rows as text, beyond 64 MiB", f"{workbooks.MAX_GROWTH:,} × the file", "exit 2"),
        ("such a file that is compressed again, or piped", size(source.MAX_COPY), "exit 2"),
        ("rows for each byte of a Parquet file", source.MAX_ROWS_PER_BYTE, "exit 2"),
        (
            "values in one record of JSON; characters",
            f"{records.MAX_VALUES:,}; {records.MAX_CHARACTERS:,}",
            "exit 2",
        ),
        (
            "keys of JSON or Parquet, where further ones over 3 deep are passed over; their depth",
            f"{records.MAX_KEYS:,}; {records.MAX_DEPTH}",
            "exit 2",
        ),
        ("a WACZ or an ARC file, unpacked, beyond 64 MiB", f"{sources.MAX_GROWTH} × the file", "exit 2"),
        ("WACZ files inside each other", unpacking.MAX_LAYERS, "exit 2"),
        ("an address database, unpacked", size(ipdb.MAX_UNPACKED), "exit 2"),
        ("characters in a line of one", ipdb.MAX_LINE, "exit 2"),
        (
            "the download of `ip-db update`",
            size(networks.MAX_DOWNLOAD),
            "the cached table stays as it was",
        ),
        ("a file of `--rules`", size(own.MAX_RULE_FILE), "exit 2"),
        (
            "choices in one of its phrases; phrases that they make",
            f"{rulebook.MAX_CHOICES}; {rulebook.MAX_SPELLINGS:,}",
            "exit 2",
        ),
        ("`rsip --sample`", rsip.MAX_SAMPLE, "exit 2"),
    )


def response_limits():
    return table(
        ("CNAMEs walked to explain a failure", dns.MAX_CNAMES, "the resolver's answer stands"),
        ("addresses tried for one host", browser.MAX_ADDRESSES, "the others are not dialled"),
        ("the status line and headers", size(messages.MAX_HEAD), "a site, and `complete` is false"),
        (
            "a body after inflation, also in an archive",
            size(messages.MAX_BODY),
            "cut, and `complete` is false",
        ),
        ("robots.txt", size(robots.MAX_ROBOTS_SIZE), "the whole lines before that count"),
        ("its redirects", robots.MAX_ROBOTS_REDIRECTS, "as if there were none"),
        ("its Crawl-delay", f"{robots.MAX_CRAWL_DELAY:g} s", "taken as that"),
        ("redirects of a page", redirects.MAX_REDIRECTS, "`redirect_loop`"),
        ("characters in a redirect's URL", browser.MAX_URL_LENGTH, "`bad_redirect`"),
        ("the delay of a refresh", f"{urls.MAX_DELAY_SECONDS} s", "it is no redirect"),
        (
            "framed pages; their depth",
            f"{read.MAX_FRAMES}; {front.MAX_FRAME_DEPTH}",
            "the rest are not fetched",
        ),
        ("requests after a visit's first page", browser.MAX_FURTHER_REQUESTS, "`too_slow`"),
        ("the time for those", f"{browser.FURTHER_TIMEOUTS} × `--timeout`", "`too_slow`"),
    )


def page_limits():
    return table(
        ("tags", tree.MAX_TAGS, "the page is read up to there"),
        ("nesting", tree.MAX_DEPTH, f"the page is read up to the next multiple of {tree.STEP_TAGS:,} tags"),
        ("unclosed formatting tags × all tags", tree.MAX_REOPENED, "the page is read up to there"),
        ("characters of attributes that unclosed links repeat", tree.MAX_COPIED, "the rest are not read"),
        ("shadow trees", tree.MAX_SHADOW_ROOTS, "the rest are not read"),
        ("characters of text", parsed.MAX_TEXT, "the rest is not in the content fingerprint"),
        ("characters of a title", read.MAX_TITLE_LENGTH, "cut"),
        ("characters of a banner", banner.MAX_LENGTH, "the rest is not parsed"),
        ("linked hosts", urls.MAX_LINKED_HOSTS, "the rest are not in `discovered.txt`"),
        ("links that a crawl reads", outline.MAX_LINKS, "the rest are not followed"),
        ("characters in a crawled URL", crawl.MAX_URL_LENGTH, "not followed"),
        ("forms", form_markup.MAX_FORMS, "the rest are not read"),
        ("fields of a form", form_markup.MAX_FIELDS, "hidden fields and tick boxes are dropped first"),
        ("options of a list", form_markup.MAX_OPTIONS, "the rest are not read"),
        ("characters of a label", form_markup.MAX_LABEL_LENGTH, "cut"),
        ("characters of a value", form_markup.MAX_VALUE_LENGTH, "cut"),
    )


def render_limits():
    return table(
        ("pages at a time", rendering.TABS, "the others wait"),
        ("requests of a page", rendering.MAX_REQUESTS, "the rest are turned down"),
        ("what they fetch", size(rendering.MAX_FETCHED), "the rest are turned down"),
        (
            "the browser's time for a page",
            f"{rendering.MAX_SECONDS:g} s",
            "`not_rendered`, if it is still empty",
        ),
        ("the wait for an empty page that asks for nothing", f"{rendering.WAIT_IF_EMPTY:g} s", "`blank`"),
        ("a page's script heap", f"{seal.MAX_SCRIPT_MB} MiB", "`not_rendered`"),
        ("the data of one of the browser's processes", f"{seal.MAX_PROCESS_MB:,} MiB", "`not_rendered`"),
        (
            "scripts that are kept for other pages",
            size(rendering.MAX_SHARED),
            "the least used is fetched again",
        ),
        ("pages of a visit that scripts lead through", rendering.MAX_OF_A_VISIT, "`not_rendered`"),
        ("pages of a crawl", rendering.MAX_OF_A_CRAWL, "the rest are read as they came"),
    )
