"""Samples for the displays: only what somebody looks at, once for all viewers, and within a budget of CPU time."""

import contextlib
import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daqling._core import Error
from daqling.display.host_rows import absent_hosts
from daqling.offline_channels import OfflineChannels, offline_channels_of
from daqling.records import STORED_HIT_DTYPE, Kind
from daqling.tap import Tap
from daqling.web.pictures import HitMap, HitTally, Sample, sample_of_event, sample_of_records
from daqling.web.poller import Poller

_LEASE_SECONDS = 4.0
_SHARE_OF_A_CORE = 0.01
_SHORTEST_REST = 0.5
_LONGEST_REST = 10.0
_RECORDS_IN_A_SAMPLE = 64
_SECONDS_OF_HITS = 1.0
_MOST_HIT_BYTES = 1 << 20

Key = tuple[str, str]


def _some_hits(tap: Tap, most_bytes: int) -> NDArray[np.void]:
    payloads = bytearray()
    for record in tap.records(0):
        if record.kind == Kind.HITS:
            payloads += record.payload
        if len(payloads) >= most_bytes:
            break
    return np.frombuffer(payloads, STORED_HIT_DTYPE)


def _hit_finders(modules: dict[str, Any]) -> list[str]:
    """Not those that only pass hits on, which would count twice."""
    givers = [name for name, module in modules.items() if module["output"] == "hits"]
    return [name for name in givers if set(givers).isdisjoint(modules[name]["inputs"])]


class Sampler:
    """Asking for something gives the latest there is, at once, and has it sampled for a few seconds more."""

    def __init__(self, poller: Poller) -> None:
        self._poller = poller
        self._lock = threading.Lock()
        self._asked: dict[Key, float] = {}
        self._latest: dict[Key, Any] = {}
        self._faults: dict[Key, str] = {}
        self._tally = HitTally(0)

    def sample(self, module: str) -> Sample | None:
        found: Sample | None = self._ask(("sample", module), self._samples)
        return found

    def fault(self, module: str) -> str:
        """Why the last attempt at a sample failed."""
        return self._faults.get(("sample", module), "")

    def hit_map(self) -> HitMap | None:
        found: HitMap | None = self._ask(("hits", ""), self._hit_maps)
        return found

    def plots(self) -> dict[str, Any] | None:
        found: dict[str, Any] | None = self._ask(("plots", ""), self._plots)
        return found

    def _ask(self, key: Key, produce: Callable[[Key], Iterator[object]]) -> Any:
        with self._lock:
            if key not in self._asked:
                threading.Thread(target=self._serve, args=(key, produce), name="sampler", daemon=True).start()
            self._asked[key] = time.monotonic()
            return self._latest.get(key)

    def _is_wanted(self, key: Key) -> bool:
        return time.monotonic() - self._asked[key] < _LEASE_SECONDS

    def _serve(self, key: Key, produce: Callable[[Key], Iterator[object]]) -> None:
        while True:
            with self._lock:
                if not self._is_wanted(key):
                    del self._asked[key]
                    return
            before = time.thread_time()
            try:
                for result in produce(key):
                    if self._latest.get(key) is None:
                        before = time.thread_time()  # The first also pays for loading code, which does not recur.
                    self._latest[key], self._faults[key] = result, ""
                    before = self._rest(before)
                time.sleep(_SHORTEST_REST)
            except (Error, OSError) as error:
                self._faults[key] = str(error)
                self._rest(before)
            except Exception:
                logging.getLogger(__name__).exception("Cannot draw the %s of %s", *key)
                time.sleep(_LONGEST_REST)

    def _rest(self, cpu_before: float) -> float:
        earned = (time.thread_time() - cpu_before) * len(self._asked) / _SHARE_OF_A_CORE
        time.sleep(min(max(earned, _SHORTEST_REST), _LONGEST_REST))
        return time.thread_time()

    def _run(self) -> int | None:
        snapshot = self._poller.snapshot
        return snapshot.status["run"] if snapshot.status and snapshot.in_run and not snapshot.trouble else None

    def _samples(self, key: Key) -> Iterator[Sample]:
        if (run := self._run()) is None:
            return
        with self._poller.client().tap(key[1]) as tap:
            while self._is_wanted(key) and self._run() == run and not tap.ended:
                if tap.stream["content"] in ("events", "answers"):
                    if event := next(tap.events(1), None):
                        offline = self._offline_channels(key[1]) if event.hit_records else None
                        yield sample_of_event(run, time.time(), event, tap.stream, offline)
                        return
                elif records := list(itertools.islice(tap.records(1), _RECORDS_IN_A_SAMPLE)):
                    yield sample_of_records(run, time.time(), records, tap.stream)
                    return

    def _offline_channels(self, module: str) -> OfflineChannels | None:
        def describe(name: str) -> dict[str, Any] | None:
            with contextlib.suppress(Error), self._poller.client().tap(name) as tap:
                return tap.stream
            return None

        plan = self._poller.snapshot.plan
        return offline_channels_of(module, plan["topology"], describe) if plan else {}

    def _hit_maps(self, key: Key) -> Iterator[HitMap | None]:
        run, plan = self._run(), self._poller.snapshot.plan
        if run is None or plan is None:
            return
        if self._tally.run != run:
            self._tally = HitTally(run)
        with contextlib.ExitStack() as stack:
            absent = absent_hosts(self._poller.snapshot.status or {})
            finders = [name for name in _hit_finders(plan["modules"]) if plan["modules"][name]["host"] not in absent]
            taps = [stack.enter_context(self._poller.client().tap(name)) for name in finders]
            streams = [tap.stream for tap in taps]
            time.sleep(_SECONDS_OF_HITS)
            while self._is_wanted(key) and self._run() == run:
                for tap, stream in zip(taps, streams, strict=True):
                    self._tally.add(_some_hits(tap, _MOST_HIT_BYTES // len(taps)), stream)
                yield self._tally.picture()

    def _plots(self, _: Key) -> Iterator[dict[str, Any]]:
        yield self._poller.client().plots()
