"""A survey's copy of the user's rules. They are data, so a folder may hold them, as it never holds code."""

import json

import msgspec

from webcensus.errors import InputError, require_damage
from webcensus.facts.category.rulebook import TEMPLATES
from webcensus.rulefiles import OwnRules
from webcensus.store.folder import Folder
from webcensus.store.holdings import RULES, Loss
from webcensus.store.hosts import CategoryLabel


def kept_rules(folder: Folder) -> OwnRules:
    path = folder.path / RULES
    if not path.exists() and RULES not in (folder.manifest.files or ()):
        return OwnRules()
    try:
        return OwnRules(msgspec.json.decode(path.read_bytes(), type=dict[str, list[dict[str, str]]]))
    except (OSError, ValueError, msgspec.DecodeError) as error:
        require_damage(path, error)
        raise Loss(None, path).refusal(folder.manifest) from None


def labels_beyond_rules(folder: Folder) -> set[CategoryLabel]:
    """Those of its audit that can be set aside. One that `analyse` was given as a rule holds all the same."""
    labels = set(folder.hosts().labels)
    rows = kept_rules(folder).rows.get(TEMPLATES.path.stem, ()) if labels else ()
    ruled = {(row["template"], row["category"]) for row in rows}
    return {label for label in labels if (label.key, label.category) not in ruled}


def keep_rules(folder: Folder, rules: OwnRules) -> None:
    """In place of those that it had. The caller names them in the manifest."""
    if lacks_its_rules(folder) or kept_rules(folder).digest != rules.digest:
        with folder.writing(folder.path / RULES) as draft:
            draft.write_text(json.dumps(rules.rows, indent=1, ensure_ascii=False), encoding="utf-8")


def lacks_its_rules(folder: Folder) -> bool:
    """Whether it was read with rules of which it has no copy, as before release 0.3."""
    return bool(folder.manifest.rules) and not (folder.path / RULES).exists()


def without_its_rules(folder: Folder) -> InputError:
    files = ", ".join(f"{name}.tsv" for name in folder.manifest.rules)
    return InputError(
        f"{folder.path} was read with --rules ({files}), and has no copy of them: give the same again, "
        "which it then keeps, or drop them with `webcensus analyse --no-rules`"
    )
