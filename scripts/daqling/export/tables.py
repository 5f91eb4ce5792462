"""A run as tables, in batches of a bounded size. They have the same columns in every format."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from daqling.export.choice import Part
from daqling.export.hit_order import Hits, in_order
from daqling.export.job import Job
from daqling.histograms import Snapshot
from daqling.records import HIT_DTYPE, STORED_HIT_DTYPE, Event, Kind

_BATCH_BYTES = 2**23
_BATCH_ROWS = 2**16
_BATCH_HITS = 2**18
_BATCH_CELLS = 2**20


@dataclass(frozen=True)
class Table:
    name: str
    row: np.dtype[np.void]
    """The columns that hold a number."""
    lists: dict[str, np.dtype[Any]] = field(default_factory=dict)
    """Those that hold a list of numbers. The list named "payload" is one of bytes."""


class Lists(NamedTuple):
    """A list for each row, end to end."""

    values: NDArray[Any]
    lengths: NDArray[np.uint32]

    @property
    def offsets(self) -> NDArray[np.int64]:
        """Where each begins, and where the last ends."""
        return np.concatenate([[0], self.lengths.cumsum(dtype=np.int64)])


class Batch(NamedTuple):
    table: Table
    rows: NDArray[np.void]
    lists: dict[str, Lists]


_EVENT = [("event", "<u8")]
_FRAGMENT = [("source", "<u4"), ("sequence", "<u8"), ("timestamp", "<u8"), ("span", "<u4"), ("flags", "<u2")]
_PAYLOAD: dict[str, np.dtype[Any]] = {"payload": np.dtype("u1")}

_HITS = Table("hits", HIT_DTYPE)
_FRAGMENTS = Table("fragments", np.dtype(_FRAGMENT), _PAYLOAD)
_CELLS = Table("histogram", np.dtype([(name, "<u4") for name in ("channel", "class", "bin", "count")]))
_EVENT_FRAGMENTS = Table("fragments", np.dtype(_EVENT + _FRAGMENT), _PAYLOAD)
_EVENT_HITS = Table("event_hits", np.dtype(_EVENT + HIT_DTYPE.descr))
_EVENTS = Table(
    "events",
    np.dtype(
        [
            ("number", "<u8"),
            ("timestamp", "<u8"),
            ("fragments", "<u4"),
            ("complete", "?"),
            ("cut", "?"),
            ("window_begin", "<u8"),
            ("window_end", "<u8"),
            ("fired", "<u8"),
        ]
    ),
    {"missing": np.dtype("<u4"), "reasons": np.dtype("<u4")},
)


def tables_of(part: Part) -> list[Table]:
    tables = (_EVENTS, _EVENT_FRAGMENTS, _EVENT_HITS) if part.has_events else (_HITS, _FRAGMENTS, _CELLS)
    return [table for table in tables if table.name in part.tables]


def batches_of(job: Job, part: Part) -> Iterator[Batch]:
    """Those of all the part's tables, in one pass. None is empty."""
    for table in part.tables:
        job.count(part, table, 0)
    read = {"hits": _hits, "fragments": _fragments, "histograms": _cells}.get(part.content, _events)
    for batch in read(job, part):
        if len(batch.rows):
            job.count(part, batch.table.name, len(batch.rows))
            yield batch


def stretches_of(job: Job, part: Part, snapshot: Snapshot) -> Iterator[tuple[int, NDArray[np.uint32]]]:
    """A histogram's counts, some channels at a time, each time with the first of those."""
    channels, classes, bins = snapshot.shape
    step = max(1, _BATCH_CELLS // (classes * bins))
    bytes_a_channel = job.stored_bytes(part) / channels
    for first in range(0, channels, step):
        counts = snapshot.counts(range(first, min(first + step, channels)))
        yield first, counts
        job.advance(len(counts) * bytes_a_channel)


def chosen_hits(job: Job, event: Event) -> Hits:
    return _of_sources(job, event.hits)


def _of_sources(job: Job, hits: Hits) -> Hits:
    return hits[np.isin(hits["source"], list(job.request.sources))] if job.request.sources else hits


class _Rows:
    """Collects a batch. It copies payloads, as a view of one would keep its whole chunk in memory."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._clear()

    def add(self, row: tuple[int, ...], *lists: bytes | memoryview) -> bool:
        """Returns whether the batch is full."""
        self._rows.append(row)
        for (values, sizes), each in zip(self._lists, lists, strict=True):
            values += each
            sizes.append(len(each))
            self._bytes += len(each)
        return len(self._rows) >= _BATCH_ROWS or self._bytes >= _BATCH_BYTES

    def take(self) -> Batch:
        lists = {
            name: Lists(np.frombuffer(values, item), np.array(sizes, np.uint32) // item.itemsize)
            for (name, item), (values, sizes) in zip(self._table.lists.items(), self._lists, strict=True)
        }
        batch = Batch(self._table, np.array(self._rows, self._table.row), lists)
        self._clear()
        return batch

    def _clear(self) -> None:
        self._rows: list[tuple[int, ...]] = []
        self._lists: list[tuple[bytearray, list[int]]] = [(bytearray(), []) for _ in self._table.lists]
        self._bytes = 0


def _hits(job: Job, part: Part) -> Iterator[Batch]:
    def as_recorded() -> Iterator[Hits]:
        stored = bytearray()
        for record in job.records(part, Kind.HITS):
            stored += record.payload
            if len(stored) >= _BATCH_HITS * STORED_HIT_DTYPE.itemsize:
                yield np.frombuffer(stored, STORED_HIT_DTYPE)
                stored = bytearray()
        yield np.frombuffer(stored, STORED_HIT_DTYPE)

    wanted = (_of_sources(job, hits).astype(HIT_DTYPE) for hits in as_recorded())
    for hits in in_order(wanted, job.path.parent, _BATCH_HITS):
        yield Batch(_HITS, hits, {})
        job.advance(len(hits) * STORED_HIT_DTYPE.itemsize)


def _fragments(job: Job, part: Part) -> Iterator[Batch]:
    rows = _Rows(_FRAGMENTS)
    for each in job.records(part, Kind.FRAGMENT):
        if rows.add((each.source, each.sequence, each.timestamp, each.span, each.flags), each.payload):
            yield rows.take()
    yield rows.take()


def _events(job: Job, part: Part) -> Iterator[Batch]:
    events, fragments, hits = _Rows(_EVENTS), _Rows(_EVENT_FRAGMENTS), _Rows(_EVENT_HITS)
    for event in job.events(part):
        number = event.number
        if "events" in part.tables:
            row = (number, event.timestamp, len(event.fragments), event.complete, event.cut, *event.window, event.fired)
            missing = event.missing
            if events.add(row, _words(missing), _words([event.reasons[source] for source in missing])):
                yield events.take()
        if "fragments" in part.tables:
            for each in event.fragments:
                if fragments.add(
                    (number, each.source, each.sequence, each.timestamp, each.span, each.flags), each.payload
                ):
                    yield fragments.take()
        if "event_hits" in part.tables and event.hit_records:
            for hit in chosen_hits(job, event).tolist():
                if hits.add((number, *hit)):
                    yield hits.take()
    yield from (events.take(), fragments.take(), hits.take())


def _words(numbers: list[int]) -> bytes:
    return np.array(numbers, "<u4").tobytes() if numbers else b""


def _cells(job: Job, part: Part) -> Iterator[Batch]:
    snapshot = job.snapshot(part)
    for first, counts in stretches_of(job, part, snapshot) if snapshot else ():
        channels, classes, bins = where = counts.nonzero()
        rows = np.empty(len(bins), _CELLS.row)
        rows["channel"], rows["class"], rows["bin"], rows["count"] = channels + first, classes, bins, counts[where]
        yield Batch(_CELLS, rows, {})
