"""Hosts and the links between them, on a terminal. A system without hosts gets nothing from here."""

from collections.abc import Callable, Iterable
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from daqling._core import format_size
from daqling.cli.bars import fill_cell
from daqling.cli.terminal import printable, table
from daqling.display.farms import Module, with_count
from daqling.display.host_rows import (
    Counts,
    HostRow,
    LinkRow,
    absent_hosts,
    count_hosts,
    host_rows,
    join_hosts,
    join_links,
    link_rows,
    totals_of,
)
from daqling.display.phrases import with_prefix
from daqling.hosts.names import name_hosts

MOST_ROWS = 12
_STYLES = {"lost": "bold red", "down": "bold red", "away": "bold yellow", "bottleneck": "bold yellow"}

Json = dict[str, Any]


def host_heading(modules: dict[str, Module]) -> list[str]:
    return ["host"] if any(module.get("host") for module in modules.values()) else []


def host_cell(modules: list[Module], status: Json) -> list[Text]:
    """For the row of these modules. What is known of those on an absent host is old, which this shows."""
    hosts = list(dict.fromkeys(module["host"] for module in modules if module.get("host")))
    if not hosts:
        return []
    known = status.get("hosts", {})
    states = [known.get(host, {}).get("state") for host in hosts]
    for state in ("lost", "away"):
        if count := states.count(state):
            return [Text(f"{name_hosts(hosts)} ({state if len(hosts) == 1 else f'{count} {state}'})", _STYLES[state])]
    return [Text(name_hosts(hosts))]


def host_tables(
    status: Json, rates: Counts | None = None, *, only: str | None = None, has_queues: bool = True
) -> list[RenderableType]:
    """With `rates`, or else the totals. `only` picks one host, and its links."""
    counts = rates or totals_of(status)
    hosts = [row for row in host_rows(status, counts) if only in (None, row.name)]
    links = [row for row in link_rows(status, counts) if only in (None, row.from_host, row.to_host)]
    parts: list[RenderableType] = []
    if hosts:
        parts += [Text(), _host_table(join_hosts(hosts) if len(hosts) > MOST_ROWS else hosts, rates is not None)]
    if links:
        rows = join_links(links) if len(links) > MOST_ROWS else links
        parts += [Text(), _link_table(rows, rates is not None, has_queues)]
    return parts


def host_phrase(status: Json, rates: Counts) -> list[str]:
    """For a line of plain text."""
    if not status.get("hosts"):
        return []
    absent, links = absent_hosts(status), link_rows(status, rates)
    phrases = [f"hosts: {count_hosts(status)}" + (f" ({name_hosts(absent)})" if absent else "")]
    if links:
        parts = [with_prefix(sum(row.bytes for row in links), "B/s"), f"queue {max(row.fill for row in links):.0%}"]
        down, resent = sum(row.trouble == "down" for row in links), sum(row.resent for row in links)
        parts += [f"{down} DOWN"] * bool(down) + [f"{resent:,} resent"] * bool(resent)
        phrases.append(f"links: {', '.join(parts)}")
    return phrases


def cut_short(grid: Table, counts: Iterable[int], things: str) -> Table:
    """Says how many of them the rows after the first `MOST_ROWS` stand for."""
    if rest := sum(list(counts)[MOST_ROWS:]):
        grid.caption, grid.caption_justify = f"and {rest} more {things}", "left"
    return grid


def _size_shape(is_rate: bool) -> Callable[[float], str]:
    return lambda size: with_prefix(size, "B/s") if is_rate else format_size(int(size))


def _host_table(rows: list[HostRow], is_rate: bool) -> Table:
    size = _size_shape(is_rate)
    grid = table("host", "state", "address", ">modules", ">CPU", ">sent", ">received")
    for row in rows[:MOST_ROWS]:
        grid.add_row(
            with_count(row.name, row.count),
            Text(row.state, _STYLES.get(row.state, "")),
            printable(row.address),
            str(row.modules),
            f"{row.cpu:.0%}" if is_rate else f"{row.cpu:.2f} s",
            size(row.sent),
            size(row.received),
        )
    return cut_short(grid, (row.count for row in rows), "hosts")


def _link_table(rows: list[LinkRow], is_rate: bool, has_queues: bool) -> Table:
    size = _size_shape(is_rate)
    grid = table("link", "from", "state", ">records", ">data", *["queue"] * has_queues, ">resent")
    for row in rows[:MOST_ROWS]:
        grid.add_row(
            with_count(row.name, row.count),
            row.from_host,
            Text(row.trouble or "up", _STYLES.get(row.trouble, "")),
            with_prefix(row.records, "Hz") if is_rate else f"{row.records:,.0f}",
            size(row.bytes),
            *[fill_cell(row.fill)] * has_queues,
            Text(f"{row.resent:,}", "yellow" if row.resent else ""),
        )
    return cut_short(grid, (row.count for row in rows), "links")
