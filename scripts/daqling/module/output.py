import numpy as np
from numpy.typing import ArrayLike, NDArray

from daqling import _core
from daqling.arguments import checked_stamp, in_a_row, whole_number
from daqling.module.batch import Batch
from daqling.records import STORED_HIT_DTYPE, Kind, Record


def _as_stored(hits: NDArray[np.void]) -> NDArray[np.void]:
    """By the fields' names: NumPy changes their places when it joins arrays."""
    stored = np.zeros(hits.shape, STORED_HIT_DTYPE)
    for name in STORED_HIT_DTYPE.names or ():
        stored[name] = hits[name]
    return stored


class SourceOutput:
    """A source's ring. Writing waits while that is full."""

    def __init__(self, link: _core.ModuleLink) -> None:
        self._link = link

    def write(
        self, payload: object, *, source: int | None = None, sequence: int | None = None, timestamp: int | None = None
    ) -> None:
        """Copies in bytes or an array. By default it is the next fragment of the first source, at the present time."""
        self._link.write_fragment(in_a_row(payload), *checked_stamp(source, sequence, timestamp))

    def advance(self, timestamp: int) -> None:
        """Promises that no source will give anything earlier. Without this, time waits for the slowest source."""
        self._link.advance(whole_number("timestamp", timestamp))


class Output:
    """A processor's ring. Writing waits while that is full."""

    def __init__(self, link: _core.ModuleLink) -> None:
        self._link = link

    def forward(self, batch: Batch, keep: ArrayLike = True) -> None:
        """Passes on, unchanged, the records for which `keep` is true."""
        mask = np.asarray(keep)
        if mask.dtype != bool or mask.shape not in ((), (len(batch),)):
            raise _core.Error(f"`keep` must be a truth value for each of {len(batch)} records, or one for all")
        self._link.forward(batch.data, np.full(len(batch), mask))

    def write(self, record: Record, payload: object = None) -> None:
        """Writes one record, with its own payload or with this one."""
        if record.kind == Kind.HITS and isinstance(payload, np.ndarray | np.void) and payload.dtype.names:
            payload = _as_stored(np.atleast_1d(payload))
        data = in_a_row(record.payload if payload is None else payload)
        self._link.write_record(
            record.kind,
            record.flags,
            whole_number("source", record.source, 32),
            whole_number("span", record.span, 32),
            whole_number("sequence", record.sequence),
            whole_number("timestamp", record.timestamp),
            data,
        )

    def watermark(self, timestamp: int) -> None:
        """Promises that nothing earlier will follow."""
        self._link.watermark(whole_number("timestamp", timestamp))
