"""Puts any number of hits in order, by way of a scratch file."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from daqling.records import HIT_DTYPE, sorted_hits

Hits = NDArray[np.void]

_BLOCK_HITS = 2048
_SCRATCH_IN_MEMORY = 2**24


def in_order(batches: Iterable[Hits], scratch_folder: Path, batch_hits: int) -> Iterator[Hits]:
    """By time, source and channel, and else as they came: as `Run.hits` has them.

    Each batch is sorted and stored in blocks. The blocks are then read in the order of their first times, and all
    that is earlier than the next block is ready. So at most one block of each batch waits, and where times rise
    through the run, only a few blocks do.
    """
    with tempfile.SpooledTemporaryFile(_SCRATCH_IN_MEMORY, dir=str(scratch_folder)) as scratch:
        first_times, sizes = [np.empty(0, np.uint64)], [np.empty(0, np.int64)]
        for batch in batches:
            hits = sorted_hits(batch)
            scratch.write(hits.tobytes())
            first_times.append(hits["time_start"][::_BLOCK_HITS].copy())
            sizes.append(np.minimum(len(hits) - np.arange(0, len(hits), _BLOCK_HITS), _BLOCK_HITS))
        times = np.concatenate(first_times)
        offsets = np.concatenate([[0], *sizes]).cumsum() * HIT_DTYPE.itemsize

        waiting: dict[int, Hits] = {}
        fresh = 0
        for block in np.argsort(times, kind="stable"):
            if fresh >= batch_hits:
                fresh = 0
                yield _take_before(waiting, times[block])
            scratch.seek(offsets[block])
            waiting[block] = np.frombuffer(scratch.read(offsets[block + 1] - offsets[block]), HIT_DTYPE)
            fresh += len(waiting[block])
        if waiting:
            yield _take_before(waiting, None)


def _take_before(waiting: dict[int, Hits], time: np.uint64 | None) -> Hits:
    ready = []
    for block in sorted(waiting):
        hits = waiting.pop(block)
        count = len(hits) if time is None else int(np.searchsorted(hits["time_start"], time))
        ready.append(hits[:count].data)
        if count < len(hits):
            waiting[block] = hits[count:]
    return sorted_hits(np.frombuffer(b"".join(ready), HIT_DTYPE))
