"""A command's flags and its --config, from its record of options."""

import functools
import inspect
import json
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from webcensus.errors import InputError
from webcensus.options.declaring import Option, options_of

Command = Callable[..., None]

SurveyFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A survey's folder.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The survey's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def with_options(record: type) -> Callable[[Command], Command]:
    """Give a command the record's flags, and --config. Those that are given arrive in its `**options`."""
    options = options_of(record)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def called(*, config: Path | None, **arguments: Any) -> None:
            # --config has done its work, as the defaults of the other flags.
            for keyword, option in options.items():
                if arguments[keyword] is None:
                    del arguments[keyword]
                elif option.name.startswith("--no-"):
                    arguments[keyword] = not arguments[keyword]
            command(**arguments)

        config = typer.Option(
            metavar="FILE",
            help="TOML file of options; flags win.",
            is_eager=True,
            callback=lambda ctx, value: _load_config(ctx, value, options),
        )
        flags = {keyword: _flag(option) for keyword, option in options.items()}
        flags["config"] = Annotated[Path | None, config]
        signature = inspect.signature(command)
        own = [
            parameter
            for parameter in signature.parameters.values()
            if parameter.kind is not parameter.VAR_KEYWORD
        ]
        added = [
            inspect.Parameter(keyword, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for keyword, annotation in flags.items()
        ]
        called.__annotations__ = command.__annotations__ | flags
        vars(called)["__signature__"] = signature.replace(parameters=own + added)
        return called

    return decorate


def _flag(option: Option) -> Any:
    """A flag that is not given stays None, so that the defaults live below the command line."""
    flag = option.flag
    help = flag.help.removesuffix(".") + "; repeatable." if option.repeatable else flag.help
    if flag.default_text or (flag.default and option.kind is not bool):
        help += f"  [default: {flag.default_text or flag.default}]"
    kind: Any = list[str] if option.repeatable else option.kind
    metavar = flag.metavar or "|".join(flag.choices) or None
    return Annotated[kind | None, typer.Option(option.name, metavar=metavar, help=help, show_default=False)]


def _load_config(context: typer.Context, path: Path | None, options: dict[str, Option]) -> None:
    """Make a TOML file's values the defaults of the flags. One file serves all commands."""
    if path is None:
        return
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"--config {path}: {getattr(error, 'strerror', error)}") from None
    commands = getattr(context.find_root().command, "commands", {}).values()
    known = {name for command in commands for flag in command.params for name in flag.opts}
    flags = {name: flag for flag in context.command.params for name in flag.opts}
    context.default_map = {}
    for key, value in table.items():
        name = "--" + key.lower().replace("_", "-")
        if name not in known:
            raise InputError(
                f"--config {path}: {key!r} is no option; keys are flags' names, as in per-ip-rate = 2"
            )
        if name not in flags:
            continue
        flag = flags[name]
        option = options.get(str(flag.name))
        if option and not option.flag.in_config:
            continue
        values = value if isinstance(value, list) else [value]
        if name == "--table":
            values = [_table_as_json(table, path.parent) for table in values]
        if any(isinstance(one, dict | list) for one in values) or (len(values) != 1 and not flag.multiple):
            raise InputError(
                f"--config {path}: {key!r} takes {'a list of values' if flag.multiple else 'one value'}"
            )
        is_path = option.is_path if option else flag.metavar in ("DIR", "FILE")
        texts = [str(path.parent / str(one) if is_path else one) for one in values]
        context.default_map[str(flag.name)] = texts if flag.multiple else texts[0]


def _table_as_json(table: Any, folder: Path) -> str:
    """Its files, like all others, are relative to the config file."""
    if isinstance(table, dict) and (join := table.get("join")):
        files = join if isinstance(join, list) else [join]
        table["join"] = [str(folder / file) if isinstance(file, str) else file for file in files]
    return json.dumps(table, default=str)
