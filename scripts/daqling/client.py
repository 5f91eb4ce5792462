"""Talks to a system that another process of this user controls."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from daqling import _core

DEFAULT_TIMEOUT = 10.0


class ChoiceError(_core.Error):
    """The name fits none of the systems that are there, or several."""


def choose_system(systems: Sequence[_core.SystemAddress], name: str | None) -> _core.SystemAddress:
    """`name` is that of a topology, or the process id of a controller. One system alone needs none."""
    if not systems:
        raise _core.Error("No system of yours is running on this host.")
    found = [system for system in systems if name in (None, system.name, str(system.pid))]
    if len(found) == 1:
        return found[0]
    choices = ", ".join(f'"{system.name}" (pid {system.pid})' for system in found or systems)
    if found:
        raise ChoiceError(f"Several systems are running: {choices}. Pick one with --name, by its name or its pid.")
    raise ChoiceError(f'No system is called "{name}". These are running: {choices}.')


class Client:
    """Each call waits `timeout` seconds at most. It raises `TopologyError` for a wrong request, and else `Error`."""

    def __init__(self, name: str | None = None, timeout: float = DEFAULT_TIMEOUT) -> None:
        self.address = choose_system(_core.find_systems(), name)
        self._timeout = timeout

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = self._ask("status")
        return status

    def send(self, module: str, command: str, assignments: Sequence[str] = ()) -> str:
        """Has a module carry out a command, whose arguments are of the form KEY=VALUE. Returns its answer."""
        return str(self._ask("send", module=module, name=command, assignments=assignments, folder=str(Path.cwd())))

    def _ask(self, command: str, **fields: object) -> Any:
        return json.loads(_core.ask_system(self.address, json.dumps({"command": command, **fields}), self._timeout))
