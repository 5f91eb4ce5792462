"""The runs in an output folder. All that it knows is in their own folders; a database only makes it quick."""

import re
from collections.abc import Iterable
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

from daqling._core import Error
from daqling.client import as_list
from daqling.format_versions import known_report
from daqling.run_list import notes
from daqling.run_list.changes import Change, compare
from daqling.run_list.database import Database
from daqling.run_list.entry import STATUSES, Entry, find_folders, read_entry, read_object
from daqling.run_list.notes import NoteError, annotate

__all__ = ["STATUSES", "Change", "Entry", "NoSuchRunError", "NoteError", "RunList", "annotate"]


class NoSuchRunError(Error, LookupError):
    """The number fits none of the folders, or several."""


class RunList:
    """Every call sees the folders as they are then. Any number of threads and processes may use one output folder."""

    def __init__(self, output: str | PathLike[str] = "runs") -> None:
        self.output = Path(output).absolute()
        self._database = Database(self.output)

    def runs(
        self,
        *,
        status: str | None = None,
        tags: str | Iterable[str] = (),
        name: str | None = None,
        search: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        below: int | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[Entry]:
        """The runs that pass all the filters given, highest number first.

        `name` is the topology's. `search` looks in comments, tags, problems and the reason for ending, in any case.
        A run must have started at `since` or later, and before `until`; a time without a zone is local.
        """
        if status is not None and status not in STATUSES:
            raise Error(f'There is no status "{status}". A run is one of: {", ".join(STATUSES)}.')
        conditions: list[tuple[str, object]] = [
            ("status = ?", status),
            ("name = ?", name),
            ("instr(words, ?)", search and search.casefold()),
            ("started >= ?", since and notes.iso_time(since)),
            ("started < ?", until and notes.iso_time(until)),
            ("run < ?", below),
            *(("? IN (SELECT value FROM json_each(entry, '$.tags'))", tag) for tag in as_list(tags)),
        ]
        return self._database.select([each for each in conditions if each[1] is not None], limit, offset)

    def folder(self, number: int) -> Path:
        """A folder whose name only begins with the run's, such as `run000007_good`, is found too."""
        usual = self.output / f"run{number:06}"
        if re.fullmatch(r"run\d{6,18}", usual.name) and usual.is_dir():
            return usual
        found = sorted(name for name, each in find_folders(self.output).items() if each == number)
        if not found:
            raise NoSuchRunError(f"There is no run {number} in {self.output}.")
        if len(found) > 1:
            raise NoSuchRunError(f"Run {number} has several folders: {', '.join(found)}. Name one {usual.name}.")
        return self.output / found[0]

    def get(self, number: int) -> Entry:
        return read_entry(self.folder(number), number)

    def report(self, number: int) -> dict[str, Any] | None:
        """None for a run that has not written one."""
        path = self.folder(number) / "report.json"
        return known_report(path, read_object(path)) if path.exists() else None

    def topology(self, number: int) -> dict[str, Any]:
        return read_object(self.folder(number) / "topology.json")

    def comment(self, number: int, text: str, author: str | None = None) -> None:
        if not text.strip():
            raise NoteError("The comment is empty.")
        annotate(self.folder(number), comment=text, author=author)

    def tag(self, number: int, *tags: str, author: str | None = None) -> None:
        annotate(self.folder(number), tags=tags, author=author)

    def untag(self, number: int, *tags: str, author: str | None = None) -> None:
        has = self.get(number)["tags"]
        if missing := [tag for tag in tags if tag.strip() not in has]:
            raise NoteError(f'Run {number} has no tag "{missing[0]}". It has: {", ".join(has) or "none"}.')
        notes.append(self.folder(number), [{"untag": tag.strip()} for tag in tags], author)

    def diff(self, before: int, after: int) -> list[Change]:
        """What changed in the topology, defaults included, from one run to another."""
        return compare(self.topology(before), self.topology(after))

    def rebuild(self) -> int:
        """Writes the database anew from the folders. Returns the number of runs."""
        return self._database.rebuild()
