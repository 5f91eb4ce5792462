"""Records and events as Python objects. docs/run-files.md has the layouts."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum, IntFlag

import numpy as np
from numpy.typing import NDArray

_HEADER = struct.Struct("<IHHIIQQ")
_WINDOW = struct.Struct("<QQ")
_MISSING = struct.Struct("<II")

_HIT_FIELDS = [
    ("time_start", "<u8"),
    ("source", "<u4"),
    ("channel", "<u4"),
    ("samples_over", "<u2"),
    ("samples_to_peak", "<u2"),
    ("adc_peak", "<u2"),
    ("adc_integral", "<u4"),
    ("flags", "<u2"),
]
HIT_DTYPE = np.dtype(_HIT_FIELDS)
STORED_HIT_DTYPE = np.dtype(
    {
        "names": [name for name, _ in _HIT_FIELDS],
        "formats": [number for _, number in _HIT_FIELDS],
        "offsets": [0, 8, 12, 16, 18, 20, 24, 22],
        "itemsize": 32,
    }
)


class Kind(IntEnum):
    """What a record is. Kinds from WATERMARK on are markers, which are neither counted nor given to users."""

    FRAGMENT = 1
    HITS = 2
    DECISION = 3
    WATERMARK = 128
    ABSENCE = 129
    EVENT_OPEN = 130
    EVENT_CLOSE = 131


class Flag(IntFlag):
    """The bits of `Record.flags`."""

    DUPLICATE = 1
    REORDERED = 2
    RESYNC = 4
    MISTIMED = 8
    LATE = 16
    INCOMPLETE = 32
    CUT = 64


class Absence(IntEnum):
    """Why a source does not cover an event's window. From LOST on, data were lost."""

    NOT_STARTED = 1
    ENDED = 2
    RESYNC = 3
    PRESCALED = 4
    LOST = 16
    SILENT = 17
    NO_ANSWER = 18


@dataclass(slots=True)
class Record:
    """One record. A fragment's payload is its packet, unchanged."""

    kind: int
    flags: int
    source: int
    span: int
    sequence: int
    timestamp: int
    payload: memoryview = field(repr=False)


@dataclass(slots=True)
class Event:
    """What the sources gave for one decision."""

    number: int
    timestamp: int
    window: tuple[int, int]
    """From this tick up to, but not including, that one."""
    complete: bool = False
    cut: bool = False
    """Incomplete only because a source started, ended or was reset."""
    reasons: dict[int, Absence] = field(default_factory=dict)
    """For each missing source, why."""
    fragments: list[Record] = field(default_factory=list, repr=False)
    """By source and sequence."""
    hit_records: list[Record] = field(default_factory=list, repr=False)

    @property
    def hits(self) -> NDArray[np.void]:
        """The hits that overlap the window, by time, source and channel. Empty unless a buffer was given hits."""
        hits = np.frombuffer(b"".join(record.payload for record in self.hit_records), STORED_HIT_DTYPE)
        return hits[np.lexsort((hits["channel"], hits["source"], hits["time_start"]))].astype(HIT_DTYPE)

    @property
    def missing(self) -> list[int]:
        """The ids of the sources that do not cover the whole window."""
        return sorted(self.reasons)


def parse_records(data: bytes) -> Iterator[Record]:
    """The records of a chunk, markers included. Their payloads are views of `data`."""
    view = memoryview(data)
    offset = 0
    while offset < len(view):
        size, kind, flags, source, span, sequence, timestamp = _HEADER.unpack_from(view, offset)
        offset += _HEADER.size
        yield Record(kind, flags, source, span, sequence, timestamp, view[offset : offset + size])
        offset += (size + 7) & ~7


def assemble_events(records: Iterable[Record | None]) -> Iterator[Event]:
    """Groups a stream into events. None stands for a part that is lost; an event with such a hole is not complete."""
    event: Event | None = None
    for record in records:
        if record is None or record.kind == Kind.EVENT_OPEN:
            if event is not None:
                yield _sorted(event)
            event = None
            if record is not None:
                event = Event(record.sequence, record.timestamp, _WINDOW.unpack_from(record.payload))
        elif event is None:
            continue
        elif record.kind == Kind.HITS:
            event.hit_records.append(record)
        elif record.kind < Kind.WATERMARK:
            event.fragments.append(record)
        elif record.kind == Kind.EVENT_CLOSE:
            event.complete = not record.flags & Flag.INCOMPLETE
            event.cut = bool(record.flags & Flag.CUT)
            event.reasons = {source: Absence(reason) for source, reason in _MISSING.iter_unpack(record.payload)}
            yield _sorted(event)
            event = None
    if event is not None:
        yield _sorted(event)


def _sorted(event: Event) -> Event:
    event.fragments.sort(key=lambda fragment: (fragment.source, fragment.sequence))
    return event
