"""What a system is configured from: a topology file, and the changes that operators have made to it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from daqling import _core


class Override(NamedTuple):
    assignment: str
    folder: Path
    """Where it was typed, and so where a path in it starts."""


@dataclass(frozen=True)
class Recipe:
    file: Path
    overrides: tuple[Override, ...] = ()

    @property
    def assignments(self) -> list[str]:
        return [override.assignment for override in self.overrides]

    def with_overrides(self, assignments: Iterable[str], folder: Path) -> "Recipe":
        """An override replaces an earlier one of the same setting."""
        every = (*self.overrides, *(Override(assignment, folder) for assignment in assignments))
        return Recipe(self.file, tuple({each.assignment.partition("=")[0]: each for each in every}.values()))

    def plan(self) -> _core.Plan:
        return _core.Plan(self.file, self.assignments, [override.folder for override in self.overrides])
