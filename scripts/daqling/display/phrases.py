"""Times, rates, states, losses and alarms, in few words."""

from typing import Any

from daqling.display.farms import Module, merge_lines
from daqling.hosts.names import ABSENT_HOST, LINK_DOWN, link_end

_MOST_LINKS_NAMED = 3

Json = dict[str, Any]


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def with_prefix(number: float, unit: str) -> str:
    """Such as "30.5 kHz"."""
    for prefix in ("", "k", "M", "G"):
        if number < 999.5:
            return f"{number:.3g} {prefix}{unit}"
        number /= 1000
    return f"{number:,.1f} T{unit}"


def list_losses(losses: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in losses.items())


def is_in_run(status: Json) -> bool:
    return status["state"] in ("running", "paused")


def state_word(status: Json) -> str:
    return str(status["busy"] or ("stopping" if status["stopping"] else status["state"]))


def word_alarms(alarms: list[Json], modules: dict[str, Module]) -> list[str]:
    """Absent hosts come first, as they explain the rest. The many links that do not reach one host share a line."""
    hosts = [alarm["text"] for alarm in alarms if alarm["name"] == ABSENT_HOST]
    absences, others = tuple(hosts), []
    links: dict[str, list[str]] = {}
    for alarm in alarms:
        # Of a link's end, that it has gone with its host is no news.
        if alarm["name"] == ABSENT_HOST or (link_end(alarm["module"]) and alarm["text"].startswith(absences)):
            continue
        if alarm["name"] == LINK_DOWN:
            links.setdefault(alarm["text"], []).append(alarm["module"])
        else:
            others.append(": ".join(filter(None, (alarm["module"], alarm["text"]))))
    for text, names in links.items():
        speakers = names if len(names) <= _MOST_LINKS_NAMED else [f"{names[0]} and {len(names) - 1} more links"]
        hosts += [f"{name}: {text}" for name in speakers]
    return [*hosts, *merge_lines(others, modules)]
