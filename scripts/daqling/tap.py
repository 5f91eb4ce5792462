"""Samples the output of a running module. docs/tapping.md is the reference."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from daqling import _core
from daqling.records import Event, Kind, Record, assemble_events, hits_in, join_streams, parse_records
from daqling.tapped_rings import FarRing, NearRing, RingGoneError

if TYPE_CHECKING:
    from daqling.client import Client

_SECONDS_BETWEEN_SEARCHES = 0.1


class Tap:
    """Made by `Client.tap`. It is for one thread.

    Each method gives what has come since the last call and is still in the ring, and then what comes within `timeout`
    seconds; without a timeout, until the system is down. What a call has fetched and not given is dropped.
    """

    def __init__(self, client: "Client", module: str, ask_agent: Callable[..., dict[str, Any]]) -> None:
        self.module = module
        self.ended = False
        """Whether the system is down."""
        self.fault: str | None = None
        """Why nothing can come at the moment, such as the loss of the module's host."""
        self._client = client
        self._ask_agent = ask_agent
        self._rings: list[NearRing | FarRing] = []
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
        with contextlib.suppress(OSError, _core.Error):
            self._describe()
        return self._stream

    @property
    def skipped(self) -> int:
        """The records that were gone before they could be fetched."""
        return self._skipped_before + sum(ring.skipped for ring in self._rings)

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
            try:
                for ring in self._rings:
                    for data in ring.read(whole_events):
                        fetched += len(data)
                        yield data
            except (RingGoneError, _core.Error):
                self._detach()
            if not fetched:
                self._search()
            if (left := deadline - time.monotonic()) <= 0:
                return
            if fetched < 65536:
                time.sleep(min(left, (self._rings[0] if self._rings else NearRing).seconds_between_reads))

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
            for entry in self._within_reach(members, status):
                self._rings.append(self._open(entry))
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

    def _within_reach(self, members: list[dict[str, Any]], status: dict[str, Any]) -> list[dict[str, Any]]:
        """A farm goes on without the replicas whose hosts are lost."""
        lost = {name: host["lost_because"] for name, host in status.get("hosts", {}).items() if host["state"] == "lost"}
        self.fault = None
        if left := [entry for entry in members if entry.get("host") not in lost]:
            return left
        host = members[0]["host"]
        self.fault = f'"{self.module}" is on host "{host}", which was lost, as {lost[host]}.'
        raise _core.Error(self.fault)

    def _open(self, member: dict[str, Any]) -> NearRing | FarRing:
        if "host" in member:
            return FarRing(member["ring"]["path"], functools.partial(self._ask_agent, host=member["host"]))
        return NearRing(member["ring"]["path"])

    def _describe(self) -> bool:
        """Returns whether the data bypass the ring."""
        streams = [ring.describe() for ring in self._rings]
        if not streams:
            return False
        self._stream = join_streams(self.module, streams)
        return bool(self._stream.pop("bypasses_ring"))

    def _detach(self) -> None:
        self._skipped_before = self.skipped
        rings, self._rings = self._rings, []
        for ring in rings:
            ring.close()
