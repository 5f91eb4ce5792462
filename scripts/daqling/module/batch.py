import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daqling._core import Error
from daqling.records import HEADER_DTYPE, STORED_HIT_DTYPE, Kind, Record, parse_records, record_stride


class Batch:
    """Some records of one input, in order. Its payloads are read-only views of the ring, which stay true if kept."""

    def __init__(self, data: NDArray[np.uint8], input: str) -> None:
        self.data = data
        """Headers and payloads, as they lie in the ring."""
        self.input = input
        """The module that they come from."""
        size = int(data[:4].view("<u4")[0])
        self._rows: NDArray[np.uint8] | None = None
        if len(data) % record_stride(size) == 0:
            rows = data.reshape(-1, record_stride(size))
            self.headers: NDArray[np.void] = rows[:, : HEADER_DTYPE.itemsize].view(HEADER_DTYPE)[:, 0]
            """With the fields size, kind, flags, source, span, sequence and timestamp."""
            if (self.headers["size"] == size).all():
                self._rows = rows[:, HEADER_DTYPE.itemsize : HEADER_DTYPE.itemsize + size]
                return
        fields = [(len(r.payload), r.kind, r.flags, r.source, r.span, r.sequence, r.timestamp) for r in self]
        self.headers = np.array(fields, HEADER_DTYPE)

    def __len__(self) -> int:
        return len(self.headers)

    def __iter__(self) -> Iterator[Record]:
        return parse_records(self.data.data)

    @property
    def source(self) -> NDArray[np.uint32]:
        return self._column("source")

    @property
    def sequence(self) -> NDArray[np.uint64]:
        return self._column("sequence")

    @property
    def timestamp(self) -> NDArray[np.uint64]:
        return self._column("timestamp")

    @property
    def payloads(self) -> NDArray[np.uint8]:
        """By record and byte, if all are of one size. `.view(dtype)` gives other numbers."""
        if self._rows is None:
            raise Error("the payloads differ in size. Take them one by one: `for record in batch`")
        return self._rows

    @functools.cached_property
    def hits(self) -> NDArray[np.void]:
        """A copy of the hits in all its records."""
        return np.frombuffer(
            bytearray().join(each.payload for each in self if each.kind == Kind.HITS), STORED_HIT_DTYPE
        )

    def _column(self, name: str) -> NDArray[Any]:
        return self.headers[name]
