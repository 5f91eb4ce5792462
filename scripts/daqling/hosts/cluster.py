"""A system's processes on several hosts, as the controller's process sees them."""

import json
import threading
import time
from collections.abc import Mapping

from daqling import _core
from daqling.hosts.launcher import Json, Launcher
from daqling.processes import Ending

_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_FOR_OUTPUT = 5


class Cluster:
    """The same as `LocalProcesses`, through an agent on each host."""

    def __init__(self, controller: _core.Controller, launcher: Launcher) -> None:
        self._controller = controller
        self._launcher = launcher
        self._hosts: dict[str, Json] = {}
        self._is_over = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="hosts", daemon=True)

    def start(self, seconds: float) -> None:
        plan = json.loads(self._controller.plan().describe())
        self._hosts = plan["hosts"]
        scratch = self._controller.workspace / "launcher"
        scratch.mkdir(exist_ok=True)
        contacts = self._launcher.start(plan, self._controller.keys, scratch)
        described = {
            name: {**contact._asdict(), "details": self._launcher.describe(name)} for name, contact in contacts.items()
        }
        self._watcher.start()
        self._controller.attach_hosts(json.dumps(described))
        self._require({"command": "launch"}, seconds)
        deadline = time.monotonic() + seconds
        while self._controller.await_processes(_SECONDS_BETWEEN_LOOKS) and time.monotonic() < deadline:
            self._require({"command": "check"}, seconds)

    def stop(self) -> None:
        try:
            if fleet := self._controller.fleet():
                fleet.dismiss()
        finally:
            self._is_over.set()
            if self._watcher.is_alive():
                self._watcher.join()
            self._launcher.stop()

    def endings(self, with_causes: bool) -> dict[str, Ending]:
        answers = self.ask({host: {"command": "endings", "with_causes": with_causes} for host in self._hosts})
        return {
            process: Ending(*ending)
            for host, answer in answers.items()
            for process, ending in answer.get("endings", {}).items()
            if process in self._hosts[host]["processes"]
        }

    def ask(self, requests: Mapping[str, Json], seconds: float = _SECONDS_FOR_OUTPUT) -> dict[str, Json]:
        """By host. An answer with an "error" is that of a host which has refused, is lost, or is too late."""
        fleet = self._controller.fleet()
        if fleet is None:
            raise _core.Error("the system's hosts are not up")
        answers = fleet.ask({host: json.dumps(request) for host, request in requests.items()}, seconds)
        return {host: json.loads(answer) for host, answer in answers.items()}

    def _require(self, request: Json, seconds: float) -> None:
        answers = self.ask(dict.fromkeys(self._hosts, request), seconds)
        if faults := [answer["error"] for answer in answers.values() if "error" in answer]:
            raise _core.Error("\n".join(faults))

    def _watch(self) -> None:
        while not self._is_over.wait(_SECONDS_BETWEEN_LOOKS):
            if fleet := self._controller.fleet():
                for host, why in self._launcher.losses().items():
                    fleet.lose(host, why)
