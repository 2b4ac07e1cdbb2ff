"""A survey that has begun, and whose `--previous` has since forgotten one of its names."""

from collections import defaultdict
from pathlib import Path

from webcensus.erasures import Erasures
from webcensus.options.commands import ForgetKeywords, PreviousKeywords
from webcensus.options.declaring import with_defaults
from webcensus.store.database import stream
from webcensus.store.folder import MANIFEST, Folder
from webcensus.survey.settings import previous_manifest


def forget_as_previous(out: Path, given: PreviousKeywords) -> None:
    """It is erased here too, under the same stand-in, before the survey goes on."""
    previous = previous_manifest(given)
    if previous is None or not (out / MANIFEST).exists():
        return
    folder = Folder.open(out)
    erasures = Erasures(set(previous.forgotten) - set(folder.manifest.forgotten))
    if not erasures:
        return
    from webcensus.erasure.forgetting import forget_names

    met = """
        SELECT host FROM names UNION SELECT unnest(cnames) FROM answers UNION SELECT unnest(discovered) FROM visits
    """
    with folder.connect() as db:
        hosts = list(stream(db, f"FROM ({met}) WHERE {erasures.covers_sql('host')}"))
    by_key = defaultdict(set)
    for name, key in filter(None, map(erasures.of, hosts)):
        by_key[key].add(name)
    for key, names in by_key.items():
        forget_names(out, sorted(names), with_defaults(ForgetKeywords, {}), key)
