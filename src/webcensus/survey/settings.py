"""From the options that a command was given to those that it works with, beside what its folder remembers."""

import contextlib
import datetime
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from webcensus.errors import InputError
from webcensus.facts.core.registry import Registry, versions
from webcensus.net.options import NetworkOptions, RobotsMode, Scheme
from webcensus.observe.engine.workers import Pool, open_pool
from webcensus.options.commands import FactKeywords, NetworkKeywords, RunKeywords, WorkKeywords
from webcensus.options.declaring import (
    Option,
    Record,
    Resume,
    options_of,
    several,
    stored_options_of,
    with_defaults,
)
from webcensus.progress import log
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest
from webcensus.survey.exclusions import read_exclusions


@contextlib.contextmanager
def begin_or_resume(command: str, out: Path, given: WorkKeywords) -> Iterator[tuple[Folder, Pool]]:
    """The locked folder of a command that makes a survey, and its workers."""
    fresh = Manifest(command, datetime.date.today().isoformat(), versions=versions())
    with open_pool(given, out) as workers, Folder.claim(out, fresh) as folder:
        if folder.manifest.command != command:
            raise InputError(f"{out} was made by `{folder.manifest.command}`: give another --out")
        yield folder, workers


def resumed(
    record: type[Record], given: Mapping[str, Any], before: Mapping[str, Any], folder: Folder
) -> Record:
    """Every option of the record, refusing those that do not fit the work that was done with the values `before`."""
    inherited = {
        option.keyword: before[option.keyword]
        for option, stored in stored_options_of(record)
        if stored.inherited and option.keyword in before
    }
    settings = with_defaults(record, {**inherited, **given})
    for option, stored in stored_options_of(record):
        if stored.resume is Resume.FREE or not folder.has_begun(stored.once):
            continue
        old = before.get(option.keyword, option.default)
        old_rank, new_rank = stored.compared_by(old), stored.compared_by(settings[option.keyword])
        may_grow = stored.resume is Resume.MAY_GROW
        if _differ(old_rank, new_rank) and not (may_grow and new_rank > old_rank):
            was, now = _described(option, old), _described(option, settings[option.keyword])
            if was == now:  # files are not named
                was, now = f"with another {option.name}", "with this one"
            mend = "give as much or more" if may_grow else "keep to the first"
            raise InputError(
                f"{folder.path} was begun {was}, and cannot go on {now}: {mend}, or use another folder"
            )
    return settings


def _differ(old: object, new: object) -> bool:
    """A manifest gives a tuple back as a list."""
    return json.dumps(old) != json.dumps(new)


def _described(option: Option, value: object) -> str:
    words = option.words(value)
    return f"with {' '.join(words)}" if words else f"without {option.name}"


def stored_values(record: type[Record], settings: Record) -> dict[str, Any]:
    """What the manifest keeps of a command's own options. It keeps the network's apart."""
    keywords = [option.keyword for option, _ in stored_options_of(record)]
    return {keyword: settings[keyword] for keyword in keywords if keyword not in options_of(NetworkKeywords)}


def remember(record: type[Record], settings: Record, folder: Folder) -> None:
    """Store the options of the command that began the survey, and reopen the stages that a changed one redoes."""
    manifest = folder.manifest
    for option, stored in stored_options_of(record):
        if stored.redoes and _differ(
            manifest.settings.get(option.keyword, option.default), settings[option.keyword]
        ):
            folder.reopen(stored.redoes)
    manifest.settings |= stored_values(record, settings)


def stored_settings(manifest: Manifest) -> RunKeywords:
    """The options that a run was last given."""
    return with_defaults(RunKeywords, manifest.settings | manifest.network)


def network_options(given: NetworkKeywords, base: NetworkOptions | None = None) -> NetworkOptions:
    """`base` with the given options laid over it. Exclusions only ever add up."""
    network = _laid_over(base or NetworkOptions(), given)
    network = network.excluding(*read_exclusions(several(given.get("exclude", ()))))
    network.check()
    return network


def stored_network(manifest: Manifest) -> NetworkOptions:
    return _laid_over(NetworkOptions(), manifest.network)


def remember_network(network: NetworkOptions, manifest: Manifest) -> NetworkOptions:
    """Store the options, and give them with the exclusions that the survey already had."""
    stored = stored_network(manifest)
    network = network.excluding(stored.excluded_names, stored.excluded_ranges)
    manifest.network = asdict(network)
    return network


def _laid_over(base: NetworkOptions, values: Mapping[str, Any]) -> NetworkOptions:
    changes: dict[str, Any] = {}
    for field in fields(base):
        if field.name in values:
            value = values[field.name]
            changes[field.name] = tuple(value) if isinstance(value, list) else value
    network = replace(base, **changes)
    return replace(network, robots=RobotsMode(network.robots), scheme=Scheme(network.scheme))


def warn_without_contact(network: NetworkOptions) -> None:
    if not network.contact:
        log.warning("no --contact: server owners who see our requests cannot reach you")


def registry_of(given: FactKeywords) -> Registry:
    from webcensus.facts.core.own import load_registry

    facts: Any = given.get("facts", ())
    return load_registry(several(given.get("rules", ())), facts)
