"""The chunks of run files, and which of them a search needs."""

import json
import math
from array import array
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from daqling import _core


class Stored(NamedTuple):
    """A chunk that has not been read yet."""

    reader: _core.ChunkReader
    chunk: _core.Chunk


Piece = Stored | _core.Damage

_MOST_STREAMS_WALKED = 8


class _Directory:
    """Where a file lists the chunks of each stream, from one pass. It takes 8 bytes for each chunk."""

    def __init__(self, part: _core.Part) -> None:
        self._part = part
        self._stamp = _stamp_of(part.path)
        self._places: defaultdict[int, array[int]] = defaultdict(lambda: array("Q"))
        self._damage: list[tuple[float, _core.Damage]] = []
        """Each with the offset of the chunk that follows it."""
        cursor = _core.ChunkCursor(part.path)
        while chunk := cursor.next():
            self._damage += [(chunk.offset, damage) for damage in cursor.take_damage()]
            self._places[chunk.stream].append(cursor.place)
        self._damage += [(math.inf, damage) for damage in cursor.take_damage()]

    def is_current(self) -> bool:
        return self._stamp is not None and self._stamp == _stamp_of(self._part.path)

    def pieces(self, stream: int) -> Iterator[Piece]:
        reader = _core.ChunkReader(self._part.path)
        ahead = deque(self._damage)
        passed = -1
        for place in self._places.get(stream, ()):
            chunk = reader.recall(place)
            if chunk is None or chunk.stream != stream:  # The file has changed there, so it is walked again.
                self._stamp = None
                again = pieces_of([self._part], stream)
                yield from (each for each in again if not isinstance(each, Stored) or each.chunk.offset > passed)
                return
            while ahead and ahead[0][0] <= chunk.offset:
                yield ahead.popleft()[1]
            yield Stored(reader, chunk)
            passed = chunk.offset
        yield from (damage for _, damage in ahead)


def _stamp_of(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None  # Opening it will say why.
    return status.st_ino, status.st_size, status.st_mtime_ns


class RunFile:
    """Holds no descriptor between reads, so a run may have any number of files."""

    def __init__(self, catalog: _core.Catalog, part: _core.Part) -> None:
        self._catalog = catalog
        self.part = part
        self.path = part.path
        self._walked: set[int] = set()
        self._directory: _Directory | None = None

    @cached_property
    def description(self) -> dict[str, Any]:
        description: dict[str, Any] = json.loads(self._catalog.description_of(self.part))
        return description

    @property
    def streams(self) -> list[dict[str, Any]]:
        streams: list[dict[str, Any]] = json.loads(self._catalog.description_of(self.part))["streams"]
        return streams

    def pieces(self, stream: int) -> Iterator[Piece]:
        """As `pieces_of`. That passes over the chunks of all streams, so it serves only the first few that are read."""
        if len(self._walked) < _MOST_STREAMS_WALKED or stream in self._walked:
            self._walked.add(stream)
            return pieces_of([self.part], stream)
        if self._directory is None or not self._directory.is_current():
            self._directory = _Directory(self.part)
        return self._directory.pieces(stream)


def unbroken_series(files: Iterable[RunFile]) -> list[list[RunFile]]:
    """The parts that follow on each other. After a failed write, an event goes on from one to the next."""
    series: list[list[RunFile]] = []
    due = None
    for file in files:
        if (file.part.recorder, file.part.number) != due:
            series.append([])
        series[-1].append(file)
        due = (file.part.recorder, file.part.number + 1)
    return series


def verdicts_of(files: Iterable[RunFile]) -> Iterator[tuple[RunFile, _core.Verdict]]:
    """Checks every byte of each."""
    for series in unbroken_series(files):
        yield from zip(series, _core.verify_files([file.path for file in series], len(series[0].streams)), strict=True)


def pieces_of(parts: Iterable[_core.Part], stream: int | None = None) -> Iterator[Piece]:
    """The chunks of one stream or of all, and the damage between them: from the index, or else by a walk."""
    for part in parts:
        cursor = _core.ChunkCursor(part.path)
        while True:
            chunk = cursor.next()
            yield from cursor.take_damage()
            if chunk is None:
                break
            if stream is None or chunk.stream == stream:
                yield Stored(cursor, chunk)


def overlaps(chunk: _core.Chunk, start: int, end: int) -> bool:
    return max(chunk.earliest, start) <= min(chunk.latest, end - 1)


def records_within(pieces: Iterable[Piece], start: int, end: int) -> Iterator[Piece]:
    return (piece for piece in pieces if not isinstance(piece, Stored) or overlaps(piece.chunk, start, end))


def events_from(pieces: Iterator[Piece], number: int) -> Iterator[Piece]:
    """From the last chunk in which that event may open. Numbers rise, but may have gaps."""
    held: list[Piece] = []
    for piece in pieces:
        if not isinstance(piece, Stored):
            held.append(piece)
        elif piece.chunk.events and piece.chunk.first_event >= number:
            yield from held if piece.chunk.first_event > number else ()
            yield piece
            yield from pieces
            return
        elif piece.chunk.events:
            held = [piece]
        elif piece.chunk.earliest <= piece.chunk.latest:
            held.append(piece)
    yield from held


def events_within(pieces: Iterable[Piece], start: int, end: int) -> Iterator[Piece | None]:
    """The chunks in which an event of that time may close, each with those since its opening. None marks a leap."""
    held: list[Piece | None] = []
    for piece in pieces:
        if not isinstance(piece, Stored) or overlaps(piece.chunk, start, end):
            yield from held
            held = []
            yield piece
        elif piece.chunk.events:
            held = [None, piece]
        elif piece.chunk.earliest <= piece.chunk.latest:
            held.append(piece)
    if held:
        yield None
