import json
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from daqling import _core
from daqling.arguments import whole_number
from daqling.plain_json import plain_json

_OWN_COUNTERS = ("records_in", "bytes_in", "records_out", "bytes_out", "cpu_seconds", "views_kept")


class Counter:
    """Add to it with `+=`. It starts each run at 0."""

    def __init__(self, link: _core.ModuleLink, index: int) -> None:
        self._link, self._index = link, index

    def __iadd__(self, amount: int | np.integer[Any] | np.bool_) -> Self:
        self._link.count(
            self._index,
            whole_number("what is added to a counter", int(amount) if isinstance(amount, np.bool_) else amount),
        )
        return self

    @property
    def value(self) -> int:
        return self._link.count(self._index, 0)


class Plot:
    def __init__(self, link: _core.ModuleLink, index: int) -> None:
        self._link, self._index = link, index

    def set(self, index: int, y: float, *, x: float | None = None) -> None:
        self._link.set_point(self._index, index, None if x is None else float(x), float(y))

    def fill(self, x: ArrayLike, weight: ArrayLike = 1) -> None:
        """As a histogram, with one value or an array. Those outside its range, and NaN, are left out."""
        values, weights = (np.ascontiguousarray(each, np.float64) for each in np.broadcast_arrays(x, weight))
        self._link.fill(self._index, values, weights)


class Context:
    """A module's view of the framework, for one run and for the module's own thread."""

    def __init__(self, link: _core.ModuleLink, resource: Any) -> None:
        facts = json.loads(link.describe())
        self._link = link
        self.name: str = facts["name"]
        self.run: int = facts["run"]
        self.folder = Path(facts["folder"])
        """The run's. The report lists the files there that are called `<name>.*`."""
        self.replica: int = facts["replica"]
        self.replicas: int = facts["replicas"]
        self.restarts: int = facts["restarts"]
        self.clock_hz: float = facts["clock_hz"]
        self.inputs: dict[str, dict[str, Any]] = facts["inputs"]
        """The descriptions of its inputs' streams, by module."""
        self.resource = resource
        """The module's `Resource`, which is the same in every run."""

    def elapsed(self) -> float:
        """Seconds since the start, without pauses."""
        return self._link.elapsed()

    def ticks(self, span: int | str) -> int:
        return self._link.ticks(plain_json(span), self.clock_hz)

    def counter(self, name: str) -> Counter:
        return self._add_counter(name, False, "")

    def loss_counter(self, name: str, meaning: str) -> Counter:
        """A count above 0 makes the run lossy. The report then gives the count, followed by `meaning`."""
        return self._add_counter(name, True, meaning)

    def _add_counter(self, name: str, is_loss: bool, meaning: str) -> Counter:
        if name in _OWN_COUNTERS:
            raise _core.Error(f'the framework keeps the counter "{name}". Choose another name')
        return Counter(self._link, self._link.add_counter(name, is_loss, meaning))

    def plot(
        self, name: str, *, points: int, low: float = 0, high: float | None = None, x_label: str = "", y_label: str = ""
    ) -> Plot:
        """Its points are the lower edges of equal bins from `low` to `high`, by default one apart."""
        end = low + points if high is None else high
        return Plot(self._link, self._link.add_plot(name, x_label, y_label, points, low, end))

    def raise_alarm(self, name: str, text: object) -> None:
        self._link.raise_alarm(name, str(text))

    def clear_alarm(self, name: str) -> None:
        self._link.clear_alarm(name)

    def report(self, text: object, *, loss: bool = False) -> None:
        """Puts a line in the report and the log."""
        self._link.report(str(text), bool(loss))

    def log(self, text: object, *, warning: bool = False) -> None:
        self._link.log(str(text), bool(warning))
