"""Samples the output of a running module. docs/tapping.md is the reference."""

import contextlib
import json
import math
import time
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from daqling import _core
from daqling.records import (
    HIT_DTYPE,
    STORED_HIT_DTYPE,
    Event,
    Kind,
    Record,
    assemble_events,
    join_streams,
    parse_records,
)

if TYPE_CHECKING:
    from daqling.client import Client

_SECONDS_BETWEEN_READS = 0.01
_SECONDS_BETWEEN_SEARCHES = 0.1


def hits_in(payloads: bytes | bytearray | memoryview) -> NDArray[np.void]:
    """By time, source and channel."""
    hits = np.frombuffer(payloads, STORED_HIT_DTYPE).astype(HIT_DTYPE)
    return hits[np.lexsort((hits["channel"], hits["source"], hits["time_start"]))]


class Tap:
    """Made by `Client.tap`. It is for one thread.

    Each method gives what has come since the last call and is still in the ring, and then what comes within `timeout`
    seconds; without a timeout, until the system is down. What a call has fetched and not given is dropped.
    """

    def __init__(self, client: "Client", module: str) -> None:
        self.module = module
        self.ended = False
        """Whether the system is down."""
        self._client = client
        self._rings: dict[Path, _core.RingTap] = {}
        self._skipped_before = 0
        self._next_search = 0.0
        self._stream: dict[str, Any] = {}
        while not self._attach():
            time.sleep(_SECONDS_BETWEEN_SEARCHES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._detach()
        self.ended = True

    @property
    def stream(self) -> dict[str, Any]:
        """The description of the output, as in `Run.streams`. It follows a change of the configuration."""
        with contextlib.suppress(OSError):
            self._describe()
        return self._stream

    @property
    def skipped(self) -> int:
        """The records that were gone before they could be fetched."""
        return self._skipped_before + sum(ring.skipped for ring in self._rings.values())

    def records(self, timeout: float | None = None) -> Iterator[Record]:
        """Whatever the module writes. Of events, their fragments."""
        markers = int(Kind.WATERMARK)
        for data in self._fetch(timeout, whole_events=False):
            yield from (record for record in parse_records(data) if record.kind < markers)

    def events(self, timeout: float | None = None) -> Iterator[Event]:
        """Each whole, or not at all."""
        self._require("events", "answers")
        return (
            event
            for data in self._fetch(timeout, whole_events=True)
            for event in assemble_events([data], 0, 2**64, [])
            if isinstance(event, Event)
        )

    def hits(self, timeout: float = 1) -> NDArray[np.void]:
        """All in one array, so this takes the whole `timeout`."""
        self._require("hits")
        return hits_in(b"".join(record.payload for record in self.records(timeout) if record.kind == Kind.HITS))

    def _require(self, *contents: str) -> None:
        if (content := self.stream["content"]) not in contents:
            raise _core.TopologyError(f'"{self.module}" gives {content}, not {contents[0]}.')

    def _fetch(self, timeout: float | None, *, whole_events: bool) -> Iterator[bytes]:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while not self.ended:
            fetched = 0
            for ring in list(self._rings.values()):
                data = ring.read(whole_events)
                if data is None:
                    self._detach()
                    break
                fetched += len(data)
                yield data
            if not fetched:
                self._search()
            if (left := deadline - time.monotonic()) <= 0:
                return
            if fetched < 65536:
                time.sleep(min(left, _SECONDS_BETWEEN_READS))

    def _search(self) -> None:
        """Waits out a change of the configuration, even one that leaves the module out. A system that was killed may
        have left its rings, so they do not show that it is up."""
        if time.monotonic() >= self._next_search:
            self._next_search = time.monotonic() + _SECONDS_BETWEEN_SEARCHES
            self.ended = not self._client.is_up()
            with contextlib.suppress(_core.Error):
                if not self.ended and not self._rings:
                    self._attach()

    def _attach(self) -> bool:
        """Returns False while the system is being configured."""
        status = self._client.status()
        modules = status["modules"]
        members = [entry for name, entry in modules.items() if self.module in (name, entry.get("replica_of"))]
        if not members:
            names = list(dict.fromkeys(entry.get("replica_of", name) for name, entry in modules.items()))
            close = get_close_matches(self.module, names, 1)
            hint = f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(names)}."
            raise _core.TopologyError(f'There is no module "{self.module}". {hint}')
        if status["state"] == "booted" or status["busy"] == "configuring":
            return False
        if not members[0]["counters"]:
            raise _core.Error("The system is not configured. `daq start` or `daq configure` tries that again.")
        if "ring" not in members[0]:
            raise _core.TopologyError(f'"{self.module}" is a {members[0]["type"]}, which has no output.')
        try:
            self._rings = {Path(entry["ring"]["path"]): _core.RingTap(entry["ring"]["path"]) for entry in members}
            bypassed = self._describe()
        except (OSError, _core.Error):
            self._detach()
            if self._client.status()["busy"] == "configuring":
                return False
            raise
        if bypassed:
            self._detach()
            raise _core.Error(f'The packets of "{self.module}" reach no ring, as all that take them are "inline".')
        return True

    def _describe(self) -> bool:
        """Returns whether the data bypass the ring."""
        streams = [json.loads(path.with_suffix(".stream").read_bytes()) for path in self._rings]
        if not streams:
            return False
        self._stream = join_streams(self.module, streams)
        return bool(self._stream.pop("bypasses_ring"))

    def _detach(self) -> None:
        self._skipped_before = self.skipped
        self._rings = {}
