"""What a run has recorded."""

import heapq
import json
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from daqling._core import Catalog, Damage, DamagedFileError, Error, Track
from daqling.format_versions import known_report
from daqling.histograms import Snapshot, assemble_shares, join_replicas
from daqling.hosts.names import without_replica
from daqling.hosts.run_files import RunFiles
from daqling.records import (
    HIT_DTYPE,
    STORED_HIT_DTYPE,
    Break,
    Event,
    Flag,
    Kind,
    Record,
    assemble_events,
    find_strays,
    join_streams,
    parse_records,
    sorted_hits,
)
from daqling.run_file import Piece, RunFile, Stored, events_from, events_within, records_within

if TYPE_CHECKING:
    from daqling.export import Exported

_END = 2**64
_MISTIMED = int(Flag.MISTIMED)
_REPORT_KEYS: dict[str, Any] = {
    **dict.fromkeys(("name", "status", "started", "ended_because"), str),
    **dict.fromkeys(("problems", "remarks", "links"), list),
    "seconds": int | float,
    "modules": dict,
}


def open(path: str | PathLike[str], *, skip_damage: bool = False) -> "Run":
    """Opens a run's folder, or one of its files. Nothing is read until it is asked for, and then piece by piece.

    Reading raises `DamagedFileError` when it comes to a damaged part, or to the end of a file that was never closed.
    With `skip_damage` it goes on, and `Run.damage` lists what was skipped. Files that are still on other hosts count
    as damage, which shows at once.
    """
    return Run(Path(path), skip_damage=skip_damage)


class Run:
    """Made by `daqling.open`."""

    def __init__(self, path: Path, *, skip_damage: bool = False) -> None:
        self.catalog = Catalog(path)
        self.path = path
        self.folder = path if path.is_dir() else path.parent
        self.damage: list[str] = []
        self._listed_damage: set[str] = set()
        self._skip_damage = skip_damage
        self.files = [RunFile(self.catalog, part) for part in self.catalog.parts()]
        self._file_of = {(file.part.recorder, file.part.number): file for file in self.files}
        self.elsewhere: str | None = None
        """What it says if some of its files have not been fetched from their hosts."""
        explained = self._look_for_other_hosts() if path.is_dir() else set()
        for damage in self.catalog.damage():
            if damage.text.partition(" is in the report, but ")[0].rpartition("/")[2] not in explained:
                self._on_damage(damage)

    def __repr__(self) -> str:
        return f"daqling.open({str(self.path)!r})"

    @cached_property
    def report(self) -> dict[str, Any]:
        """The run's report. Empty if the run never ended, or if a file was moved away from its report."""
        path = self.folder / "report.json"
        try:
            report = known_report(path, json.loads(path.read_bytes()))
            runs = {description["run"] for description in self._descriptions.values()}
            if not runs <= {report["run"], None}:
                return {}
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            return {}
        if key := _wrong_key(report):
            self._lack(f'{path} is damaged: its "{key}" is missing or wrong')
            return {}
        return report

    @property
    def topology(self) -> dict[str, Any]:
        """The topology as resolved."""
        topology: dict[str, Any] = (
            self.files[0].description["topology"]
            if self.files
            else json.loads((self.folder / "topology.json").read_bytes())
        )
        return topology

    @cached_property
    def streams(self) -> dict[str, dict[str, Any]]:
        """For each module that was recorded, the description of its stream: content, clock, formats and sources."""
        shares: dict[str, list[dict[str, Any]]] = {}
        for description in self._descriptions.values():
            for stream in description["streams"]:
                shares.setdefault(without_replica(stream["module"]), []).append(stream)
        return {name: join_streams(name, each) for name, each in shares.items()}

    def records(self, module: str | None = None, *, start: int = 0, end: int = _END) -> Iterator[Record]:
        """What was recorded from `module`, in the order in which it came; without a name, from each module in turn.

        With `start` or `end`, only the records with a timestamp from the one up to the other.
        """
        modules = self._modules(module, None)
        return (record for name in modules for record in self._records(name, start, end))

    def events(
        self, module: str | None = None, *, first: int = 0, last: int = _END, start: int = 0, end: int = _END
    ) -> Iterator[Event]:
        """The events by number: those of `module`, or of every builder that was recorded.

        `first` and `last` limit their numbers, both included, and `start` up to `end` their timestamps.
        """
        streams = []
        for track in self._event_tracks(module):
            pieces = self.pieces_of(track)
            pieces = events_from(pieces, first) if first > 0 else pieces
            wanted = events_within(pieces, start, end) if start > 0 or end < _END else pieces
            groups = self._descriptions[track.parts[0].recorder]["streams"][track.stream]["groups"]
            sources = [source for group in groups for source in group["sources"]]
            streams.append(assemble_events(self._read(wanted), first, last, sources))
        merged = heapq.merge(*streams, key=lambda item: item if isinstance(item, int) else item.number)
        return (event for event in merged if isinstance(event, Event) and start <= event.timestamp < end)

    def event(self, number: int, module: str | None = None) -> Event:
        """One event, found by the index."""
        for event in self.events(module, first=number, last=number):
            return event
        raise Error(f"{self.path} has no event {number}")

    def strays(self, module: str | None = None) -> Iterator[Record]:
        """The fragments that a builder has put into no event, because they were late or duplicates."""
        tracks = self._event_tracks(module)
        return (record for track in tracks for record in find_strays(self._read(self.pieces_of(track))))

    def hits(self, module: str | None = None, *, start: int = 0, end: int = _END) -> NDArray[np.void]:
        """The hits by time, source and channel: all of them, or those that begin from tick `start` up to `end`."""
        stored = bytearray()
        for name in self._modules(module, ("hits",)):
            # A record has the time of its earliest hit. Its others begin within the stream's delay of that.
            for record in self._records(name, start - self.streams[without_replica(name)]["delay"], end):
                if record.kind == Kind.HITS:
                    stored += record.payload
        hits = np.frombuffer(stored, STORED_HIT_DTYPE)
        return sorted_hits(hits[(hits["time_start"] >= max(start, 0)) & (hits["time_start"] < end)].astype(HIT_DTYPE))

    def histogram(self, module: str | None = None, *, channels: range | None = None) -> NDArray[np.uint32]:
        """A histogram's final counts as [channel, class, bin]: of all channels, or of a stretch of them."""
        return self.snapshot(module).counts(channels)

    def snapshots(self, module: str | None = None) -> Iterator[Snapshot]:
        """The tables that a histogram has written whole, in order. The last is the final one, if the run has that."""
        name = self._histogram_module(module)
        return self._snapshots(name, [self._records_of(track, 0, _END) for track in self.catalog.tracks(name)])

    def snapshot(self, module: str | None = None, number: int | None = None) -> Snapshot:
        """One of them. Without a number, the final one."""
        name = self._histogram_module(module)
        if number is None:
            # It has the latest time, so the index spares us the snapshots before it.
            ends = [self._records_of(track, self._latest_time(track), _END) for track in self.catalog.tracks(name)]
            for snapshot in self._snapshots(name, ends):
                if snapshot.final:
                    return snapshot
        seen = []
        for snapshot in self.snapshots(name):
            if snapshot.final if number is None else snapshot.number == number:
                return snapshot
            seen.append(snapshot.number)
        what = "final table" if number is None else f"snapshot {number}"
        instead = f"Its last whole snapshot is number {seen[-1]}" if seen else "It has no whole snapshot"
        raise Error(f'{self.path} lacks the {what} of "{name}", or a part of it. {instead}')

    def plots(self, module: str | None = None) -> dict[str, dict[str, dict[str, Any]]]:
        """The monitoring plots as they were at the end, by module and name: `x`, `y`, `x_label` and `y_label`."""
        path = self.folder / "plots.json"
        if not self.report or not path.exists():
            return {}
        try:
            return {
                owner: {
                    name: {**plot, "x": np.array(plot["x"], float), "y": np.array(plot["y"], float)}
                    for name, plot in plots.items()
                }
                for owner, plots in json.loads(path.read_bytes()).items()
                if module in (None, owner, without_replica(owner))
            }
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DamagedFileError(f"{path} is damaged: {error}") from None

    def export(
        self,
        to: str | PathLike[str],
        *,
        format: str | None = None,
        what: str | Iterable[str] = (),
        modules: str | Iterable[str] = (),
        sources: Iterable[int] = (),
        events: range | None = None,
        snapshot: int | None = None,
        force: bool = False,
        progress: Callable[[float], None] | None = None,
    ) -> "Exported":
        """Writes a file for other tools, as `daq export` does with these options. `progress` hears from 0 up to 1."""
        from daqling.export import export_run
        from daqling.export.request import Request, names

        request = Request(format, names(what), names(modules), frozenset(map(int, sources)), events, snapshot, force)
        return export_run(self, Path(to), request, progress)

    def pieces_of(self, track: Track) -> Iterator[Piece]:
        """A track's chunks, unread, and the damage between them."""
        for part in track.parts:
            yield from self._file_of[part.recorder, part.number].pieces(track.stream)

    def _histogram_module(self, module: str | None) -> str:
        names = self._modules(module, ("histograms",))
        if len(names) != 1:
            raise Error(f"{self.path} has " + (f"several histograms: {', '.join(names)}" if names else "no histogram"))
        return names[0]

    def _latest_time(self, track: Track) -> int:
        chunks = (piece.chunk for piece in self.pieces_of(track) if isinstance(piece, Stored))
        return max((chunk.latest for chunk in chunks if chunk.records), default=0)

    def _snapshots(self, module: str, tracks: list[Iterator[Record]]) -> Iterator[Snapshot]:
        shares = heapq.merge(*map(assemble_shares, tracks), key=lambda share: (share.final, share.number))
        return join_replicas(shares, None if module == without_replica(module) else 1)

    @cached_property
    def _descriptions(self) -> dict[str, dict[str, Any]]:
        """By recorder."""
        recorders = dict.fromkeys(file.part.recorder for file in self.files)
        return {recorder: json.loads(self.catalog.description(recorder)) for recorder in recorders}

    def _look_for_other_hosts(self) -> set[str]:
        """Returns the names of the files whose absence this accounts for."""
        if any(file.part.recovered is not None for file in self.files):
            return set()  # What it lacked is among the losses that `daq recover` has noted.
        try:
            files = RunFiles(self.folder)
        except DamagedFileError as error:
            self._lack(str(error))
            return set()
        self.elsewhere = files.still_elsewhere()
        if self.elsewhere:
            self._lack(self.elsewhere)
        return files.names_accounted_for()

    def _on_damage(self, damage: Damage) -> None:
        self._lack(damage.text)

    def _lack(self, text: str) -> None:
        if not self._skip_damage:
            raise DamagedFileError(text)
        if len(self._listed_damage) != len(self.damage):  # The caller has changed the list.
            self._listed_damage = set(self.damage)
        if text not in self._listed_damage:
            self._listed_damage.add(text)
            self.damage.append(text)

    def _modules(self, module: str | None, contents: tuple[str, ...] | None) -> list[str]:
        def fits(name: str) -> bool:
            return name in self.streams and (contents is None or self.streams[name]["content"] in contents)

        if module is None:
            return list(filter(fits, self.streams))
        if not (fits(without_replica(module)) and self.catalog.tracks(module)):
            what, names = contents[0] if contents else "records", ", ".join(filter(fits, self.streams))
            raise Error(f'{self.path} has no {what} of "{module}". It has those of: {names or "no module"}')
        return [module]

    def _event_tracks(self, module: str | None) -> list[Track]:
        builders = self._modules(None, ("events",)) if module is None else []
        names = builders or self._modules(module, ("events", "answers"))
        return [track for name in names for track in self.catalog.tracks(name)]

    def _records(self, module: str, start: int, end: int) -> Iterator[Record]:
        shares = [self._records_of(track, start, end) for track in self.catalog.tracks(module)]
        content = self.streams[without_replica(module)]["content"]
        if content == "decisions":
            return heapq.merge(*shares, key=lambda record: record.sequence)
        if content in ("fragments", "hits"):
            return heapq.merge(*shares, key=_turn_in_time)
        return (record for share in shares for record in share)

    def _records_of(self, track: Track, start: int, end: int) -> Iterator[Record]:
        left_out, markers = track.left_out, int(Kind.WATERMARK)
        for data in self._read(records_within(self.pieces_of(track), start, end)):
            for record in () if isinstance(data, Break) else parse_records(data):
                if record.kind < markers and start <= record.timestamp < end and record.source not in left_out:
                    yield record

    def _read(self, pieces: Iterable[Piece | None]) -> Iterator[bytes | Break]:
        for piece in pieces:
            if piece is None:
                yield Break.LEAP
            elif isinstance(piece, Stored):
                data = piece.reader.read(piece.chunk)
                for damage in piece.reader.take_damage():
                    self._on_damage(damage)
                yield Break.LOSS if data is None else data
            else:
                self._on_damage(piece)
                if not piece.harmless:
                    yield Break.LOSS


def _wrong_key(report: dict[str, Any]) -> str | None:
    """Of those that its readers rely on."""
    for key, kind in _REPORT_KEYS.items():
        if not isinstance(report.get(key), kind):
            return key
    if not all(isinstance(each, dict) and "counters" in each for each in report["modules"].values()):
        return "modules"
    return None if report["status"] in ("clean", "lossy", "failed") else "status"


def _turn_in_time(record: Record) -> tuple[int, int]:
    """A time that cannot be trusted must not hold back the records behind it."""
    return 0 if record.flags & _MISTIMED else record.timestamp, record.source
