"""`analyse`: every fact again from what a survey has stored, with no network.

The visits are made again on their stored pages, into a table of their own that a stopped analysis goes on with.
Only when all are done do `readings` and then `hosts` change, each by one rename.
"""

import json
from pathlib import Path

from webcensus.erasures import is_stand_in_sql
from webcensus.errors import InputError
from webcensus.estimators.audit.categories import keep_category_chances
from webcensus.facts.core.declaration import Declaration
from webcensus.facts.core.registry import Registry
from webcensus.observe.archives.stored import HAS_PAGE, VISITS_WITH_PAGES, stored_pages
from webcensus.observe.engine.workers import open_pool
from webcensus.observe.visit.reading import ERASED, READ_BY
from webcensus.options.commands import AnalyseKeywords
from webcensus.options.declaring import several
from webcensus.outcomes import DOUBTED
from webcensus.progress import Progress, log
from webcensus.rulefiles import digest_of
from webcensus.store.database import Cut, by_slices, literal, literals, scalar
from webcensus.store.folder import Folder
from webcensus.store.holdings import Loss
from webcensus.store.kept_rules import keep_rules, lacks_its_rules, without_its_rules
from webcensus.store.opening import open_to_write
from webcensus.store.stale import watching_deep_frame
from webcensus.store.tables import (
    ANALYSIS_VISITS,
    READINGS,
    VISITS,
    Findings,
    Stamp,
    VisitState,
    with_all_versions,
)
from webcensus.survey import networks, rendering
from webcensus.survey.derive.hosts import derive
from webcensus.survey.settings import registry_of, with_kept_rules

MOST_IN_DOUBT = 0.1  # of the sites


def analyse_survey(path: Path, given: AnalyseKeywords, progress: Progress) -> None:
    databases = networks.databases(several(given.get("ip_db", ())))
    registry = registry_of(given)
    has_own_rules = given.get("own_rules", True)
    if registry.rules.rows and not has_own_rules:
        raise InputError("--rules gives rules and --no-rules drops them: give one of the two")
    with open_pool(given, path) as workers, open_to_write(path, finished=True, repairs="analyse") as folder:
        manifest = folder.manifest
        carried = _facts_to_carry(folder, registry, several(given.get("without", ())))
        if carried and READINGS.name in folder.being_made_again:
            raise _without_readings(folder)
        if has_own_rules:
            registry = with_kept_rules(folder, registry)
            if lacks_its_rules(folder) and not registry.rules.rows:
                raise without_its_rules(folder)
        basis = digest_of([registry.declared(in_visit=True), folder.last_part(VISITS)])
        if manifest.analysis != basis:
            folder.drop_analysis()
            manifest.analysis = basis
            folder.save()
        stored_pages(folder).visit_again(registry, workers, progress)
        rendering.read_again(folder, registry, workers)
        keep_category_chances(folder)  # before the categories, which are its strata, can change
        all_read = _write_readings(folder, registry)
        keep_rules(folder, registry.rules)
        networks.locate(folder, databases, progress)
        manifest.rules = sorted({*registry.rules.rows, *([] if all_read else manifest.rules)})
        manifest.facts = [fact.name for fact in (*(own.declaration for own in registry.own), *carried)]
        with watching_deep_frame(folder):
            derive(folder, registry, progress, carried)
        folder.drop_analysis()


def _without_readings(folder: Folder) -> InputError:
    """They can be made again only from all the pages, and with the code of each fact."""
    return Loss(None, folder.file(READINGS.name)).refusal(folder.manifest)


def _facts_to_carry(folder: Folder, registry: Registry, without: tuple[str, ...]) -> list[Declaration]:
    """A user's facts whose code is not given keep their values, since a folder never names code to load."""
    given = {fact.declaration.name for fact in registry.facts}
    others = {fact.name: fact for fact in folder.hosts().facts if fact.name not in given}
    if unknown := sorted({*without} - others.keys()):
        raise InputError(
            f"--without {unknown[0]}: the facts that can be dropped are {', '.join(others) or 'none'}"
        )
    carried = [fact for name, fact in others.items() if name not in without]
    for fact in carried:
        log.warning(
            f"the fact {fact.name} keeps its values: give its --facts, or drop it with --without {fact.name}"
        )
    return carried


def _write_readings(folder: Folder, registry: Registry) -> bool:
    """Put the new findings in place of the old. A site whose pages are not stored keeps its own.

    If such sites are few, their findings count only while their rules are the survey's, and are otherwise in doubt.
    If they are many, the survey has two versions of a fact that has changed. It gives whether they are few.
    """
    with folder.connect(writer=True) as db:
        is_erased = f"""contains(facts, '"{ERASED}"') OR {is_stand_in_sql("host")}"""
        erased = f"(FROM {VISITS_WITH_PAGES} WHERE {is_erased})"
        db.execute(f"""
            CREATE VIEW fresh AS SELECT host, {", ".join(Findings._fields)}
            FROM {ANALYSIS_VISITS.name} ANTI JOIN {erased} USING (host)
            WHERE state = '{VisitState.DONE}' AND headers NOTNULL
        """)
        sites = scalar(db, f"SELECT count(*) FROM {VISITS_WITH_PAGES} ANTI JOIN {erased} USING (host)")
        unread = sites - scalar(db, f"SELECT count(*) FROM {VISITS_WITH_PAGES} SEMI JOIN fresh USING (host)")
        if unread and READINGS.name in folder.being_made_again:
            raise _without_readings(folder)
        are_few: bool = unread <= sites * MOST_IN_DOUBT
        if unread:
            fate = "are in doubt where the rules have changed" if are_few else "keep their categories"
            log.warning(
                f"{folder.path} has no pages for {unread:,} of its {sites:,} sites: they {fate}, and "
                "get only the facts that DNS and headers give"
            )
        if unread == sites:
            return not unread
        read_by = {fact.name: fact.versions for fact in folder.facts_of_visits()}
        marked = f"json_merge_patch({literal(json.dumps({READ_BY: read_by}))}, coalesce(facts, '{{}}'))::TEXT"
        select = f"""
            WITH read AS (
                FROM some_old SEMI JOIN some_fresh USING (host)
                WHERE state = '{VisitState.DONE}' AND outcome NOT IN {literals(DOUBTED)}
            )
            SELECT * REPLACE (if({are_few} AND {HAS_PAGE}, {marked}, facts) AS facts)
            FROM some_old ANTI JOIN read USING (host)
            UNION ALL BY NAME
            -- The values of a user's facts whose code is not given stay beside the new ones.
            SELECT read.* EXCLUDE ({", ".join(Findings._fields)}), some_fresh.* EXCLUDE (host, facts),
                   json_merge_patch(
                       coalesce(read.facts, '{{}}'), '{{"{READ_BY}": null}}', coalesce(some_fresh.facts, '{{}}')
                   )::TEXT AS facts
            FROM read JOIN some_fresh USING (host)
        """
        cuts = {"some_old": Cut("visits", "host"), "some_fresh": Cut("fresh", "host")}
        source = by_slices(db, folder.rows(VISITS), lambda: select, **cuts)
        fresh = {fact.name: fact for fact in registry.declared(in_visit=True)}
        older = [fact for fact in folder.facts_of_visits() if not are_few or fact.name not in fresh]
        facts = with_all_versions([*older, *fresh.values()])
        stamp = Stamp(tuple(facts), last_part=folder.last_part(VISITS))
        folder.write(db, READINGS.name, f"FROM {source}", stamp)
    return are_few
