"""Shows a run while it goes: a table on a terminal, plain lines elsewhere."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from daqling.cli.bars import fill_cell
from daqling.cli.host_tables import host_cell, host_heading, host_phrase, host_tables
from daqling.cli.overview import alarm_lines, findings, headline, shortened
from daqling.cli.terminal import console, say, table
from daqling.display.farms import Module, by_row, label, ring_fill, state_of, total
from daqling.display.host_rows import rates_of
from daqling.display.phrases import clock, list_losses, with_prefix
from daqling.logbook import alarm_changes

_SECONDS_BETWEEN_LOOKS = 0.35
_WIDTH_FOR_BAR_AND_HOST = 100
_TALLIES = ("events", "decisions", "hits", "sent", "forwarded")


@dataclass
class _Row:
    name: str
    modules: list[Module]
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


def state_cell(state: str) -> Text:
    return Text(state, {"error": "bold red", "held back": "yellow"}.get(state.lstrip("0123456789 "), ""))


def ring_cell(fill: float | None, status: dict[str, Any]) -> Text:
    """On a narrow terminal, the bar makes room for the host."""
    return fill_cell(fill, has_bar="hosts" not in status or console.width >= _WIDTH_FOR_BAR_AND_HOST)


def losses_cell(losses: dict[str, int]) -> Text:
    return Text(list_losses(losses), "bold red") if losses else Text("none", "green")


def _news(before: dict[str, Any], status: dict[str, Any]) -> list[str]:
    """The alarms that were raised or cleared between two looks, and the modules that failed."""
    changes = alarm_changes(before["alarms"], status["alarms"])
    failures = [
        f"{name} has failed, and the run goes on without it."
        for name, module in status["modules"].items()
        if module["state"] == "error" and before["modules"].get(name, {}).get("state") != "error"
        if module["on_failure"] == "continue"
    ]
    return shortened(alarm_lines(changes, status["modules"]), status, "alarms") + shortened(
        failures, status, "failures"
    )


def _row(name: str, replicas: list[Module], before: list[Module], seconds: float) -> _Row:
    counters, earlier = total(replicas, "counters"), total(before, "counters")

    def rate(counter: str) -> float:
        return (counters[counter] - earlier[counter]) / seconds

    # A source has only an output; for the others, the work is in what they take.
    side = "in" if counters["records_in"] else "out"
    return _Row(
        label(name, replicas),
        replicas,
        state_of(replicas),
        with_prefix(rate(f"records_{side}"), "Hz"),
        with_prefix(rate(f"bytes_{side}"), "B/s"),
        f"{rate('cpu_seconds'):.0%}",
        ring_fill(replicas),
        tally(counters),
        total(replicas, "losses"),
    )


def _rows(before: dict[str, Any], status: dict[str, Any], seconds: float) -> list[_Row]:
    earlier = by_row(before["modules"])
    return [_row(name, replicas, earlier[name], seconds) for name, replicas in by_row(status["modules"]).items()]


def on_host(status: dict[str, Any], host: str | None) -> dict[str, Any]:
    """With only that host's modules, if one is given."""
    return status | {
        "modules": {name: each for name, each in status["modules"].items() if host in (None, each.get("host"))}
    }


def rate_tables(
    before: dict[str, Any], status: dict[str, Any], seconds: float, host: str | None = None
) -> list[RenderableType]:
    """From two looks at one run, that many seconds apart."""
    headings = ("state", ">records", ">data", ">CPU", "ring", ">so far", "losses")
    grid = table("module", *host_heading(status["modules"]), *headings)
    for row in _rows(on_host(before, host), on_host(status, host), seconds):
        rates = (row.record_rate, row.byte_rate, row.cpu)
        cells = (*rates, ring_cell(row.fill, status), row.tally, losses_cell(row.losses))
        grid.add_row(row.name, *host_cell(row.modules, status), state_cell(row.state), *cells)
    return [grid, *host_tables(status, rates_of(before, status, seconds), only=host)]


def screen(status: dict[str, Any], tables: list[RenderableType]) -> Group:
    """A terminal cuts off what is too long for it, as the tables of hosts soon are. That must not be an alarm."""
    if "hosts" in status:
        return Group(*headline(status), *findings(status), *tables)
    return Group(*headline(status), *tables, *findings(status))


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
            self._live.update(screen(active, rate_tables(before, status, seconds)), refresh=True)
        else:
            hosts = host_phrase(status, rates_of(before, status, seconds))
            phrases = " | ".join([*map(self._phrase, _rows(before, status, seconds)), *hosts])
            say(f"{clock(elapsed)}{' stopping' if status['stopping'] else ''}  {phrases}")

    @staticmethod
    def _phrase(row: _Row) -> str:
        ring = "" if row.fill is None else f"ring {row.fill:.0%}"
        state = "" if row.state == "running" else row.state
        losses = f"LOSS {list_losses(row.losses)}" if row.losses else ""
        parts = (state, row.record_rate, row.byte_rate, ring, row.tally, losses)
        return f"{row.name}: " + ", ".join(filter(None, parts))
