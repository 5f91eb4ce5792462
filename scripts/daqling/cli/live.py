"""Shows a run while it goes: a table on a terminal, plain lines elsewhere."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from rich.console import Group
from rich.live import Live
from rich.text import Text

from daqling.cli.terminal import console, say, table, with_prefix

_BAR_WIDTH = 8
_TALLIES = ("events", "decisions", "hits", "sent")


@dataclass
class _Row:
    name: str
    state: str
    record_rate: str
    byte_rate: str
    cpu: str
    fill: float | None
    tally: str
    losses: str


def tally(counters: dict[str, Any]) -> str:
    """The one count that says most about a module's work, if it has one."""
    return next((f"{counters[name]:,} {name}" for name in _TALLIES if name in counters), "")


def _row(name: str, module: dict[str, Any], before: dict[str, Any], seconds: float) -> _Row:
    def rate(counter: str) -> float:
        return float(module["counters"][counter] - before["counters"][counter]) / seconds

    ring = module.get("ring")
    # A source has only an output; for the others, the work is in what they take.
    side = "in" if module["counters"]["records_in"] else "out"
    state = "held back" if module["held_back"] else module["state"].replace("ready", "done")
    return _Row(
        name,
        state,
        with_prefix(rate(f"records_{side}"), "Hz"),
        with_prefix(rate(f"bytes_{side}"), "B/s"),
        f"{rate('cpu_seconds'):.0%}",
        ring["used"] / ring["bytes"] if ring else None,
        tally(module["counters"]),
        ", ".join(f"{count:,} {kind}" for kind, count in module["losses"].items()),
    )


class LiveView:
    """Call `update` often. It looks at the status only when it is time to show it."""

    def __init__(self, status: Callable[[], dict[str, Any]]) -> None:
        self._status = status
        self._live = Live(console=console, auto_refresh=False, transient=True) if console.is_terminal else None
        self._last = status()
        self._started = self._last_time = time.monotonic()

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def update(self) -> None:
        now = time.monotonic()
        elapsed = now - self._started
        # A log file gets a line a second at first, and then one every ten.
        if now - self._last_time < (1 if self._live or elapsed < 10 else 10):
            return
        status = self._status()
        rows = [
            _row(name, module, self._last["modules"][name], now - self._last_time)
            for name, module in status["modules"].items()
        ]
        self._last, self._last_time = status, now
        minutes, seconds = divmod(int(elapsed), 60)
        clock = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" + (" stopping" if status["stopping"] else "")
        if self._live:
            self._live.update(self._table(clock, rows), refresh=True)
        else:
            say(f"{clock}  " + " | ".join(map(self._phrase, rows)))

    @staticmethod
    def _phrase(row: _Row) -> str:
        ring = "" if row.fill is None else f"ring {row.fill:.0%}"
        state = "" if row.state == "running" else row.state
        parts = (state, row.record_rate, row.byte_rate, ring, row.tally, row.losses and f"LOSS {row.losses}")
        return f"{row.name}: " + ", ".join(filter(None, parts))

    @staticmethod
    def _table(clock: str, rows: list[_Row]) -> Group:
        grid = table("module", "state", ">records", ">data", ">CPU", "ring", ">so far", "losses")
        for row in rows:
            ring = Text()
            if row.fill is not None:
                bar = ("#" * round(row.fill * _BAR_WIDTH)).ljust(_BAR_WIDTH, ".")
                ring = Text(f"{bar}{row.fill:5.0%}", "yellow" if row.fill > 0.8 else "")
            state = Text(row.state, {"error": "bold red", "held back": "yellow"}.get(row.state, ""))
            losses = Text(row.losses, "bold red") if row.losses else Text("none", "green")
            grid.add_row(row.name, state, row.record_rate, row.byte_rate, row.cpu, ring, row.tally, losses)
        return Group(Text(clock), grid)
