"""How near `deep --sizes` comes to the number of records, on lab databases that state no total."""

import tempfile
from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import Any

import webcensus
from webcensus.lab import Lab, World
from webcensus.lab.deep.database import TOPICS, Counts, Database, SiteLanguage
from webcensus.lab.deep.portal import Portal, database_form

RECORDS = (100, 1000, 5000)


def main() -> None:
    world, truth = World(), dict[str, int]()
    for n, (records, counts, topic, language) in enumerate(
        product(RECORDS, (Counts.HITS, Counts.NONE), TOPICS[:5], SiteLanguage)
    ):
        label = f"site{n}"
        portal = Portal(1, label, language)
        portal.pages["/"].forms.append(
            database_form(Database(label, topic, language, records, counts, style=n))
        )
        world.add(f"{label}.test", f"127.1.{n}.1", portal.site())
        truth[f"{label}.test"] = records
    with tempfile.TemporaryDirectory() as folder, Lab(world, record=False) as lab:
        listed, out = Path(folder, "names.txt"), Path(folder, "out")
        listed.write_text("\n".join(truth))
        options: dict[str, Any] = lab.options | {
            "per_ip_rate": 1000,
            "contact": "the benchmark",
            "report": False,
        }
        webcensus.run(listed, out, **options)
        sized = webcensus.deep(out, sizes=True, **options).query("FROM databases WHERE records NOTNULL")
    shares = defaultdict(list)
    for row in sized.to_pylist():
        shares[row["evidence"], truth[row["host"]]].append(row["records"] / truth[row["host"]])
    print("| evidence | records | databases sized | the figure as a share of the truth |\n|---|--:|--:|--:|")
    for (evidence, records), found in sorted(shares.items()):
        print(f"| `{evidence}` | {records:,} | {len(found)} | {min(found):.2f} to {max(found):.2f} |")


if __name__ == "__main__":
    main()
