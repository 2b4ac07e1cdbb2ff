"""The only code that dials out: DNS, HTTP, the address guard, pacing and robots.txt."""
