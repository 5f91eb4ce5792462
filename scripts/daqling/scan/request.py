"""What a scan is to do, and the check of all its steps."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from daqling import _core
from daqling.scan.steps import ScanError, Step, as_overrides

_MOST_FAULTS_SHOWN = 10

Json = dict[str, Any]


@dataclass(frozen=True)
class Request:
    """As it stands in the journal. `system` is None if the scan brings up its own; paths start at `folder`."""

    file: str
    system: str | None
    folder: str
    overrides: list[str]
    steps: list[Step]
    limits: Json
    comment: str | None
    tags: list[str]
    launcher: str | None

    def is_same_scan(self, other: Json) -> bool:
        return all(getattr(self, key) == other.get(key) for key in ("file", "overrides", "steps", "limits"))

    def overrides_of(self, step: int) -> list[str]:
        """Steps count from 1."""
        return [*self.overrides, *as_overrides(self.steps[step - 1])]

    def describe(self, step: int) -> str:
        return f"step {step} of {len(self.steps)} ({' '.join(as_overrides(self.steps[step - 1]))})"


def digest_of(plan: Json) -> str:
    """Of all that the topology says about its modules and their hosts."""
    topology = plan["topology"]
    said = [topology[key] for key in ("modules", "hosts", "network")] if "hosts" in topology else topology["modules"]
    return hashlib.sha256(json.dumps(said, sort_keys=True).encode()).hexdigest()


def check(request: Request, plan_of: Callable[[int], Json]) -> dict[int, str]:
    """Returns each step's digest, or raises `ScanError` with each fault once."""
    digests: dict[int, str] = {}
    faults: dict[str, list[int]] = {}
    for step in range(1, len(request.steps) + 1):
        try:
            plan = plan_of(step)
        except _core.TopologyError as error:
            fault: str | None = str(error)
        else:
            digests[step] = digest_of(plan)
            fault = _why_endless(request.limits, list(plan["modules"].values()))
            if request.launcher and not plan["hosts"]:
                fault = f'--launcher is for a topology whose modules have a "host", and {request.file} has none.'
        if fault:
            faults.setdefault(fault, []).append(step)
    lines = []
    for fault, steps in list(faults.items())[:_MOST_FAULTS_SHOWN]:
        more = f" and {len(steps) - 1} more" if len(steps) > 1 else ""
        lines.append(fault if len(steps) == len(request.steps) else f"In {request.describe(steps[0])}{more}: {fault}")
    if len(faults) > _MOST_FAULTS_SHOWN:
        lines.append(f"There are {len(faults) - _MOST_FAULTS_SHOWN} more faults.")
    if lines:
        raise ScanError("\n".join([*lines, "No step was taken."]))
    return digests


def _why_endless(limits: Json, modules: list[Json]) -> str | None:
    counts = limits["events"] is not None or limits["bytes"] is not None
    if counts and not any(module["type"] == "recorder" for module in modules):
        return "A limit of events or bytes counts what recorders take, and there is no recorder."
    if not counts and limits["duration"] is None and not any(module["finite"] for module in modules):
        return "No source is finite, so a run would never end. Give --duration, --events or --bytes."
    return None
