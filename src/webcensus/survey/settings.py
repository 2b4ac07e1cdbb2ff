"""From the options that a command was given to those that it works with, beside what its folder remembers."""

import contextlib
import datetime
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from webcensus.errors import InputError
from webcensus.facts.core.registry import Registry, versions
from webcensus.names.exclusions import read_exclusions
from webcensus.names.stand_ins import Eraser
from webcensus.net.options import NetworkOptions, RobotsMode, Scheme
from webcensus.observe.engine.workers import Pool, open_pool
from webcensus.options.commands import (
    FactKeywords,
    NetworkKeywords,
    PreviousKeywords,
    RunKeywords,
    WorkKeywords,
)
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
from webcensus.rulefiles import OwnRules
from webcensus.store.folder import Folder
from webcensus.store.kept_rules import keep_rules, kept_rules, lacks_its_rules, without_its_rules
from webcensus.store.manifest import Manifest
from webcensus.store.opening import open_to_write
from webcensus.store.opt_outs import OptOuts
from webcensus.store.stages import mark_pending
from webcensus.store.tables import VISITS


@contextlib.contextmanager
def begin_or_resume(
    command: str, out: Path, given: WorkKeywords, *, repairs: bool = True
) -> Iterator[tuple[Folder, Pool]]:
    """The locked folder of a command that makes a survey, and its workers."""
    fresh = Manifest(command, datetime.date.today().isoformat(), versions=versions())
    with (
        open_pool(given, out) as workers,
        open_to_write(out, repairs=command if repairs else None, fresh=fresh) as folder,
    ):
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
    """Put the options in the manifest, and reopen the stages that a changed one redoes. The caller saves it."""
    manifest = folder.manifest
    for option, stored in stored_options_of(record):
        if stored.redoes and _differ(
            manifest.settings.get(option.keyword, option.default), settings[option.keyword]
        ):
            mark_pending(manifest, stored.redoes)
    manifest.settings |= stored_values(record, settings)


def stored_settings(manifest: Manifest) -> RunKeywords:
    """The options that a run was last given."""
    return with_defaults(RunKeywords, manifest.settings | manifest.network)


def network_options(given: NetworkKeywords, base: NetworkOptions | None = None) -> NetworkOptions:
    """`base` with the given options laid over it. Exclusions only ever add up."""
    network = _laid_over(base or NetworkOptions(), given)
    found = read_exclusions(several(given.get("exclude", ())))
    if found.faults:
        raise InputError(found.faults[0])
    network = network.excluding(found.names, found.ranges)
    network.check()
    return network


def stored_network(manifest: Manifest) -> NetworkOptions:
    return _laid_over(NetworkOptions(forgotten=tuple(manifest.forgotten)), manifest.network)


def remember_network(network: NetworkOptions, manifest: Manifest) -> NetworkOptions:
    """Store the options, and give them with the exclusions that the survey already had."""
    stored = stored_network(manifest)
    network = network.excluding(stored.excluded_names, stored.excluded_ranges)
    manifest.network = asdict(network)
    del manifest.network["forgotten"]
    return replace(network, forgotten=stored.forgotten)


def remember_exclusions(network: NetworkOptions, manifest: Manifest) -> None:
    """Of the network options that a command after the run is given, only these outlast it."""
    remember_network(
        stored_network(manifest).excluding(network.excluded_names, network.excluded_ranges), manifest
    )


def previous_manifests(given: PreviousKeywords) -> list[Manifest]:
    return [Folder.open(Path(path)).manifest for path in several(given.get("previous", ())) if path]


def take_over_opt_outs(manifest: Manifest, previous: Sequence[Manifest]) -> None:
    """Add those of earlier surveys, and their erasures. The caller saves the manifest."""
    manifests = [manifest, *previous]
    manifest.forgotten = list(dict.fromkeys(entry for each in manifests for entry in each.forgotten))
    found = OptOuts().with_those_of(manifests)
    if previous and (found.names or found.ranges):
        manifest.network |= {"excluded_names": sorted(found.names), "excluded_ranges": sorted(found.ranges)}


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


def with_kept_rules(folder: Folder, registry: Registry) -> Registry:
    """A command that is given no rules has those of its folder. Given ones lose its forgotten names, as its own did."""
    if not registry.rules.rows:
        return replace(registry, rules=kept_rules(folder))
    erased = Eraser(folder.manifest.forgotten).text(json.dumps(registry.rules.rows, ensure_ascii=False))
    return replace(registry, rules=OwnRules(json.loads(erased))) if folder.manifest.forgotten else registry


def adopt_registry(folder: Folder, registry: Registry, *, finished: bool) -> None:
    """Keep the user's rules, and record the names of their facts. A finished survey stays with its own."""
    manifest = folder.manifest
    rules = sorted(registry.rules.rows)
    facts = [own.declaration.name for own in registry.own]
    if finished:
        stamped = {fact.name: fact.version for fact in folder.hosts().facts if fact.version}
        given = {fact.declaration.name: fact.declaration.version for fact in registry.facts}
        changed = [
            name for name in given if (name in stamped or name in facts) and stamped.get(name) != given[name]
        ]
        if changed and (facts or registry.rules != kept_rules(folder)):
            log.warning(
                f"{folder.path} is finished, so it keeps what it has for {', '.join(changed)}: "
                "`webcensus analyse` applies other rules and facts"
            )
        return
    require_registry(folder, registry)
    keep_rules(folder, registry.rules)
    manifest.rules = rules
    manifest.facts = facts


def require_registry(folder: Folder, registry: Registry) -> None:
    """Refuse to add visits without the user's rules and facts that the others were read with."""
    manifest = folder.manifest
    facts = {own.declaration.name for own in registry.own}
    if not folder.files(VISITS):
        return
    if lacks_its_rules(folder) and not registry.rules.rows:
        raise without_its_rules(folder)
    if lacking := [f"--facts ({name})" for name in manifest.facts if name not in facts]:
        raise InputError(f"{folder.path} was read with {', '.join(lacking)}: give the same again")
