"""Shows a run while it goes: a table on a terminal, plain lines elsewhere."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from daqling.cli.farms import Module, by_farm, label, total
from daqling.cli.overview import alarm_lines, clock, findings, headline
from daqling.cli.terminal import console, say, table, with_prefix
from daqling.logbook import alarm_changes

_BAR_WIDTH = 8
_SECONDS_BETWEEN_LOOKS = 0.35
_TALLIES = ("events", "decisions", "hits", "sent", "forwarded")


@dataclass
class _Row:
    name: str
    state: str
    record_rate: str
    byte_rate: str
    cpu: str
    fill: float | None
    tally: str
    losses: dict[str, int]


def tally(counters: dict[str, Any]) -> str:
    """The one count that says most about a module's work, if it has one."""
    if "bits_per_second" in counters:
        return with_prefix(counters["bits_per_second"], "b/s")
    return next((f"{counters[name]:,} {name}" for name in _TALLIES if name in counters), "")


def state_of(replicas: list[Module], *, in_run: bool = True) -> str:
    """The state that most needs attention, and how many of the replicas are in it unless all are."""
    states = ["held back" if module.get("held_back") else module["state"] for module in replicas]
    state = next((each for each in ("error", "held back", "paused", "running") if each in states), states[0])
    word = "done" if state == "ready" and in_run else state
    return word if states.count(state) == len(states) else f"{states.count(state)} {word}"


def ring_fill(replicas: list[Module]) -> float | None:
    """Of the fullest."""
    return max((each["ring"]["used"] / each["ring"]["bytes"] for each in replicas if "ring" in each), default=None)


def state_cell(state: str) -> Text:
    return Text(state, {"error": "bold red", "held back": "yellow"}.get(state.lstrip("0123456789 "), ""))


def ring_cell(fill: float | None) -> Text:
    if fill is None:
        return Text()
    bar = ("#" * round(fill * _BAR_WIDTH)).ljust(_BAR_WIDTH, ".")
    return Text(f"{bar}{fill:5.0%}", "yellow" if fill > 0.8 else "")


def _list_losses(losses: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in losses.items())


def losses_cell(losses: dict[str, int]) -> Text:
    return Text(_list_losses(losses), "bold red") if losses else Text("none", "green")


def _news(before: dict[str, Any], status: dict[str, Any]) -> list[str]:
    """The alarms that were raised or cleared between two looks, and the modules that failed."""
    changes = alarm_changes(before["alarms"], status["alarms"])
    return alarm_lines(changes, status["modules"]) + [
        f"{name} has failed, and the run goes on without it."
        for name, module in status["modules"].items()
        if module["state"] == "error" and before["modules"].get(name, {}).get("state") != "error"
        if module["on_failure"] == "continue"
    ]


def _row(name: str, replicas: list[Module], before: list[Module], seconds: float) -> _Row:
    counters, earlier = total(replicas, "counters"), total(before, "counters")

    def rate(counter: str) -> float:
        return (counters[counter] - earlier[counter]) / seconds

    # A source has only an output; for the others, the work is in what they take.
    side = "in" if counters["records_in"] else "out"
    return _Row(
        label(name, replicas),
        state_of(replicas),
        with_prefix(rate(f"records_{side}"), "Hz"),
        with_prefix(rate(f"bytes_{side}"), "B/s"),
        f"{rate('cpu_seconds'):.0%}",
        ring_fill(replicas),
        tally(counters),
        total(replicas, "losses"),
    )


def _rows(before: dict[str, Any], status: dict[str, Any], seconds: float) -> list[_Row]:
    earlier = by_farm(before["modules"])
    return [_row(name, replicas, earlier[name], seconds) for name, replicas in by_farm(status["modules"]).items()]


def rate_table(before: dict[str, Any], status: dict[str, Any], seconds: float) -> Table:
    """From two looks at one run, that many seconds apart."""
    grid = table("module", "state", ">records", ">data", ">CPU", "ring", ">so far", "losses")
    for row in _rows(before, status, seconds):
        rates = (row.record_rate, row.byte_rate, row.cpu)
        grid.add_row(row.name, state_cell(row.state), *rates, ring_cell(row.fill), row.tally, losses_cell(row.losses))
    return grid


class LiveView:
    """Call `update` often. Alarms are shown at the next look, and the rates when it is time."""

    def __init__(self, status: Callable[[], dict[str, Any]]) -> None:
        self._status = status
        self._live = Live(console=console, auto_refresh=False, transient=True) if console.is_terminal else None
        self._last = status()
        self._told: dict[str, Any] = {"alarms": [], "modules": {}}
        self._started = self._last_time = self._next_look = time.monotonic()

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def update(self) -> None:
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        status = self._status()
        for line in _news(self._told, status):
            say(line, "bold yellow")
        self._told = status
        now = time.monotonic()
        elapsed = now - self._started
        # A log file gets a line a second at first, and then one every ten.
        if now - self._last_time < (1 if self._live or elapsed < 10 else 10):
            return
        before, seconds = self._last, now - self._last_time
        self._last, self._last_time = status, now
        if self._live:
            active = status | {"alarms": [alarm for alarm in status["alarms"] if alarm["active"]]}
            grid = rate_table(before, status, seconds)
            self._live.update(Group(*headline(status), grid, *findings(active)), refresh=True)
        else:
            phrases = " | ".join(map(self._phrase, _rows(before, status, seconds)))
            say(f"{clock(elapsed)}{' stopping' if status['stopping'] else ''}  {phrases}")

    @staticmethod
    def _phrase(row: _Row) -> str:
        ring = "" if row.fill is None else f"ring {row.fill:.0%}"
        state = "" if row.state == "running" else row.state
        losses = f"LOSS {_list_losses(row.losses)}" if row.losses else ""
        parts = (state, row.record_rate, row.byte_rate, ring, row.tally, losses)
        return f"{row.name}: " + ", ".join(filter(None, parts))
