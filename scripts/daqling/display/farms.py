"""Tables give the replicas of a module one row, and so they do for the like modules of many hosts."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from daqling.hosts.names import without_numbers

_MOST_ROWS_ON_HOSTS = 24

Module = dict[str, Any]


def by_farm(modules: dict[str, Module]) -> dict[str, list[Module]]:
    """The modules of a plan, a status or a report, by the names that the user gave them."""
    farms: dict[str, list[Module]] = {}
    for name, module in modules.items():
        farms.setdefault(module.get("replica_of") or name, []).append(module)
    return farms


def row_names(modules: dict[str, Module]) -> dict[str, str]:
    """The row of each module. In a large system on hosts, names of one type that differ only in numbers share one."""
    rows = {name: module.get("replica_of") or name for name, module in modules.items()}
    if len(set(rows.values())) <= _MOST_ROWS_ON_HOSTS or not any(module.get("host") for module in modules.values()):
        return rows
    alike: dict[str, dict[str, str]] = {}
    for name, farm in rows.items():
        alike.setdefault(without_numbers(farm), {})[farm] = modules[name]["type"]
    shared = {pattern for pattern, types in alike.items() if len(types) > 1 and len(set(types.values())) == 1}
    return {name: without_numbers(farm) if without_numbers(farm) in shared else farm for name, farm in rows.items()}


def by_row(modules: dict[str, Module]) -> dict[str, list[Module]]:
    rows: dict[str, list[Module]] = {}
    for name, row in row_names(modules).items():
        rows.setdefault(row, []).append(modules[name])
    return rows


def with_count(name: str, count: int) -> str:
    return name if count == 1 else f"{name} x{count}"


def label(name: str, replicas: list[Module]) -> str:
    return with_count(name, len(replicas))


def total(replicas: list[Module], key: str) -> Counter[str]:
    """Of their "counters" or "losses"."""
    counts: Counter[str] = Counter()
    for module in replicas:
        counts.update(module.get(key, {}))
    return counts


def merge_lines(lines: Iterable[str], modules: dict[str, Module]) -> list[str]:
    """Lines of the form "module: text", with one for the replicas of a farm that all say the same."""
    speakers: dict[tuple[str, str], list[str]] = {}
    for line in lines:
        name, _, text = line.partition(": ")
        speakers.setdefault((modules.get(name, {}).get("replica_of") or name, text), []).append(line)
    farms = by_farm(modules)
    merged = []
    for (farm, text), same in speakers.items():
        is_unanimous = len(set(same)) == len(farms.get(farm, ())) > 1
        merged += [f"each {farm}: {text}"] if is_unanimous else same
    return merged


def state_of(replicas: list[Module], *, in_run: bool = True) -> str:
    """The state that most needs attention, and how many of the replicas are in it unless all are."""
    states = ["held back" if module.get("held_back") else module["state"] for module in replicas]
    state = next((each for each in ("error", "held back", "paused", "running") if each in states), states[0])
    word = "done" if state == "ready" and in_run else state
    return word if states.count(state) == len(states) else f"{states.count(state)} {word}"


def ring_fill(replicas: list[Module]) -> float | None:
    """Of the fullest."""
    return max((each["ring"]["used"] / each["ring"]["bytes"] for each in replicas if "ring" in each), default=None)
