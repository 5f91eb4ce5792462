"""Talks to a system that another process of this user controls. docs/scripting.md is the reference."""

import contextlib
import functools
import getpass
import json
import math
import os
import select
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from daqling import _core

if TYPE_CHECKING:
    from daqling.stream import Subscription
    from daqling.tap import Tap

DEFAULT_TIMEOUT = 10.0

Json = dict[str, Any]


class ChoiceError(_core.Error):
    """The name fits none of the systems that are there, or several."""


def choose_system(systems: Sequence[_core.SystemAddress], name: str | None) -> _core.SystemAddress:
    """`name` is that of a system, or the process id of its controller. One system alone needs none."""
    if not systems:
        raise _core.Error("No system of yours is running on this host.")
    found = [system for system in systems if name in (None, system.name, str(system.pid))]
    if len(found) == 1:
        return found[0]
    choices = ", ".join(f'"{system.name}" (pid {system.pid})' for system in found or systems)
    if found:
        raise ChoiceError(f"Several systems are running: {choices}. Pick one with --name, by its name or its pid.")
    raise ChoiceError(f'No system is called "{name}". These are running: {choices}.')


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # As in a container whose user has no entry.
        return f"user {os.getuid()}"


def as_list(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _placed(overrides: str | Iterable[str], folders: Sequence[Path] | None) -> Json:
    return {"overrides": as_list(overrides), "folder": str(Path.cwd()), "folders": list(map(str, folders or ()))}


class Client:
    """Any thread may use it. A call raises `TopologyError` for a wrong request, and else `Error`.

    A command may take as long as it needs, but a call gives up once the system has been silent for `timeout` seconds.
    The system logs commands under the name `operator`.
    """

    def __init__(
        self, name: str | int | None = None, timeout: float = DEFAULT_TIMEOUT, *, operator: str | None = None
    ) -> None:
        self.address = choose_system(_core.find_systems(), None if name is None else str(name))
        self.operator = operator or user_name()
        self._timeout = timeout

    def is_up(self) -> bool:
        """Whether the system is still there. It needs no answer."""
        return any(system.workspace == self.address.workspace for system in _core.find_systems())

    def status(self) -> Json:
        status: Json = self._ask("status")
        return status

    def report(self) -> Json | None:
        """Of the last run that ended."""
        report: Json | None = self._ask("report")
        return report

    def plan(self) -> Json:
        """What `daq check --json` prints, and the resolved "topology"."""
        plan: Json = self._ask("plan")
        return plan

    def plots(self, module: str | None = None) -> dict[str, dict[str, Json]]:
        """The live plots, by module and name. A farm's name picks all its replicas."""
        plots: dict[str, dict[str, Json]] = self._ask("plots")
        return {name: own for name, own in plots.items() if module in (None, name, name.partition("-")[0])}

    def start(
        self,
        duration: float | str | None = None,
        events: int | str | None = None,
        bytes: int | str | None = None,
        runs: int | str | None = 1,
        comment: str | None = None,
        tags: str | Iterable[str] = (),
    ) -> int:
        """Starts a run that ends at the first of its limits, and returns its number once it takes data.

        Others follow until there have been `runs`, or for ever if that is None. Each gets the comment and the tags.
        """
        limits = {"duration": duration, "events": events, "bytes": bytes, "runs": runs}
        return int(self._ask("start", limits=limits, comment=comment, tags=as_list(tags)))

    def pause(self) -> None:
        self._ask("pause")

    def resume(self) -> None:
        self._ask("resume")

    def stop(self) -> Json | None:
        """Ends the run, with none to follow, and returns its report. Without a run, it does nothing."""
        report: Json | None = self._ask("stop")
        return report

    def wait(self, timeout: float | None = None) -> Json | None:
        """Waits until no run is going or due, and returns the last report. None if `timeout` seconds pass first."""
        report: Json | None = self.wait_for_series(timeout)["report"]
        return report

    def wait_for_series(self, timeout: float | None = None) -> Json:
        """As `wait`. Returns its "report", the "series" as in the status, and the "problems" that no report has."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        answer: Json = {"is_over": False, "last_folder": None}
        while True:
            try:
                answer = self._ask("wait", seconds=max(0, min(1, deadline - time.monotonic())))
            except _core.Error:
                # `daq run` leaves when its last run is over, and may do so between two of these requests.
                if not answer["last_folder"] or not (path := Path(answer["last_folder"], "report.json")).exists():
                    raise
                answer |= {"is_over": True, "report": json.loads(path.read_bytes())}
                answer["series"][answer["report"]["status"]] += 1
            if answer["is_over"] or time.monotonic() >= deadline:
                return {key: answer[key] for key in ("report", "series", "problems")}

    def down(self) -> Json | None:
        """Takes the system down, and returns when it is gone: with the report, if it had to end a run."""
        with contextlib.ExitStack() as stack:
            ended = select.poll()
            with contextlib.suppress(OSError):
                process = os.pidfd_open(self.address.pid)
                stack.callback(os.close, process)
                ended.register(process, select.POLLIN)
            report: Json | None = self._ask("down")
            # The workspace goes last, and then only the process itself is left to end.
            while self.is_up():
                time.sleep(0.01)
            if self.address.pid != os.getpid():
                ended.poll(self._timeout * 1000)
        return report

    def configure(
        self,
        overrides: str | Iterable[str] = (),
        *,
        file: str | os.PathLike[str] | None = None,
        reset: bool = False,
        folders: Sequence[Path] | None = None,
    ) -> Json:
        """Between runs, reads the topology again and applies `overrides`, of the form MODULE.SETTING=VALUE.

        Earlier overrides stay, unless `reset` is true or `file` names another topology. A change that is refused leaves
        the system as it was. Returns all "overrides" that now hold, and whether the processes were "restarted".
        A path in an override starts at its entry in `folders`, or else at the current folder.
        """
        path = None if file is None else str(Path(file).absolute())
        answer: Json = self._ask("configure", file=path, reset=reset, **_placed(overrides, folders))
        return answer

    def check(self, overrides: str | Iterable[str] = (), *, folders: Sequence[Path] | None = None) -> Json:
        """The plan that `configure` would lead to. It changes nothing."""
        plan: Json = self._ask("check", **_placed(overrides, folders))
        return plan

    def send(self, module: str, command: str, assignments: Sequence[str] = (), /, **arguments: object) -> str:
        """Has a module carry out a command, and returns its answer. Arguments are keywords, or words KEY=VALUE."""
        words = as_list(assignments)
        words += [f"{key}={json.dumps(value, default=os.fspath)}" for key, value in arguments.items()]
        return str(self._ask("send", module=module, name=command, assignments=words, folder=str(Path.cwd())))

    def logs(
        self,
        module: str | Iterable[str] | None = None,
        level: str | None = None,
        text: str | None = None,
        *,
        after: int = 0,
        limit: int | None = 1000,
        host: str | Iterable[str] | None = None,
    ) -> list[Json]:
        """The last `limit` lines of these modules and hosts, of this level or worse, that hold this text in any case.

        Each has a "number", which rises: to get only what is new, pass the last one as `after`.
        """
        picked = {"modules": as_list(module or ()), "hosts": as_list(host or ())}
        lines: list[Json] = self._ask("logs", **picked, level=level, text=text, after=after, limit=limit)
        return lines

    def log(self, text: str, level: str = "info") -> None:
        """Adds a line to the log, under the operator's name."""
        self._ask("log", text=text, level=level)

    def subscribe(self, *topics: str) -> "Subscription":
        """To "state", "counters", "log" or "alarm", or by default to all. It has what happens once this returns."""
        from daqling.stream import Subscription

        return Subscription(self.address, topics, self._timeout)

    def tap(self, module: str) -> "Tap":
        """Samples a module's output from now on. That can never slow the run."""
        from daqling.tap import Tap

        return Tap(self, module, functools.partial(self._ask, "tap"))

    def _ask(self, command: str, **fields: object) -> Any:
        request = json.dumps({"command": command, "operator": self.operator, **fields})
        return json.loads(_core.ask_system(self.address, request, self._timeout))


def connect(name: str | int | None = None, timeout: float = DEFAULT_TIMEOUT, *, operator: str | None = None) -> Client:
    """A client of the `daq up` or `daq run` with that name or process id. One system alone needs none."""
    return Client(name, timeout, operator=operator)
