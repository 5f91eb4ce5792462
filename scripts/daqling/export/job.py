"""An export under way: what its writer reads from the run, and what it has to tell."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from daqling import _core
from daqling.export.choice import Part
from daqling.export.request import Request, RequestError
from daqling.histograms import Snapshot
from daqling.hosts.names import without_replica
from daqling.records import Event, Kind, Record
from daqling.run import Run
from daqling.run_file import Stored, events_from

ABOUT = "daqling.json"
"""The name under which a file keeps `Job.about`."""

Progress = Callable[[float], None]
"""Hears the part that is done, from 0 to 1. What it raises ends the export."""

_LAYOUT_VERSION = 1
_BYTES_BETWEEN_REPORTS = 2**18
_RECORD_HEADER = 32


class Job:
    def __init__(
        self, run: Run, parts: list[Part], request: Request, path: Path, notes: list[str], progress: Progress | None
    ) -> None:
        self.run = run
        self.parts = parts
        self.request = request
        self.path = path
        """The empty file to write."""
        self.notes = notes
        self.counts: Counter[str] = Counter()
        self._progress = progress
        self._lacking: list[str] = []
        self._has_met_an_event = False
        # Hits are handled twice, as they are sorted.
        self._total = sum(self.stored_bytes(part) * (2 if part.content == "hits" else 1) for part in parts)
        self._done = self._reported = 0.0

    @property
    def damage(self) -> list[str]:
        return [*self.run.damage, *self._lacking]

    @property
    def run_number(self) -> int | None:
        number: int | None = self.run.files[0].description["run"]
        return number

    def stream(self, part: Part) -> dict[str, Any]:
        return self.run.streams[without_replica(part.modules[0])]

    def about(self) -> str:
        """Where the data are from, as JSON. It is to be taken last, when the damage is known."""
        request = self.request
        return json.dumps(
            {
                "layout_version": _LAYOUT_VERSION,
                "software": f"daqling-core {_core.version}",
                "run": self.run_number,
                "tables": list(self.counts),
                "selection": {
                    "sources": sorted(request.sources) or None,
                    "events": None if request.events is None else [request.events[0], request.events[-1]],
                    "snapshot": request.snapshot,
                },
                "damage": [*self.damage, *(line for file in self.run.files for line in file.part.recovered or [])],
                "report": self.run.report,
                "topology": self.run.topology,
                "streams": self.run.streams,
            }
        )

    def count(self, part: Part, table: str, rows: int) -> None:
        self.counts[f"{part.name}/{table}"] += rows

    def records(self, part: Part, kind: Kind) -> Iterator[Record]:
        """A record of hits may hold any source's, so only fragments are picked by source here."""
        sources = self.request.sources if kind == Kind.FRAGMENT else None
        for module in part.modules:
            for record in self.run.records(module):
                self.advance(_RECORD_HEADER + len(record.payload))
                if record.kind == kind and (not sources or record.source in sources):
                    yield record

    def events(self, part: Part) -> Iterator[Event]:
        """With the fragments of the sources that were asked for."""
        numbers, sources = self.request.events or range(2**64), self.request.sources
        for event in self.run.events(part.name, first=numbers[0], last=numbers[-1]):
            self._has_met_an_event = True
            self.advance(sum(_RECORD_HEADER + len(each.payload) for each in event.fragments + event.hit_records) or 1)
            if sources:
                event.fragments = [fragment for fragment in event.fragments if fragment.source in sources]
            yield event
        if self.request.events is None:
            self._note_strays(part)

    def snapshot(self, part: Part) -> Snapshot | None:
        """None if the run lacks it, and has other things to export."""
        try:
            return self.run.snapshot(part.name, self.request.snapshot)
        except _core.DamagedFileError:
            raise
        except _core.Error as error:
            text = f"{error}." + (" --snapshot N exports one." if "snapshot is number" in str(error) else "")
            if len(self.parts) == 1 or self.request.snapshot is not None:
                raise RequestError(text) from None
            self._lacking.append(text)
            return None

    def stored_bytes(self, part: Part) -> int:
        """By the index, and to a chunk if only some events are asked for."""
        total, numbers = 0, self.request.events
        for track in (track for module in part.modules for track in self.run.catalog.tracks(module)):
            pieces = self.run.pieces_of(track)
            pieces = events_from(pieces, numbers[0]) if numbers else pieces
            for chunk in (piece.chunk for piece in pieces if isinstance(piece, Stored)):
                if numbers and chunk.events and chunk.first_event > numbers[-1]:
                    break
                total += chunk.payload_bytes + _RECORD_HEADER * chunk.records
        return total

    def advance(self, stored_bytes: float) -> None:
        self._done += stored_bytes
        if self._progress and self._done - self._reported >= _BYTES_BETWEEN_REPORTS:
            self._reported = self._done
            self._progress(self._done / max(self._total, self._done))

    def finish(self) -> None:
        if (numbers := self.request.events) is not None and not self._has_met_an_event:
            stretch = f"{numbers[0]}" if numbers[0] == numbers[-1] else f"from {numbers[0]} to {numbers[-1]}"
            raise RequestError(f"{self.run.path} has no event {stretch}.")
        if self._progress:
            self._progress(1.0)

    @cached_property
    def _strays(self) -> Counter[str]:
        """By module, and by replica."""
        strays: Counter[str] = Counter()
        for name, module in self.run.report.get("modules", {}).items():
            count = module["counters"].get("late", 0) + module["counters"].get("duplicate", 0)
            strays.update(dict.fromkeys((name, without_replica(name)), count))
        return strays

    def _note_strays(self, part: Part) -> None:
        if strays := self._strays[part.name]:
            self.notes.append(
                f"{part.name} has put {strays:,} late or duplicate fragments into no event, so they are not exported. "
                "In Python, run.strays() has them."
            )
