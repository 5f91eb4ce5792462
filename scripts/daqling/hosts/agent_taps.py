"""Reads this host's rings for taps on the controller's machine, each of which is a `FarRing`."""

import base64
import time
from dataclasses import dataclass
from pathlib import Path

from daqling import _core
from daqling.hosts.launcher import Json

_BYTES_IN_A_PIECE = 256 << 10
"""Commands and signs of life share the line, and wait behind one piece for each tap at most."""
_SECONDS_TO_KEEP = 120
"""A client may die without a word."""


@dataclass
class _Tap:
    ring: _core.RingTap
    used: float
    unsent: memoryview


class AgentTaps:
    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._taps: dict[str, _Tap] = {}

    def answer(self, request: Json) -> Json:
        """A "read" looks at the ring, and gives the first piece of what is new. Each "more" gives the next."""
        now, key, step = time.monotonic(), request["tap"], request["step"]
        self._taps = {each: tap for each, tap in self._taps.items() if now - tap.used < _SECONDS_TO_KEEP}
        path = self._workspace / Path(request["ring"]).name
        if step == "describe":
            return {"stream": path.with_suffix(".stream").read_text(errors="replace")}
        if step == "open":
            self._taps[key] = _Tap(_core.RingTap(path), now, memoryview(b""))
            return {}
        tap = self._taps.pop(key, None)
        if tap is None or step == "close":
            return {"gone": True}
        if step == "read":
            if (data := tap.ring.read(request["whole_events"])) is None:
                return {"gone": True}
            tap.unsent = memoryview(data)
        piece, rest = tap.unsent[:_BYTES_IN_A_PIECE], tap.unsent[_BYTES_IN_A_PIECE:]
        self._taps[key] = _Tap(tap.ring, now, rest or memoryview(b""))  # An empty view would keep all of it alive.
        return {"data": base64.b64encode(piece).decode(), "more": bool(rest), "skipped": tap.ring.skipped}
