"""A system's processes, when all are on the controller's host."""

import time
from typing import NamedTuple

from daqling import _core
from daqling.launcher import Supervisor
from daqling.undertaker import end_nodes


class Ending(NamedTuple):
    output: str
    """What the process has printed."""
    cause: str | None
    """Such as "terminated by SIGKILL", if it has died."""


class LocalProcesses:
    """They run under a private Supervisor. It is started once, and `stop` may follow a start that has failed."""

    def __init__(self, controller: _core.Controller) -> None:
        self._controller = controller
        self._names: list[str] = []
        self._supervisor: Supervisor | None = None

    def start(self, seconds: float) -> None:
        """Returns when all have reported to the controller, or the time is up."""
        plan = self._controller.plan()
        self._names = plan.processes
        commands = {name: self._controller.node_command(index) for index, name in enumerate(self._names)}
        self._supervisor = Supervisor(self._controller.workspace, commands, plan.restartable_processes)
        deadline = time.monotonic() + seconds
        while self._controller.await_processes(0.01) and time.monotonic() < deadline:
            self._supervisor.check_alive()

    def stop(self) -> None:
        if self._supervisor:
            self._supervisor.close()
            end_nodes(self._controller.workspace)

    def endings(self, with_causes: bool) -> dict[str, Ending]:
        return endings_under(self._supervisor, self._names, with_causes) if self._supervisor else {}


def endings_under(supervisor: Supervisor, names: list[str], with_causes: bool) -> dict[str, Ending]:
    """At the end of a run. A death is told only once."""
    if with_causes:
        supervisor.reap()
    endings = {
        name: Ending(cause=supervisor.cause_of_death(name) if with_causes else None, output=supervisor.output(name))
        for name in names
    }
    supervisor.forget_deaths()
    return endings
