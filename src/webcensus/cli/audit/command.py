"""The command's options. It hands over to the audit that `--of` names."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from webcensus.cli.options import SurveyFolder
from webcensus.errors import InputError


class Subject(StrEnum):
    DEEP = "deep"
    CATEGORY = "category"


def audit(
    folder: SurveyFolder,
    file: Annotated[Path | None, Argument(metavar="FILE", help="The edited CSV, to take its labels.")] = None,
    imported: Annotated[Path | None, Option("--import", metavar="FILE", help="The same as FILE.")] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Where to write the sample. Default: DIR/audit.csv, or DIR/audit-category.csv.",
        ),
    ] = None,
    labels: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            max=1_000_000,
            help="The size of the sample; remembered. Default: about 600 families, or 400 sites for categories.",
        ),
    ] = None,
    of: Annotated[
        Subject, Option(case_sensitive=False, help="What to check: the deep web, or the categories of pages.")
    ] = Subject.DEEP,
    templates: Annotated[
        int | None,
        Option(
            metavar="N",
            min=0,
            max=10_000,
            help="With --of category: how many of the heaviest templates come first; remembered. Default: 50.",
        ),
    ] = None,
) -> None:
    """Hand out a sample of sites for a person to label, or take the labels back and correct the estimate."""
    from webcensus.cli.audit import categories, deep

    if sum(each is not None for each in (file, imported, out)) > 1:
        raise InputError("give one file: --out to hand the sample out, or FILE to take it back")
    edited = file or imported
    if of is Subject.CATEGORY and edited:
        categories.take_back(folder, edited, templates, labels)
    elif of is Subject.CATEGORY:
        categories.hand_out(folder, out or folder / "audit-category.csv", templates, labels)
    elif templates is not None:
        raise InputError("--templates is for the audit of categories: add --of category")
    elif edited:
        deep.take_back(folder, edited, labels)
    else:
        deep.hand_out(folder, out or folder / "audit.csv", labels)
