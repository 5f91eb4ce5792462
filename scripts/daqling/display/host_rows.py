"""The hosts of a status or a report, and the links between them, as rows for the terminal and the page."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from daqling.hosts.names import LINK_DOWN, link_end, without_numbers

T = TypeVar("T")
Json = Mapping[str, Any]

FULL = 0.8
_STATES = ("lost", "away", "up")
_MOST_ABSENT_NAMED = 6


@dataclass
class HostRow:
    """`cpu`, `sent` and `received` are totals, or per second. That of links counts in neither host's `cpu`."""

    name: str
    state: str
    address: str
    modules: int
    cpu: float
    sent: float
    received: float
    count: int = 1


@dataclass
class LinkRow:
    """`records` and `bytes` are totals, or per second. `trouble` is "down", "bottleneck" or empty."""

    name: str
    from_host: str
    to_host: str
    records: float
    bytes: float
    fill: float
    resent: int
    trouble: str
    count: int = 1


@dataclass
class Counts:
    """By module or link, and then by counter."""

    modules: Mapping[str, Mapping[str, float]]
    crossings: Mapping[str, Mapping[str, float]]


def totals_of(status: Json) -> Counts:
    return Counts({name: module["counters"] for name, module in status["modules"].items()}, status.get("crossings", {}))


def rates_of(before: Json, status: Json, seconds: float) -> Counts:
    def rates(old: Mapping[str, Json], new: Mapping[str, Json], keys: tuple[str, ...]) -> dict[str, dict[str, float]]:
        return {
            name: {key: max(0, counts.get(key, 0) - old.get(name, counts).get(key, 0)) / seconds for key in keys}
            for name, counts in new.items()
        }

    old, new = totals_of(before), totals_of(status)
    return Counts(
        rates(old.modules, new.modules, ("cpu_seconds",)), rates(old.crossings, new.crossings, ("received", "bytes"))
    )


def absent_hosts(status: Json) -> dict[str, str]:
    """With their states."""
    return {name: host["state"] for name, host in status.get("hosts", {}).items() if host["state"] != "up"}


def count_hosts(status: Json) -> str:
    """Such as "148 up, 2 lost"."""
    states = Counter(host["state"] for host in status.get("hosts", {}).values())
    return ", ".join(f"{states[state]} {state}" for state in reversed(_STATES) if states[state])


def host_rows(status: Json, counts: Counts) -> list[HostRow]:
    """Those that need attention come first."""
    rows = {
        name: HostRow(name, host["state"], host["address"], 0, 0, 0, 0)
        for name, host in status.get("hosts", {}).items()
    }
    for name, module in status["modules"].items():
        if row := rows.get(module.get("host")):
            row.modules += 1
            row.cpu += counts.modules.get(name, {}).get("cpu_seconds", 0)
    for name, crossing in status.get("crossings", {}).items():
        size = counts.crossings.get(name, {}).get("bytes", 0)
        if row := rows.get(crossing["from_host"]):
            row.sent += size
        if row := rows.get(crossing["to_host"]):
            row.received += size
    return sorted(rows.values(), key=lambda row: _STATES.index(row.state))


def link_rows(status: Json, counts: Counts) -> list[LinkRow]:
    """Those that need attention come first."""
    absent, bottleneck = absent_hosts(status), link_end(status.get("bottleneck"))
    down = {alarm["module"] for alarm in status.get("alarms", ()) if alarm["active"] and alarm["name"] == LINK_DOWN}
    rows = []
    for name, crossing in status.get("crossings", {}).items():
        own, hosts = counts.crossings.get(name, {}), (crossing["from_host"], crossing["to_host"])
        is_down = name in down or not absent.keys().isdisjoint(hosts)
        trouble = "down" if is_down else "bottleneck" if bottleneck and bottleneck.crossing == name else ""
        fill = min(1, crossing["queued"] / crossing["queue"])
        rows.append(
            LinkRow(
                name, *hosts, own.get("received", 0), own.get("bytes", 0), fill, crossing["resent_batches"], trouble
            )
        )
    return sorted(rows, key=lambda row: (not row.trouble, row.fill <= FULL, not row.resent))


def grouped(rows: Iterable[T], key: Callable[[T], object]) -> list[list[T]]:
    groups: dict[object, list[T]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return list(groups.values())


def common_name(names: Iterable[str]) -> str:
    """Of names that differ only in their numbers."""
    first, *others = dict.fromkeys(names)
    return without_numbers(first) if others else first


def join_hosts(rows: list[HostRow]) -> list[HostRow]:
    """One row for those in one state whose names differ only in their numbers. A few absent ones keep their own."""
    names_absent = sum(row.state != "up" for row in rows) <= _MOST_ABSENT_NAMED

    def kind(row: HostRow) -> object:
        return row.name if names_absent and row.state != "up" else without_numbers(row.name), row.state

    return [
        HostRow(
            common_name(row.name for row in group),
            group[0].state,
            group[0].address if len(group) == 1 else "",
            sum(row.modules for row in group),
            sum(row.cpu for row in group),
            sum(row.sent for row in group),
            sum(row.received for row in group),
            len(group),
        )
        for group in grouped(rows, kind)
    ]


def join_links(rows: list[LinkRow]) -> list[LinkRow]:
    """The same for links. A row has their sums, and the fullest queue."""

    def kind(row: LinkRow) -> object:
        return without_numbers(row.name), without_numbers(row.from_host), row.trouble, row.fill > FULL

    return [
        LinkRow(
            common_name(row.name for row in group),
            common_name(row.from_host for row in group),
            common_name(row.to_host for row in group),
            sum(row.records for row in group),
            sum(row.bytes for row in group),
            max(row.fill for row in group),
            sum(row.resent for row in group),
            group[0].trouble,
            len(group),
        )
        for group in grouped(rows, kind)
    ]
