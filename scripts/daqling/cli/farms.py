"""Tables give the replicas of a module one row."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

Module = dict[str, Any]


def by_farm(modules: dict[str, Module]) -> dict[str, list[Module]]:
    """The modules of a plan, a status or a report, by the names that the user gave them."""
    farms: dict[str, list[Module]] = {}
    for name, module in modules.items():
        farms.setdefault(module.get("replica_of") or name, []).append(module)
    return farms


def label(name: str, replicas: list[Module]) -> str:
    return name if len(replicas) == 1 else f"{name} x{len(replicas)}"


def total(replicas: list[Module], key: str) -> Counter[str]:
    """Of their "counters" or "losses"."""
    counts: Counter[str] = Counter()
    for module in replicas:
        counts.update(module.get(key, {}))
    return counts


def farm_names(names: Iterable[str], modules: dict[str, Module]) -> list[str]:
    """The user's names for these modules, each once."""
    return list(dict.fromkeys(modules[name].get("replica_of") or name for name in names))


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
