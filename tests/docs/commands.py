"""docs/reference/commands.md, from the same declarations as `--help`."""

import inspect
import re
from collections import Counter

import typer

from webcensus.cli.main import app
from webcensus.options import commands as records
from webcensus.options.declaring import options_of

_PYTHON_TYPE = re.compile(r" <(?:list\[)?(?:str|path)\]?>$", re.IGNORECASE)
# A command that has a whole group names it in place of its options.
GROUPS = {
    "network": options_of(records.NetworkKeywords).keys() - options_of(records.WorkKeywords).keys(),
    "report": options_of(records.StyleKeywords).keys(),
    "fact": options_of(records.FactKeywords).keys(),
}


def leaves(group=None, words="webcensus"):
    """Each command, by the words that call it."""
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from leaves(command, f"{words} {name}")
        else:
            yield f"{words} {name}", command


def _line(command, parameter):
    flag, meaning = parameter.get_help_record(typer.Context(command))
    return f"- `{_PYTHON_TYPE.sub('', flag)}`: {' '.join(meaning.split())}"


def _lines(command):
    """Each parameter's line, by its keyword."""
    return {parameter.name: _line(command, parameter) for parameter in command.params}


def _groups_of(command):
    return [group for group, keywords in GROUPS.items() if keywords <= _lines(command).keys()]


def _ungrouped(command):
    grouped = {keyword for group in _groups_of(command) for keyword in GROUPS[group]}
    lines = (line for keyword, line in _lines(command).items() if keyword not in grouped)
    return list(dict.fromkeys(lines))


def _common():
    """The options that mean the same to three commands or more."""
    counts = Counter(line for _, command in leaves() for line in _ungrouped(command))
    return [
        line
        for line, count in counts.items()
        if count >= 3 and line.startswith("- `--") and "[required]" not in line
    ]


def _flag(line):
    return re.match(r"- `([\w-]+)", line)[1]


def _listed(items):
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def commands():
    """An option is explained once: among the shared ones, or else at the first command that has it."""
    common, first_of, parts = _common(), {}, []
    for words, command in leaves():
        name = words.removeprefix("webcensus ")
        usage = " ".join([words, *command.collect_usage_pieces(typer.Context(command))[1:]])
        own, borrowed = [], {}
        also = [f"the [{group} options](#{group}-options)" for group in _groups_of(command)]
        for line in _ungrouped(command):
            if line in common:
                also.append(f"`{_flag(line)}`")
            elif not line.startswith("- `--"):
                own.append(line.removesuffix(" [required]"))
            elif first_of.setdefault(line, name) != name:
                borrowed.setdefault(first_of[line], []).append(f"`{_flag(line)}`")
            else:
                own.append(line)
        notes = [f"It takes {_listed(flags)} as `{other}` does." for other, flags in borrowed.items()]
        if also:
            notes.append(f"It also takes {_listed(also)}.")
        parts += [f"### {name}", f"    {re.sub('[{}]', '', usage)}", inspect.cleandoc(command.help)]
        parts += filter(None, ["\n".join(own), " ".join(notes)])
    return "\n\n".join(parts)


def shared_options():
    run = _lines(dict(leaves())["webcensus run"])
    parts = ["### Common options", "\n".join(_common())]
    for group, keywords in GROUPS.items():
        parts += [
            f"### {group.capitalize()} options",
            "\n".join(line for keyword, line in run.items() if keyword in keywords),
        ]
    return "\n\n".join(parts)


def flags_only():
    """The options that a config file cannot set."""
    parts = []
    for words, _ in leaves():
        name = words.removeprefix("webcensus ")
        record = getattr(records, f"{name.capitalize()}Keywords", None)
        options = options_of(record).values() if record else ()
        if flags := [option.name for option in options if not option.flag.in_config]:
            parts.append(f"`{name} {' '.join(flags)}`")
    return _listed(parts) + "."
