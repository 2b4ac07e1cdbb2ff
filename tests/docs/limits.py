"""The tables of docs/reference/limits.md, with the values that the code has."""

from webcensus import unpacking
from webcensus.deepweb import crawl, rsip
from webcensus.deepweb.sizing import records as sizing
from webcensus.deepweb.sizing import task as sizing_task
from webcensus.facts import ipdb
from webcensus.facts.category import read, rulebook
from webcensus.facts.core import limits as fact_limits
from webcensus.facts.core import own
from webcensus.facts.software import read as banner
from webcensus.names import layout, records, source, workbooks
from webcensus.net import dns, link, messages, pacer, robots
from webcensus.observe.archives import sources
from webcensus.observe.controls import crowds, everywhere
from webcensus.observe.engine import rounds, task_worker
from webcensus.observe.render import seal
from webcensus.observe.resolving import passes
from webcensus.observe.visit import browser, front, redirects
from webcensus.page import outline, parsed, tree, urls
from webcensus.page.forms import markup as form_markup
from webcensus.store import pages
from webcensus.survey import networks


def size(count):
    unit, name = next(it for it in ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB")) if count >= it[0])
    return f"{count // unit} {name}"


def table(titles, *rows):
    def line(cells):
        return "| " + " | ".join(f"{cell:,}" if isinstance(cell, int) else cell for cell in cells) + " |"

    return "\n".join([line(titles), "|" + "---|" * len(titles), *map(line, rows)])


def input_limits():
    return table(
        ("what", "limit"),
        ("characters in a line of a list", layout.MAX_LINE),
        ("layers of compression, or of WACZ files", unpacking.MAX_LAYERS),
        ("an xlsx or ods file, unpacked", size(workbooks.MAX_UNPACKED)),
        ("memory for reading a workbook or a Parquet file", size(workbooks.MAX_MEMORY)),
        ("CPU time for that", f"{workbooks.MAX_SECONDS} s, and 10 s for each MB"),
        ("its rows as text, beyond 64 MiB", f"{workbooks.MAX_GROWTH:,} × the file"),
        ("such a file that is compressed again, or piped", size(source.MAX_COPY)),
        ("rows for each byte of a Parquet file", source.MAX_ROWS_PER_BYTE),
        ("a record of JSON", f"{records.MAX_VALUES:,} values, {records.MAX_CHARACTERS:,} characters"),
        ("keys of JSON or Parquet", f"{records.MAX_KEYS:,}, nested {records.MAX_DEPTH} deep"),
        ("a WACZ or ARC file, unpacked, beyond 64 MiB", f"{sources.MAX_GROWTH} × the file"),
        ("an address database, unpacked", size(ipdb.MAX_UNPACKED)),
        ("characters in a line of one", ipdb.MAX_LINE),
        ("the download of `ip-db update`", size(networks.MAX_DOWNLOAD)),
        ("a file of `--rules`", size(own.MAX_RULE_FILE)),
        ("a phrase in one", f"{rulebook.MAX_CHOICES} choices, {rulebook.MAX_SPELLINGS:,} spellings"),
        ("`rsip --sample`", rsip.MAX_SAMPLE),
    )


def response_limits():
    return table(
        ("what", "limit", "past it"),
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
        ("its Crawl-delay, for a front page", f"{browser.MAX_VISIT_DELAY:g} s", "taken as that"),
        ("its Crawl-delay, for all else", f"{pacer.MAX_PAUSE:g} s", "not asked for, and `throttled`"),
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
        ("what", "limit"),
        ("tags", f"{tree.MAX_TAGS:,}, nested {tree.MAX_DEPTH} deep"),
        ("unclosed formatting tags × all tags", tree.MAX_REOPENED),
        ("characters of attributes that unclosed links repeat", tree.MAX_COPIED),
        ("shadow trees", tree.MAX_SHADOW_ROOTS),
        ("characters of text", parsed.MAX_TEXT),
        ("characters of a title", read.MAX_TITLE_LENGTH),
        ("characters of a server's banner", banner.MAX_LENGTH),
        ("linked hosts for `discovered.txt`", urls.MAX_LINKED_HOSTS),
        ("links that a crawl reads", f"{outline.MAX_LINKS:,}, of {crawl.MAX_URL_LENGTH} characters"),
        ("forms", form_markup.MAX_FORMS),
        ("fields of a form", form_markup.MAX_FIELDS),
        ("options of a list", form_markup.MAX_OPTIONS),
        ("characters of a field's label", form_markup.MAX_LABEL_LENGTH),
        ("characters of its value", form_markup.MAX_VALUE_LENGTH),
    )


def render_limits():
    return table(
        ("what", "limit", "past it"),
        ("pages at a time", seal.TABS, "the others wait"),
        ("requests of a page", seal.MAX_REQUESTS, "the rest are turned down"),
        ("what they fetch", size(seal.MAX_FETCHED), "the rest are turned down"),
        (
            "the browser's time for a page",
            f"{seal.MAX_SECONDS:g} s",
            "`not_rendered`, if it is still empty",
        ),
        ("the wait for an empty page that asks for nothing", f"{seal.WAIT_IF_EMPTY:g} s", "`blank`"),
        ("a page's script heap", f"{seal.MAX_SCRIPT_MB} MiB", "`not_rendered`"),
        ("the data of one of the browser's processes", f"{seal.MAX_PROCESS_MB:,} MiB", "`not_rendered`"),
        (
            "scripts that are kept for other pages",
            size(seal.MAX_SHARED),
            "the least used is fetched again",
        ),
        ("pages of a visit that scripts lead through", seal.MAX_OF_A_VISIT, "`not_rendered`"),
        ("pages of a crawl", seal.MAX_OF_A_CRAWL, "the rest are read as they came"),
    )


def tuning():
    return table(
        ("what", "value"),
        ("look-ups at once", f"{passes.IN_FLIGHT}, rising to `--concurrency`"),
        ("passes over the names that do not resolve", f"up to {passes.MOST_PASSES}"),
        (
            "the wait for a failing resolver",
            f"{dns.OUTAGE_LIMIT:g} s, or {dns.FIRST_CONTACT_LIMIT:g} s if it never answered",
        ),
        ("suffixes that are tried for a wildcard", passes.MOST_SUFFIXES),
        ("the pause on an address before second tries", f"{task_worker.SECOND_TRY_AFTER:g} s"),
        (
            "refused connections until a port is taken for closed",
            f"{pacer.MAX_REFUSALS}, for {pacer.CLOSED_FOR:g} s",
        ),
        ("time-outs in a row until a port is left for second tries", pacer.MAX_STALLS),
        ("silent addresses in a row until we doubt our link", link.SPIKE),
        (
            "like results that make an `outage`",
            f"{everywhere.NEARLY_ALL:.0%}, in {everywhere.MANY_NETWORKS} networks",
        ),
        (
            "refused names that make an address `all_forbidden`",
            f"{crowds.NEARLY_ALL:.0%}, and {crowds.MANY_UNRELATED} unrelated ones",
        ),
        (
            f"the first trial of a list of {rounds.PILOT_FROM:,} names or more",
            f"{rounds.PILOT_ADDRESSES:,} addresses",
        ),
        ("similar URLs that a crawl fetches", crawl.MAX_ALIKE),
        ("unanswered requests that end a crawl", crawl.MAX_FAILURES),
        ("databases of a site that `--sizes` asks", sizing_task.MAX_DATABASES),
        ("requests to each", sizing.MAX_QUERIES),
        ("requests for a site's sitemaps", sizing_task.MAX_SITEMAP_REQUESTS),
        (
            "the time for a fact of your own",
            f"{fact_limits.MAX_SECONDS:g} s a site, {fact_limits.MAX_FIRST_SECONDS:g} s for the first",
        ),
        (
            "the disk space that a run plans for",
            f"{pages.TABLE_BYTES // 1000} kB a name, {pages.PAGE_BYTES // 1000} kB a visit",
        ),
        ("a reader's wait for the page store", f"{pages.READERS_PATIENCE:g} s"),
    )
