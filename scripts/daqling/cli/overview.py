"""What a status says about the system as a whole, for people."""

from typing import Any

from rich.text import Text

from daqling._core import format_size
from daqling.cli.terminal import command_line, printable
from daqling.display.farms import Module, merge_lines
from daqling.display.phrases import clock, is_in_run, state_word, word_alarms
from daqling.hosts.names import ABSENT_HOST, describe_bottleneck

VERDICT_STYLES = {"clean": "bold green", "lossy": "bold yellow", "failed": "bold red"}
_MOST_PROBLEMS_SHOWN = 10

Json = dict[str, Any]


def shortened(lines: list[str], status: Json, things: str) -> list[str]:
    """One fault of a network may give a line for each of hundreds of hosts."""
    if "hosts" not in status or len(lines) <= _MOST_PROBLEMS_SHOWN + 1:
        return lines
    return [*lines[:_MOST_PROBLEMS_SHOWN], f"and {len(lines) - _MOST_PROBLEMS_SHOWN} more {things}"]


def alarm_lines(alarms: list[Json], modules: dict[str, Module]) -> list[str]:
    """The active ones, and then those that have cleared."""
    return [
        f"{heading}: {line}"
        for heading, active in (("alarm", True), ("alarm cleared", False))
        for line in word_alarms([alarm for alarm in alarms if alarm["active"] == active], modules)
    ]


def _progress(status: Json) -> str:
    """Towards the run's limits."""
    limits, progress, left = status["limits"], status["progress"], status["runs_left"]
    shapes = {"duration": (clock, ""), "events": ("{:,}".format, " events"), "bytes": (format_size, "")}
    parts = [
        f"{shape(progress[key])} of {shape(limits[key])}{unit}"
        for key, (shape, unit) in shapes.items()
        if limits[key] is not None
    ]
    if left != 0:
        parts.append("more runs follow until it is stopped" if left is None else f"runs to follow: {left}")
    return ", ".join(parts)


def headline(status: Json) -> list[Text]:
    state = state_word(status)
    first = Text(printable(f"{status['name']}: {state}"), "bold red" if state == "error" else "bold")
    verdict = status.get("verdict")
    if is_in_run(status):
        first.append(f", run {status['run']}, {clock(status.get('seconds', 0))}")
        if verdict:
            first.append(", ").append(f"{verdict} so far", VERDICT_STYLES[verdict])
    elif verdict:
        first.append(f", run {status['run']} " + ("has " if verdict == "failed" else "was "))
        first.append(verdict, VERDICT_STYLES[verdict])
    lines = [_progress(status) if is_in_run(status) else ""]
    if sum(status.get("series", {}).values()) and status["limits"]["runs"] != 1:
        lines.append("Runs of this series: " + ", ".join(f"{n} {kind}" for kind, n in status["series"].items() if n))
    if status.get("overrides"):
        lines.append(f"Unlike its file: {', '.join(status['overrides'])}")
    return [first, *(Text(printable(line)) for line in lines if line)]


def findings(status: Json) -> list[Text]:
    """What needs attention."""
    modules = status["modules"]
    problems = merge_lines(status.get("problems", []), modules)
    lines = [(f"bottleneck: {describe_bottleneck(status)}", "bold yellow")] if status.get("bottleneck") else []
    lines += [(f"problem: {problem}", "red") for problem in problems[:_MOST_PROBLEMS_SHOWN]]
    if len(problems) > _MOST_PROBLEMS_SHOWN:
        lines.append((f"and {len(problems) - _MOST_PROBLEMS_SHOWN} more problems, which --json lists", "red"))
    for line in shortened(alarm_lines(status["alarms"], modules), status, "alarms, which --json lists"):
        lines.append((line, "bold yellow" if line.startswith("alarm:") else "dim"))
    told = {alarm["module"] for alarm in status["alarms"] if alarm["name"] == ABSENT_HOST and alarm["active"]}
    lost = [  # Between runs, no alarm tells of it.
        f'host "{name}" was lost, as {host["lost_because"]}'
        for name, host in status.get("hosts", {}).items()
        if host["state"] == "lost" and name not in told and not status["busy"]
    ]
    lines += [(line, "red") for line in shortened(lost, status, "hosts were lost")]
    if status["state"] == "error" and status.get("stays") and not status["busy"]:
        lines.append((f"`{command_line('start')}` replaces the processes, and takes the next run.", ""))
    return [Text(printable(line), style) for line, style in lines]
