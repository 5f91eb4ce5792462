"""Runs a topology on threads of this process. docs/embedding.md is its manual."""

import json
import math
import os
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from daqling import _core
from daqling.arguments import checked_stamp, in_a_row, whole_number
from daqling.client import as_list
from daqling.plain_json import plain_json
from daqling.records import Event, Kind, Record, parse_records, record_stride, whole_event

Json = dict[str, Any]
_Answer = TypeVar("_Answer")

# Python handles a signal only between calls, so no call waits for longer.
_SECONDS_PER_WAIT = 0.1


def _await(attempt: Callable[[float], _Answer | None], timeout: float | None) -> _Answer | None:
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while True:
        answer = attempt(max(0, min(_SECONDS_PER_WAIT, deadline - time.monotonic())))
        if answer is not None or time.monotonic() >= deadline:
            return answer


class Inlet:
    """The application's end of a module of type `inlet`. Several threads may use one."""

    def __init__(self, inlet: _core.Inlet) -> None:
        self._inlet = inlet

    def push(
        self, payload: object, *, source: int | None = None, sequence: int | None = None, timestamp: int | None = None
    ) -> bool:
        """Copies in a fragment: bytes or an array. It waits while the system is full or paused.

        Returns False, and takes nothing, if no run is going or this inlet is closed.
        """
        data, stamp = in_a_row(payload), checked_stamp(source, sequence, timestamp)
        return bool(_await(lambda seconds: self._inlet.push_for(data, *stamp, seconds), None))

    def advance(self, timestamp: int) -> None:
        """Promises that nothing earlier will be pushed. Without this, time waits for the slowest source."""
        _await(lambda seconds: self._inlet.advance_for(whole_number("timestamp", timestamp), seconds) or None, None)

    def close(self) -> None:
        """Ends its data for this run."""
        self._inlet.close()


class Outlet:
    """The application's end of a module of type `outlet`, for one thread.

    Its iterators end with its run or series, or once nothing has come for `timeout` seconds: `ended` tells which.
    One that is left early loses nothing, and the next goes on from there.
    """

    def __init__(self, outlet: _core.Outlet) -> None:
        self._outlet = outlet
        self._waiting: deque[tuple[Record, memoryview]] = deque()
        self._begun: list[memoryview] = []

    @property
    def ended(self) -> bool:
        return self._outlet.ended

    def records(self, timeout: float | None = None) -> Iterator[Record]:
        """Without markers."""
        while self._refill(timeout):
            record, _ = self._waiting.popleft()
            if record.kind < Kind.WATERMARK:
                yield record

    def events(self, timeout: float | None = None) -> Iterator[Event]:
        """It passes over records that lie outside events."""
        self._outlet.require_events()
        while self._refill(timeout):
            record, data = self._waiting.popleft()
            if record.kind == Kind.EVENT_OPEN:
                self._begun = [data]
            elif self._begun:
                self._begun.append(data)
                if record.kind == Kind.EVENT_CLOSE:
                    event, self._begun = whole_event(self._begun), []
                    yield event

    def _refill(self, timeout: float | None) -> bool:
        def take(seconds: float) -> bytes | None:
            return self._outlet.next_batch(seconds) or (b"" if self.ended else None)

        if not self._waiting:
            batch, offset = memoryview(_await(take, timeout) or b""), 0
            for record in parse_records(batch):
                end = offset + record_stride(len(record.payload))
                self._waiting.append((record, batch[offset:end]))
                offset = end
        return bool(self._waiting)


class System:
    """Making one checks the topology, a file or a dictionary, and makes its rings and sockets.

    Any thread may use it. A call raises `TopologyError` for a wrong topology or request, and else `Error`.
    """

    def __init__(
        self,
        topology: str | os.PathLike[str] | Mapping[str, Any],
        *,
        output: str | os.PathLike[str] = "runs",
        overrides: str | Iterable[str] = (),
        patience: float = 10,
    ) -> None:
        if isinstance(topology, Mapping):
            path, text = None, plain_json(dict(topology), indent=1)
        else:
            path, text = Path(topology), ""
        self._system = _core.System(path, text, Path(output), as_list(overrides), patience)
        self._outlets: dict[str, tuple[_core.Outlet, Outlet]] = {}
        self._close = weakref.finalize(self, self._system.close)  # Also at the interpreter's exit.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the run, and leaves nothing but the runs' folders."""
        self._close()

    def start(
        self,
        duration: float | str | None = None,
        events: int | str | None = None,
        bytes: int | str | None = None,
        runs: int | str | None = 1,
    ) -> None:
        """Starts a run that ends at the first of its limits, and returns once it takes data.

        Others follow until there have been `runs`, or for ever if that is None.
        """
        limits = {"duration": duration, "events": events, "bytes": bytes, "runs": runs}
        self._system.start(plain_json(limits))

    def pause(self) -> None:
        self._system.pause()

    def resume(self) -> None:
        self._system.resume()

    def stop(self) -> Json | None:
        """Ends the run, with none to follow, and returns the last report."""
        self._system.stop()
        return self.report()

    def wait(self, timeout: float | None = None) -> Json | None:
        """Waits until no run is going or due, and returns the last report. None if `timeout` seconds pass first."""
        return self.report() if _await(lambda seconds: self._system.wait_for(seconds) or None, timeout) else None

    def run(
        self,
        duration: float | str | None = None,
        events: int | str | None = None,
        bytes: int | str | None = None,
        runs: int | str | None = 1,
    ) -> Json:
        """Starts, waits, and returns the last report."""
        self.start(duration, events, bytes, runs)
        return self.wait() or {}

    def configure(self, overrides: str | Iterable[str] = ()) -> None:
        """Between runs, reads the topology again, with these further overrides. A refusal changes nothing."""
        self._system.configure(as_list(overrides))

    def send(self, module: str, command: str, /, **arguments: object) -> str:
        """Has a running module carry out one of its commands, and returns its answer."""
        return self._system.send(module, command, plain_json(arguments))

    def inlet(self, module: str) -> Inlet:
        return Inlet(self._system.inlet(module))

    def outlet(self, module: str) -> Outlet:
        """It gives what comes of one `start`: the last, or the next if there has been none since the configuring."""
        outlet = self._system.outlet(module)
        if module not in self._outlets or not outlet.shares_with(self._outlets[module][0]):
            self._outlets[module] = outlet, Outlet(outlet)
        return self._outlets[module][1]

    def status(self) -> Json:
        """As `daq status --json`, without what only a process of `daq` has."""
        return dict(json.loads(self._system.status()))

    def plots(self) -> dict[str, dict[str, Json]]:
        """Of the current or the last run, by module and name."""
        return dict(json.loads(self._system.plots()))

    def report(self) -> Json | None:
        """Of the last run that ended."""
        report: Json | None = json.loads(self._system.report())
        return report

    def run_folder(self) -> Path | None:
        """Of the current or the last run."""
        folder = self._system.run_folder()
        return folder if folder.name else None
