"""The tables of a `histogram` module, put together from their pieces. docs/run-files.md has the layout."""

import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from daqling._core import Error
from daqling.records import Kind, Record

_HEADER = struct.Struct("<IIIIQQIIHHBB2x")
_FINAL = 1
_FULL = 2**32 - 1


@dataclass(slots=True)
class _Piece:
    first: int
    cells: int
    counts: NDArray[np.uint32]
    places: NDArray[np.uint16] | None

    def add_to(self, table: NDArray[np.uint32], table_first: int, *, is_empty: bool) -> None:
        """`table` is a stretch of the whole, which begins at the cell `table_first`."""
        begin = max(table_first - self.first, 0)
        end = min(table_first + len(table) - self.first, self.cells)
        shift = self.first - table_first
        where: slice | NDArray[np.int64]
        if self.places is None:
            where, counts = slice(begin + shift, end + shift), self.counts[begin:end]
        else:
            inside = slice(*np.searchsorted(self.places, [begin, end]))
            where, counts = self.places[inside].astype(np.int64) + shift, self.counts[inside]
        table[where] = counts if is_empty else np.minimum(table[where].astype(np.uint64) + counts, _FULL)


@dataclass(slots=True)
class Snapshot:
    """A whole table at one time. It stays in its compact form until `counts` is called."""

    number: int
    final: bool
    seconds: float
    """From the start of the run, without pauses."""
    timestamp: int
    """All data before this tick are in it."""
    shape: tuple[int, int, int]
    """Channels, classes and bins."""
    _replicas: int = field(repr=False)
    _shares: dict[int, list[_Piece]] = field(repr=False)

    def counts(self, channels: range | None = None) -> NDArray[np.uint32]:
        """[channel, class, bin], of all channels or of a stretch of them."""
        channels = range(self.shape[0]) if channels is None else channels
        if channels.step != 1 or not 0 <= channels.start <= channels.stop <= self.shape[0]:
            raise Error(f"{channels} is no stretch of the table's {self.shape[0]} channels")
        row = self.shape[1] * self.shape[2]
        first, table = channels.start * row, np.zeros(len(channels) * row, np.uint32)
        for index, pieces in enumerate(self._shares.values()):
            for piece in pieces[bisect_right(pieces, first, key=attrgetter("first")) - 1 :]:
                if piece.first >= first + len(table):
                    break
                piece.add_to(table, first, is_empty=index == 0)
        return table.reshape(len(channels), *self.shape[1:])


def assemble_shares(records: Iterable[Record]) -> Iterator[Snapshot]:
    """What each replica has written whole. A table that lacks a piece is left out."""
    under_way: dict[int, Snapshot] = {}
    for record in records:
        if record.kind != Kind.HISTOGRAM:
            continue
        channels, classes, bins, number, nanoseconds, first, cells, stored, replica, replicas, width, flags = (
            _HEADER.unpack_from(record.payload)
        )
        if first == 0:
            final, shape = bool(flags & _FINAL), (channels, classes, bins)
            under_way[replica] = Snapshot(
                number, final, nanoseconds / 1e9, record.timestamp, shape, replicas, {replica: []}
            )
        share = under_way.get(replica)
        if share is None or share.number != number:
            continue
        pieces = share._shares[replica]
        if first != (pieces[-1].first + pieces[-1].cells if pieces else 0):
            continue
        counts = np.frombuffer(record.payload, f"<u{width}", stored, _HEADER.size)
        places = np.frombuffer(record.payload, "<u2", stored, _HEADER.size + counts.nbytes) if stored < cells else None
        pieces.append(_Piece(first, cells, counts, places))
        if first + cells == channels * classes * bins:
            yield under_way.pop(replica)


def join_replicas(shares: Iterable[Snapshot], replicas: int | None = None) -> Iterator[Snapshot]:
    """The sums of those that all replicas have written, or that many of them."""
    waiting: dict[int | None, Snapshot] = {}
    for share in shares:
        key = None if share.final else share.number
        whole = waiting.setdefault(key, share)
        whole._shares.update(share._shares)
        whole.timestamp = min(whole.timestamp, share.timestamp)
        if len(whole._shares) == (replicas or whole._replicas):
            yield waiting.pop(key)
