"""The parts of the manual that are made from the code. Run this module to rewrite them."""

import re
from pathlib import Path

from tests.docs.commands import commands, flags_only, shared_options
from tests.docs.limits import input_limits, page_limits, render_limits, response_limits, tuning
from webcensus.outcomes import Outcome

DOCS = Path(__file__).parents[2] / "docs"


def outcomes():
    def table(title, could_not_tell):
        rows = [f"| `{kind}` | {kind.meaning} |" for kind in Outcome if kind.could_not_tell == could_not_tell]
        return "\n".join([f"| {title} | meaning |", "|---|---|", *rows])

    return table("verdict", False) + "\n\n" + table("could not tell", True)


MAKERS = (
    commands,
    shared_options,
    flags_only,
    outcomes,
    input_limits,
    response_limits,
    page_limits,
    render_limits,
    tuning,
)
PARTS = {part.__name__: part for part in MAKERS}


def regenerated(page):
    def fill(match):
        return f"<!-- {match[1]} -->\n{PARTS[match[1]]()}\n<!-- /{match[1]} -->"

    return re.sub(r"<!-- (\w+) -->.*?<!-- /\1 -->", fill, page.read_text(), flags=re.DOTALL)


if __name__ == "__main__":
    for page in DOCS.rglob("*.md"):
        page.write_text(regenerated(page))
