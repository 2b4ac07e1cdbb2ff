"""Clean surveys, each made once and from the one whose recipe is a command shorter."""

import hashlib
import pickle
import shutil
from pathlib import Path
from typing import NamedTuple

from harness.sequences.commands import Command, Setting
from harness.sequences.contents import files_in, sites_with_pages
from harness.sequences.figures import Figures, read_figures
from harness.sequences.model import Recipe
from harness.sequences.processes import give
from harness.shortcuts import filled_once


class Reference(NamedTuple):
    figures: Figures
    pages: set[str]


class References:
    """Processes share the results. The folders are each one's own, since their URLs have its lab's ports."""

    def __init__(self, setting: Setting, own: Path, shared: Path) -> None:
        self._setting, self._own, self._shared = setting, own, shared

    def of(self, recipe: Recipe) -> Reference:
        def fill(folder: Path) -> None:
            survey = self.folder(recipe)
            pages = sites_with_pages(files_in(survey), self._setting.web.marks)
            (folder / "reference").write_bytes(pickle.dumps(Reference(read_figures(survey), pages)))

        folder = filled_once(self._shared / f"figures-{_name(recipe)}", fill)
        reference: Reference = pickle.loads((folder / "reference").read_bytes())
        return reference

    def folder(self, commands: Recipe) -> Path:
        """The survey that these commands make. It is not to be changed."""

        def fill(folder: Path) -> None:
            if commands[:-1]:
                shutil.copytree(self.folder(commands[:-1]), folder / "survey")
            self._give(commands[-1], folder / "survey")

        return filled_once(self._own / _name(commands), fill) / "survey"

    def _give(self, command: Command, survey: Path) -> None:
        command.prepare(self._setting, survey)
        ending = give(command.words(self._setting, survey))
        assert not ending.status, f"`{command}` failed on a clean survey, with {ending}"


def _name(recipe: Recipe) -> str:
    return hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]
