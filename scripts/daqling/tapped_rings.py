"""The rings that a tap reads: in this machine's shared memory, or through the agent of another host."""

import base64
import contextlib
import functools
import json
import secrets
import struct
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from daqling import _core
from daqling.records import Kind, record_stride

_FAR_BYTES_PER_SECOND = 5e6
"""Each byte costs the agent and the controller time, and the network may be the one that carries the run's data."""
_SIZE_AND_KIND = struct.Struct("<IH")

Json = dict[str, Any]


class RingGoneError(Exception):
    """The system was configured anew, or is down."""


class NearRing:
    seconds_between_reads = 0.01

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._ring = _core.RingTap(self._path)

    @property
    def skipped(self) -> int:
        return self._ring.skipped

    def describe(self) -> Json:
        return dict(json.loads(self._path.with_suffix(".stream").read_bytes()))

    def read(self, whole_events: bool) -> Iterator[bytes]:
        """What is new, in parts that each hold whole records, or whole events."""
        data = self._ring.read(whole_events)
        if data is None:
            raise RingGoneError
        yield data

    def close(self) -> None:
        """It holds nothing between two reads."""


class FarRing:
    """The same, through `ask`, which reaches `AgentTaps` and raises `Error` if the host does not answer."""

    seconds_between_reads = 0.05

    def __init__(self, path: str, ask: Callable[..., Json]) -> None:
        self._ask_agent = functools.partial(ask, tap=secrets.token_hex(8), ring=path)
        self.skipped = 0
        self._ask("open")

    def describe(self) -> Json:
        return dict(json.loads(self._ask("describe")["stream"]))

    def read(self, whole_events: bool) -> Iterator[bytes]:
        held, walked, step = bytearray(), 0, "read"
        while True:
            asked = time.monotonic()
            answer = self._ask(step, whole_events)
            if answer.get("gone"):
                raise RingGoneError
            self.skipped = answer["skipped"]
            piece = base64.b64decode(answer["data"])
            time.sleep(max(0, asked + len(piece) / _FAR_BYTES_PER_SECOND - time.monotonic()))
            held += piece
            whole, walked = _walk(held, walked, whole_events)
            if whole:
                yield bytes(held[:whole])
                del held[:whole]
                walked -= whole
            if not answer["more"]:
                return
            step = "more"

    def close(self) -> None:
        with contextlib.suppress(_core.Error):  # The agent forgets it in time.
            self._ask("close")

    def _ask(self, step: str, whole_events: bool = False) -> Json:
        return self._ask_agent(step=step, whole_events=whole_events)


def _walk(data: bytearray, offset: int, whole_events: bool) -> tuple[int, int]:
    """Goes on from a record at `offset`. Returns where the last record or event ends, or 0, and the last record."""
    whole = 0
    while offset + _SIZE_AND_KIND.size <= len(data):
        size, kind = _SIZE_AND_KIND.unpack_from(data, offset)
        if offset + record_stride(size) > len(data):
            break
        offset += record_stride(size)
        if not whole_events or kind == Kind.EVENT_CLOSE:
            whole = offset
    return whole, offset
