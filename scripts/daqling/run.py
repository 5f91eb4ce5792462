"""What a run has recorded."""

import heapq
import json
from collections.abc import Callable, Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daqling._core import Chunk, DamagedFileError, Error
from daqling.records import HIT_DTYPE, STORED_HIT_DTYPE, Event, Kind, Record, assemble_events, parse_records
from daqling.run_file import RunFile

_SUFFIXES = (".daq", ".daq.part")


def open(path: str | PathLike[str], *, skip_damage: bool = False) -> "Run":
    """Opens a run's folder, or one of its files. Nothing is read until it is asked for, and then piece by piece.

    Reading raises `DamagedFileError` when it comes to a damaged part, or to the end of a file that was never closed.
    With `skip_damage` it goes on, and `Run.damage` lists what was skipped.
    """
    return Run(Path(path), skip_damage=skip_damage)


class Run:
    """Made by `daqling.open`."""

    def __init__(self, path: Path, *, skip_damage: bool = False) -> None:
        if not path.exists():
            raise Error(f"there is no {path}")
        self.path = path
        self.folder = path if path.is_dir() else path.parent
        self.damage: list[str] = []
        self._skip_damage = skip_damage
        self.files: list[RunFile] = []
        for file in self._list_files() if path.is_dir() else [path]:
            try:
                self.files.append(RunFile(file))
            except DamagedFileError as error:
                self._on_damage(error)

    def __repr__(self) -> str:
        return f"daqling.open({str(self.path)!r})"

    @cached_property
    def report(self) -> dict[str, Any]:
        """The run's report. Empty if the run never ended, or if a file was moved away from its report."""
        report = self._read_report()
        return report if all(file.description["run"] == report.get("run") for file in self.files) else {}

    @property
    def topology(self) -> dict[str, Any]:
        """The topology as resolved."""
        topology: dict[str, Any] = (
            self.files[0].description["topology"]
            if self.files
            else json.loads((self.folder / "topology.json").read_bytes())
        )
        return topology

    @property
    def streams(self) -> dict[str, dict[str, Any]]:
        """For each module that was recorded, the description of its stream: content, clock, formats and sources."""
        return {stream["module"]: stream for file in self.files for stream in file.streams}

    def records(self, module: str | None = None) -> Iterator[Record]:
        """What was recorded from `module`, in the order in which it came; without a name, from each module in turn."""
        modules = self._modules(module, None)
        return (
            record
            for name in modules
            for record in self._stream(name)
            if record is not None and record.kind < Kind.WATERMARK
        )

    def events(self, module: str | None = None) -> Iterator[Event]:
        """The events by number: those of `module`, or of every builder that was recorded."""
        streams = [assemble_events(self._stream(name)) for name in self._event_modules(module)]
        return heapq.merge(*streams, key=lambda event: event.number)

    def event(self, number: int, module: str | None = None) -> Event:
        """One event. The chunks before it are passed over unread."""
        for name in self._event_modules(module):
            for event in assemble_events(self._stream(name, _from_event(number))):
                if event.number == number:
                    return event
                if event.number > number:
                    break
        raise Error(f"{self.path} has no event {number}")

    def hits(self, module: str | None = None, *, start: int = 0, end: int = 2**64) -> NDArray[np.void]:
        """The hits by time, source and channel: all of them, or those that begin from tick `start` up to `end`."""
        stored = bytearray()
        for name in self._modules(module, ("hits",)):
            # A record has the time of its earliest hit. Its others begin within the stream's delay of that.
            for record in self._stream(name, _within(start - self.streams[name]["delay"], end)):
                if record is not None and record.kind == Kind.HITS:
                    stored += record.payload
        hits = np.frombuffer(stored, STORED_HIT_DTYPE)
        hits = hits[(hits["time_start"] >= max(start, 0)) & (hits["time_start"] < end)].astype(HIT_DTYPE)
        return hits[np.lexsort((hits["channel"], hits["source"], hits["time_start"]))]

    def _read_report(self) -> dict[str, Any]:
        path = self.folder / "report.json"
        try:
            report: dict[str, Any] = json.loads(path.read_bytes())
        except FileNotFoundError:
            return {}
        except ValueError as error:
            self._on_damage(DamagedFileError(f"{path} is damaged: {error}"))
            return {}
        return report

    def _list_files(self) -> list[Path]:
        # Copies from a Mac bring a hidden "._" twin of each file.
        found = {
            file.name: file
            for file in self.folder.iterdir()
            if file.name.endswith(_SUFFIXES) and not file.name.startswith(".")
        }
        if not found and not (self.folder / "topology.json").exists():
            runs = sorted(self.folder.glob("run[0-9]*"))
            raise Error(f"{self.folder} is not a run's folder." + (f" Did you mean {runs[-1]}?" if runs else ""))
        for entry in self._read_report().get("files", []):
            file = self.folder / entry["path"]
            if file.name in found or not file.name.endswith(_SUFFIXES):
                continue
            if file.exists():
                found[file.name] = file
            else:
                self._on_damage(DamagedFileError(f"{file} is in the report, but it is not there"))
        return [found[name] for name in sorted(found)]

    def _on_damage(self, error: DamagedFileError) -> None:
        if not self._skip_damage:
            raise error
        if str(error) not in self.damage:
            self.damage.append(str(error))

    def _modules(self, module: str | None, contents: tuple[str, ...] | None) -> list[str]:
        names = [name for name, stream in self.streams.items() if contents is None or stream["content"] in contents]
        if module is not None and module not in names:
            what = contents[0] if contents else "records"
            raise Error(f'{self.path} has no {what} of "{module}". It has those of: {", ".join(names) or "no module"}')
        return names if module is None else [module]

    def _event_modules(self, module: str | None) -> list[str]:
        builders = self._modules(None, ("events",)) if module is None else []
        return builders or self._modules(module, ("events", "answers"))

    def _stream(self, module: str, wanted: Callable[[Chunk], bool] = lambda _: True) -> Iterator[Record | None]:
        """None stands for a damaged part. Each source comes from one recorder, however many took it."""
        recorders: dict[str, list[RunFile]] = {}
        for file in self.files:
            if any(stream["module"] == module for stream in file.streams):
                recorders.setdefault(file.description["recorder"], []).append(file)
        shares = {name: files[0].share_of(module) for name, files in recorders.items()}
        taken: set[int] = set()
        for name in sorted(recorders, key=lambda name: (shares[name].sampled, bool(shares[name].sources))):
            for file in recorders[name]:
                index = [stream["module"] for stream in file.streams].index(module)
                for data in file.read(_of_stream(index, wanted), self._on_damage):
                    if data is None:
                        yield None
                    else:
                        yield from (record for record in parse_records(data) if record.source not in taken)
            if not shares[name].sources:
                return
            taken |= shares[name].sources


def _of_stream(index: int, wanted: Callable[[Chunk], bool]) -> Callable[[Chunk], bool]:
    return lambda chunk: chunk.stream == index and wanted(chunk)


def _within(start: int, end: int) -> Callable[[Chunk], bool]:
    return lambda chunk: chunk.records > 0 and chunk.latest >= start and chunk.earliest < end


def _from_event(number: int) -> Callable[[Chunk], bool]:
    reached = False

    def wanted(chunk: Chunk) -> bool:
        nonlocal reached
        reached = reached or (chunk.events > 0 and chunk.first_event + chunk.events > number)
        return reached

    return wanted
