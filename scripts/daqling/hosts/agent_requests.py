"""What an agent does at its controller's request, beyond what `_core.Agent` does itself."""

from collections.abc import Callable

from daqling import _core
from daqling.hosts.agent_taps import AgentTaps
from daqling.hosts.launcher import Json
from daqling.launcher import Supervisor
from daqling.processes import endings_under
from daqling.undertaker import end_nodes


class AgentRequests:
    """For the main thread, as Supervisor ends with the thread that started it."""

    def __init__(self, agent: _core.Agent) -> None:
        self._agent = agent
        self._names: list[str] = []
        self._supervisor: Supervisor | None = None
        self._handlers: dict[str, Callable[[Json], Json | None]] = {
            "launch": self._launch,
            "check": lambda _: self._launched().check_alive(),
            "endings": self._endings,
            "tap": AgentTaps(agent.workspace).answer,
        }

    def answer(self, request: Json) -> Json:
        try:
            if request["command"] not in self._handlers:
                raise _core.Error(f"there is no request {request['command']!r}")
            return self._handlers[request["command"]](request) or {}
        except (_core.Error, OSError) as error:
            return {"error": str(error)}

    def close(self) -> None:
        """Returns when the nodes have closed their files, and are gone."""
        self._handlers.clear()  # They refer to this, which would keep the agent and its port until a collection.
        if self._supervisor:
            self._supervisor.close()
            end_nodes(self._agent.workspace)

    def _launch(self, _: Json) -> None:
        if self._supervisor:
            raise _core.Error("its processes are launched already")
        processes = self._agent.processes()
        self._names = [process.name for process in processes]
        self._supervisor = Supervisor(
            self._agent.workspace,
            {process.name: process.command for process in processes},
            {process.name for process in processes if process.is_restartable},
        )

    def _launched(self) -> Supervisor:
        if self._supervisor is None:
            raise _core.Error("its processes are not launched")
        return self._supervisor

    def _endings(self, request: Json) -> Json:
        return {"endings": endings_under(self._launched(), self._names, request["with_causes"])}
