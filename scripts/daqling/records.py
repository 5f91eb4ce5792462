"""Records and events as Python objects. docs/run-files.md has the layouts."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum, IntFlag, auto
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daqling.offline_channels import described_in

_HEADER = struct.Struct("<IHHIIQQ")
HEADER_DTYPE = np.dtype(
    {
        "names": ["size", "kind", "flags", "source", "span", "sequence", "timestamp"],
        "formats": ["<u4", "<u2", "<u2", "<u4", "<u4", "<u8", "<u8"],
    }
)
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
    HISTOGRAM = 4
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
    MALFORMED = 128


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
    """What the sources gave for one decision, sequence or time."""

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
    fired: int = 0
    """From a merger, a bit for each of its inputs that asked; from a trigger board, the bits of its field."""

    @property
    def hits(self) -> NDArray[np.void]:
        """The hits that overlap the window, by time, source and channel. Empty unless a buffer was given hits."""
        return hits_in(b"".join(record.payload for record in self.hit_records))

    @property
    def missing(self) -> list[int]:
        """The ids of the sources that do not cover the whole window."""
        return sorted(self.reasons)


def sorted_hits(hits: NDArray[np.void]) -> NDArray[np.void]:
    """By time, source and channel, and else as they came."""
    return hits.take(np.lexsort((hits["channel"], hits["source"], hits["time_start"])))


def hits_in(payloads: bytes | bytearray | memoryview) -> NDArray[np.void]:
    """Those of some records' payloads in a row, sorted."""
    return sorted_hits(np.frombuffer(payloads, STORED_HIT_DTYPE).astype(HIT_DTYPE))


def join_streams(module: str, shares: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The description of a module's stream, from those of its replicas, which each know only their own sources."""
    groups = {repr(group): group for share in shares for group in share["groups"]}
    joined = {**shares[0], "module": module, "groups": list(groups.values())}
    if maps := [each for share in shares if (each := described_in(share))]:
        channels = {source: numbers for each in maps for source, numbers in each.items()}
        joined["details"] = {**(joined.get("details") or {}), "offline_channels": channels}
    return joined


def record_stride(payload_bytes: int) -> int:
    """From one record to the next: header, payload, and padding to a multiple of 8."""
    return _HEADER.size + ((payload_bytes + 7) & ~7)


def parse_records(data: bytes | memoryview) -> Iterator[Record]:
    """The records of a chunk, markers included. Their payloads are views of `data`."""
    view = memoryview(data)
    offset = 0
    while offset < len(view):
        size, kind, flags, source, span, sequence, timestamp = _HEADER.unpack_from(view, offset)
        offset += _HEADER.size
        yield Record(kind, flags, source, span, sequence, timestamp, view[offset : offset + size])
        offset += (size + 7) & ~7


class Break(Enum):
    """Why a stream's next chunk does not follow on the last."""

    LOSS = auto()
    LEAP = auto()


def assemble_events(
    chunks: Iterable[bytes | memoryview | Break], first: int, last: int, sources: list[int]
) -> Iterator[int | Event]:
    """The events with these numbers. An event with a loss is not complete: any of `sources` may have lost data.

    Each is announced by its number before it is read, so that a merge need not hold an event of every stream.
    """
    event: Event | None = None
    unpack, watermark, opens, closes = (
        _HEADER.unpack_from,
        *map(int, (Kind.WATERMARK, Kind.EVENT_OPEN, Kind.EVENT_CLOSE)),
    )
    hits, incomplete, cut = int(Kind.HITS), int(Flag.INCOMPLETE), int(Flag.CUT)
    for data in chunks:
        if isinstance(data, Break):
            if event is not None and data is Break.LOSS:
                yield _unclosed(event, sources)
            event = None
            continue
        view, offset = memoryview(data), 0
        while offset < len(data):
            size, kind, flags, source, span, sequence, timestamp = unpack(data, offset)
            at = offset + 32
            offset = at + ((size + 7) & ~7)
            if kind == opens:
                if event is not None:
                    yield _unclosed(event, sources)
                if sequence > last:
                    return
                event = None
                if sequence >= first:
                    yield sequence
                    event = Event(sequence, timestamp, _WINDOW.unpack_from(data, at))
                    event.fired = int.from_bytes(view[at + 24 : at + min(size, 32)], "little")
            elif event is None:
                continue
            elif kind < watermark:
                records = event.hit_records if kind == hits else event.fragments
                records.append(Record(kind, flags, source, span, sequence, timestamp, view[at : at + size]))
            elif kind == closes:
                if sequence == event.number:
                    event.timestamp = timestamp  # That of the opening may be provisional.
                    event.complete = not flags & incomplete
                    event.cut = bool(flags & cut)
                    if size:
                        missing = _MISSING.iter_unpack(view[at : at + size])
                        event.reasons = {source: Absence(reason) for source, reason in missing}
                yield _sorted(event) if sequence == event.number else _unclosed(event, sources)
                if event.number == last:
                    return
                event = None
    if event is not None:
        yield _unclosed(event, sources)


def whole_event(pieces: Iterable[bytes | memoryview]) -> Event:
    """From the records of one, from its opening to its closing."""
    return next(each for each in assemble_events(pieces, 0, 2**64, []) if isinstance(each, Event))


def find_strays(chunks: Iterable[bytes | Break]) -> Iterator[Record]:
    """The flagged fragments between events."""
    inside = False
    for data in chunks:
        if isinstance(data, Break):
            inside = False
            continue
        for record in parse_records(data):
            if record.kind in (Kind.EVENT_OPEN, Kind.EVENT_CLOSE):
                inside = record.kind == Kind.EVENT_OPEN
            elif not inside and record.kind < Kind.WATERMARK and record.flags & _STRAY:
                yield record


_STRAY = int(Flag.LATE | Flag.DUPLICATE | Flag.MISTIMED)
_FRAGMENT_ORDER = attrgetter("source", "sequence")


def _unclosed(event: Event, sources: list[int]) -> Event:
    """As `daq recover` and a replay close it."""
    seen = (record.source for record in event.fragments + event.hit_records)
    event.reasons = dict.fromkeys(sorted({*sources, *seen}), Absence.LOST)
    return _sorted(event)


def _sorted(event: Event) -> Event:
    event.fragments.sort(key=_FRAGMENT_ORDER)
    return event
