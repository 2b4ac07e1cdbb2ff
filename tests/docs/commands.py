"""docs/reference/commands.md, from the same declarations as `--help`."""

import inspect
import re

import typer

from webcensus.cli.main import app
from webcensus.options.commands import NetworkKeywords, StyleKeywords
from webcensus.options.declaring import options_of

_PYTHON_TYPE = re.compile(r" <(?:list\[)?(?:str|path)\]?>$", re.IGNORECASE)


def leaves(group=None, words="webcensus"):
    """Each command, by the words that call it."""
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from leaves(command, f"{words} {name}")
        else:
            yield f"{words} {name}", command


def table(command, parameters):
    records = [each.get_help_record(typer.Context(command)) for each in parameters]
    rows = [f"| `{flag}` | {' '.join(meaning.split())} |" for flag, meaning in escaped(records)]
    return "\n".join(["| argument | meaning |", "|---|---|", *rows])


def escaped(records):
    return [[_PYTHON_TYPE.sub("", cell).replace("|", r"\|") for cell in record] for record in records]


# By the anchor of the table in which they stand once.
SHARED = {"network": options_of(NetworkKeywords).keys(), "report": options_of(StyleKeywords).keys()}


def commands():
    parts = []
    for words, command in leaves():
        names = {parameter.name for parameter in command.params}
        groups = [group for group, keywords in SHARED.items() if keywords <= names]
        shared = {keyword for group in groups for keyword in SHARED[group]}
        usage = " ".join([words, *command.collect_usage_pieces(typer.Context(command))])
        parts += [f"## {words.removeprefix('webcensus ')}", f"    {usage}", inspect.cleandoc(command.help)]
        parts.append(
            table(command, [parameter for parameter in command.params if parameter.name not in shared])
        )
        if groups:
            parts.append(
                f"It also takes the {' and the '.join(f'[{name} options](#{name}-options)' for name in groups)}."
            )
    return "\n\n".join(parts)


def _shared(group):
    run = dict(leaves())["webcensus run"]
    return table(run, [parameter for parameter in run.params if parameter.name in SHARED[group]])


def network_options():
    return _shared("network")


def report_options():
    return _shared("report")
