"""What rendering may cost. They stand apart, since Playwright may not be installed."""

TABS = 6  # pages at a time
MAX_REQUESTS = 100  # of one page
MAX_FETCHED = 20 * 2**20  # bytes, for one page
MAX_SECONDS = 45.0  # for one page in the browser, with the waits, which are longer on a busy machine
WAIT_IF_EMPTY = 10.0  # seconds since its last request, for a timer to draw a page
MAX_SHARED = 64 * 2**20  # bytes of scripts that are kept for other pages
MAX_OF_A_VISIT, MAX_OF_A_CRAWL = 3, 10  # pages
