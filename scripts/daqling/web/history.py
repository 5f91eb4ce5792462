"""Rates from counters, and their past."""

import threading
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

Status = dict[str, Any]
SPANS = (300, 3600, 43200)
"""The seconds that a history can cover."""
_POINTS = 300
SYSTEM_RATES = ("input_bytes", "recorded_bytes", "events", "losses")
MODULE_RATES = ("records_in", "bytes_in", "records_out", "bytes_out", "cpu_seconds", "events")


@dataclass
class Rates:
    """Each is per second."""

    modules: dict[str, dict[str, float]] = field(default_factory=dict)
    links: dict[tuple[str, str], float] = field(default_factory=dict)
    """Of the records that the consumer read."""
    sources: dict[tuple[str, str], float] = field(default_factory=dict)
    crossings: dict[str, dict[str, float]] = field(default_factory=dict)
    """Of the records that were "received" from another host, and of their "bytes"."""


def rates_between(before: Status, after: Status, seconds: float) -> Rates:
    """Counters start again with each run, so there are no rates across two."""
    rates = Rates()
    if before["run"] != after["run"] or after["state"] not in ("running", "paused"):
        return rates

    def per_second(now: float, earlier: float) -> float:
        return max(0.0, now - earlier) / seconds

    for name, module in after["modules"].items():
        old = before["modules"].get(name, module)
        rates.modules[name] = {
            key: per_second(count, old["counters"].get(key, 0)) for key, count in module["counters"].items()
        }
        rates.modules[name]["losses"] = per_second(*(sum(each.get("losses", {}).values()) for each in (module, old)))
        for source, counts in module.get("sources", {}).items():
            earlier = old.get("sources", {}).get(source, {}).get("received", 0)
            rates.sources[name, source] = per_second(counts["received"], earlier)
    read = {(link["from"], link["to"]): link["read"] for link in before["links"]}
    for link in after["links"]:
        rates.links[link["from"], link["to"]] = per_second(link["read"], read.get((link["from"], link["to"]), 0))
    for name, crossing in after.get("crossings", {}).items():
        old = before.get("crossings", {}).get(name, crossing)
        rates.crossings[name] = {key: per_second(crossing[key], old[key]) for key in ("received", "bytes")}
    return rates


def summarize(status: Status, rates: Rates) -> dict[str, float]:
    """What a history keeps: the whole system's figures, and the main rates of each module as MODULE.COUNTER."""
    consumers = {link["to"] for link in status["links"]}
    point = dict.fromkeys(SYSTEM_RATES, 0.0)
    for name, module in status["modules"].items():
        own = rates.modules.get(name, {})
        point["input_bytes"] += 0 if name in consumers else own.get("bytes_out", 0)
        point["recorded_bytes"] += own.get("file_bytes", 0) if module["type"] == "recorder" else 0
        point["events"] += own.get("events", 0) if module["type"] == "event_builder" else 0
        point["losses"] += own.get("losses", 0)
        point.update({f"{name}.{key}": own[key] for key in MODULE_RATES if own.get(key)})
    return point


class _Level:
    def __init__(self, step: float) -> None:
        self.step = step
        self.points: deque[tuple[float, dict[str, float] | None]] = deque(maxlen=2 * _POINTS)
        self._sum: Counter[str] = Counter()
        self._seconds = 0.0

    def add(self, time: float, seconds: float, point: dict[str, float]) -> None:
        if self.points and time - seconds - self._seconds - self.points[-1][0] > max(3, self.step):
            self.points.append((self.points[-1][0] + self.step, None))
        self._sum.update({key: rate * seconds for key, rate in point.items()})
        self._seconds += seconds
        if self._seconds >= 0.9 * self.step:
            self.points.append((time, {key: total / self._seconds for key, total in self._sum.items()}))
            self._sum, self._seconds = Counter(), 0.0


class History:
    """The longer the span, the longer the time over which a point is the mean."""

    def __init__(self) -> None:
        self._levels = {span: _Level(span / _POINTS) for span in SPANS}
        self._lock = threading.Lock()

    def add(self, time: float, seconds: float, point: dict[str, float]) -> None:
        """`point` holds the rates over the `seconds` up to `time`."""
        with self._lock:
            for level in self._levels.values():
                level.add(time, seconds, point)

    def series(self, key: str, span: int, now: float) -> list[tuple[float, float | None]]:
        """None marks a time of which nothing is known."""
        with self._lock:
            points = [each for each in self._levels[span].points if each[0] >= now - span]
        return [(time, None if point is None else point.get(key, 0.0)) for time, point in points]
