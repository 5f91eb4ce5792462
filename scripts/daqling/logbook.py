"""A system's log: its modules' files and its controller's own lines, as one series."""

import contextlib
import itertools
import json
import re
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from daqling._core import TopologyError
from daqling.hosts.names import host_of, hosts_of_modules, without_replica

LEVELS = ("info", "warning", "error")
CONTROL = "run-control"
"""Who speaks in the controller's own lines. No module can have that name."""

_MOST_LINES_KEPT = 50_000
_LINE = re.compile(rf"(\d{{4}}-\d\d-\d\dT[\d:.]+Z) ({'|'.join(LEVELS)}) (\S+): (.*)")

Line = dict[str, Any]


def time_now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def check_level(level: str) -> str:
    if level not in LEVELS:
        raise TopologyError(f'There is no level "{level}". Choose from: {", ".join(LEVELS)}.')
    return level


def format_line(line: Line) -> str:
    """Further lines of one entry are indented, so that none can pass for an entry of its own."""
    return f"{line['time']} {line['level']} {line['module']}: {line['text']}".replace("\n", "\n  ")


def parse_lines(data: bytes) -> list[Line]:
    lines: list[Line] = []
    for text in data.decode(errors="replace").removesuffix("\n").split("\n"):
        if found := _LINE.fullmatch(text):
            lines.append(dict(zip(("time", "level", "module", "text"), found.groups(), strict=True)))
        elif lines:
            lines[-1]["text"] += "\n" + text.removeprefix("  ")
    return lines


def hosts_in_run(run_folder: Path) -> dict[str, str]:
    """By module. Empty for a run without hosts, or whose topology is lost or damaged."""
    try:
        return hosts_of_modules(json.loads((run_folder / "topology.json").read_bytes()))
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}


def _with_hosts(lines: Iterable[Line], hosts: dict[str, str]) -> list[Line]:
    return [line | {"host": host_of(line["module"], hosts)} if hosts else line for line in lines]


def read_logs(run_folder: Path) -> list[Line]:
    lines = (line for path in sorted(run_folder.glob("logs/*.log")) for line in parse_lines(path.read_bytes()))
    return sorted(_with_hosts(lines, hosts_in_run(run_folder)), key=lambda line: line["time"])


def alarm_changes(before: Sequence[dict[str, Any]], alarms: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those that were raised or cleared between two looks at a run. One that was both comes twice."""
    known = {(alarm["module"], alarm["name"]): alarm for alarm in before}
    changes = []
    for alarm in alarms:
        earlier = known.get((alarm["module"], alarm["name"]), {"times": 0, "active": False})
        raised = alarm["times"] > earlier["times"]
        if raised:
            changes.append({**alarm, "active": True, "cleared": None})
        if not alarm["active"] and (raised or earlier["active"]):
            changes.append(alarm)
    return changes


@dataclass(frozen=True)
class Filter:
    modules: Sequence[str] = ()
    level: str | None = None
    text: str | None = None
    hosts: Sequence[str] = ()

    def apply(self, lines: Iterable[Line], limit: int | None = None) -> list[Line]:
        """The last `limit` that pass."""
        levels = LEVELS[LEVELS.index(check_level(self.level or "info")) :]
        text = (self.text or "").casefold()
        passed = (
            line
            for line in lines
            if line["level"] in levels and text in line["text"].casefold()
            if not self.modules or line["module"] in self.modules or without_replica(line["module"]) in self.modules
            if not self.hosts or line.get("host") in self.hosts
        )
        return list(deque(passed, maxlen=limit))


class Logbook:
    """Keeps the latest lines, numbered. Any thread may use it.

    The controller's own also go to `journal`, and into the folder of the run that is going or comes next.
    """

    def __init__(self, system: str, journal: Path | None) -> None:
        self._system = re.sub(r"\s", "_", system)
        self._journal = journal
        self._lock = threading.Lock()
        self._lines: deque[Line] = deque(maxlen=_MOST_LINES_KEPT)
        self._count = 0
        self._run: int | None = None
        self._folder: Path | None = None
        self._offsets: dict[Path, int] = {}
        self._hosts: dict[str, str] = {}
        self._for_next_run: deque[Line] = deque(maxlen=_MOST_LINES_KEPT)

    def begin_run(self, number: int, run_folder: Path) -> None:
        with self._lock:
            self._run, self._folder, self._offsets = number, run_folder / "logs", {}
            self._hosts = hosts_in_run(run_folder)
            _append(self._folder / f"{CONTROL}.log", self._for_next_run)
            self._for_next_run.clear()

    def end_run(self) -> None:
        with self._lock:
            self._collect()
            self._run = self._folder = None

    def write(self, text: str, level: str = "info") -> None:
        with self._lock:
            self._collect()
            line = {"time": time_now(), "level": check_level(level), "module": CONTROL, "text": text}
            self._keep([line])
            if self._journal:
                _append(self._journal, [{**line, "module": self._system}])
            if self._folder:
                _append(self._folder / f"{CONTROL}.log", [line])
            else:
                self._for_next_run.append(line)

    def lines(self, after: int = 0) -> list[Line]:
        with self._lock:
            self._collect()
            return list(itertools.islice(reversed(self._lines), max(0, self._count - after)))[::-1]

    def _collect(self) -> None:
        if self._folder is None:
            return
        fresh = []
        with contextlib.suppress(OSError):  # The folder may have been deleted, or its disk be gone.
            for path in self._folder.glob("*.log"):
                offset = self._offsets.get(path, 0)
                if path.stem != CONTROL and path.stat().st_size > offset:
                    with path.open("rb") as file:
                        file.seek(offset)
                        data = file.read()
                    whole_lines = data[: data.rfind(b"\n") + 1]
                    self._offsets[path] = offset + len(whole_lines)
                    fresh += parse_lines(whole_lines)
        self._keep(sorted(fresh, key=lambda line: line["time"]))

    def _keep(self, lines: list[Line]) -> None:
        for line in _with_hosts(lines, self._hosts):
            self._count += 1
            self._lines.append({"number": self._count, "run": self._run, **line})


def _append(path: Path, lines: Iterable[Line]) -> None:
    # A full disk must not keep a command from being carried out.
    with contextlib.suppress(OSError), path.open("a", encoding="utf-8", errors="replace") as file:
        file.write("".join(format_line(line) + "\n" for line in lines))
