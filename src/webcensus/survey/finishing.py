"""What runs and imports have in common around their visits: the user's rules and facts, and the last stages."""

from webcensus.errors import InputError
from webcensus.facts.core.registry import Registry
from webcensus.progress import Progress, log
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage
from webcensus.store.tables import NETWORKS, VISITS
from webcensus.survey import networks
from webcensus.survey.derive.hosts import derive, write_hosts


def adopt_registry(folder: Folder, registry: Registry, *, finished: bool) -> None:
    """Record the user's rules and facts. A survey that goes on needs those that it was begun with."""
    manifest = folder.manifest
    rules = sorted(registry.rules.rows)
    facts = [own.declaration.name for own in registry.own]
    if finished:
        stamped = {fact.name: fact.version for fact in folder.hosts().facts if fact.version}
        given = {fact.declaration.name: fact.declaration.version for fact in registry.facts}
        changed = [
            name for name in given if (name in stamped or name in facts) and stamped.get(name) != given[name]
        ]
        if changed and (rules or facts):
            log.warning(
                f"{folder.path} is finished, so it keeps what it has for {', '.join(changed)}: "
                "`webcensus analyse` applies other rules and facts"
            )
        return
    lacking = [f"--rules ({name}.tsv)" for name in manifest.rules if name not in rules]
    lacking += [f"--facts ({name})" for name in manifest.facts if name not in facts]
    if lacking and folder.files(VISITS):
        raise InputError(f"{folder.path} was read with {', '.join(lacking)}: give the same again")
    manifest.rules, manifest.facts = rules, facts


def finish(folder: Folder, registry: Registry, databases: networks.Databases, progress: Progress) -> None:
    """Make `hosts`. In a survey that has it, a new address database changes the networks and no other fact."""
    networks.locate(folder, databases, progress)
    if not folder.manifest.is_done(Stage.DERIVE):
        derive(folder, registry, progress)
    elif (hosts := folder.hosts()).stamp.hashes != folder.stamp(folder.file(NETWORKS.name)).hashes:
        columns = ", ".join(f"networks.{name} AS {name}" for name in NETWORKS.schema.names[1:])
        with folder.connect(writer=True) as db:
            select = (
                f"SELECT hosts.* REPLACE ({columns}) FROM hosts LEFT JOIN networks ON networks.ip = hosts.ip"
            )
            write_hosts(folder, db, select, hosts.facts)
