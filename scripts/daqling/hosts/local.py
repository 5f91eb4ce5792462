"""Starts the agents of hosts that are on this machine."""

import contextlib
import json
import select
import subprocess
import sys
import time
from pathlib import Path

from daqling._core import Error
from daqling.hosts.addresses import resolve
from daqling.hosts.launcher import Contact, Json, agent_arguments, tcp_endpoint
from daqling.undertaker import clear_up, end_undertakers

_SECONDS_TO_START = 120
_SECONDS_TO_LEAVE = 15


class LocalLauncher:
    def __init__(self) -> None:
        self._agents: dict[str, subprocess.Popen[bytes]] = {}
        self._workspaces: list[Path] = []

    def start(self, plan: Json, keys: str, scratch: Path) -> dict[str, Contact]:
        addresses = {name: _address_of(name, host["address"] or "127.0.0.1") for name, host in plan["hosts"].items()}
        for name, address in addresses.items():
            with (scratch / f"{name}.err").open("wb") as errors:
                # In a session of its own: Ctrl-C is for the controller alone. The end of its input tells of our death.
                agent = self._agents[name] = subprocess.Popen(
                    [sys.executable, "-P", "-m", "daqling.hosts.agent", *agent_arguments(plan, address)],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    start_new_session=True,
                )
            assert agent.stdin
            with contextlib.suppress(BrokenPipeError):
                agent.stdin.write(f"{keys}\n".encode())
        contacts, faults = {}, []
        deadline = time.monotonic() + _SECONDS_TO_START
        for name, address in addresses.items():
            if line := _first_line(self._agents[name], deadline):
                greeting = json.loads(line)
                contacts[name] = Contact(tcp_endpoint(address, greeting["port"]), address)
                self._workspaces.append(Path(greeting["workspace"]))
            else:
                words = (scratch / f"{name}.err").read_text(errors="replace").strip().removeprefix("daq agent: ")
                faults.append(f'host "{name}": {words or "its agent did not start"}')
        if faults:
            raise Error("\n".join(faults))
        return contacts

    def losses(self) -> dict[str, str]:
        # One that leaves in good order says so itself, with its last counts.
        ended = {name: status for name, agent in list(self._agents.items()) if (status := agent.poll())}
        return {
            name: f"its agent was killed by signal {-status}" if status < 0 else "its agent failed"
            for name, status in ended.items()
        }

    def describe(self, host: str) -> Json:
        return {"launcher": "local"}

    def stop(self) -> None:
        agents, self._agents = self._agents.values(), {}
        for agent in agents:
            agent.terminate()
        deadline = time.monotonic() + _SECONDS_TO_LEAVE
        for agent in agents:
            with agent, contextlib.suppress(subprocess.TimeoutExpired):
                try:
                    agent.wait(max(0.0, deadline - time.monotonic()))
                finally:
                    agent.kill()
        # The nodes of an agent that was killed must not hold their ports when the next ones start.
        workspaces, self._workspaces = self._workspaces, []
        for workspace in filter(Path.exists, workspaces):
            clear_up(workspace)
        end_undertakers(workspaces)


def _address_of(host: str, given: str) -> str:
    if not (found := resolve(given)):
        raise Error(f'host "{host}": its "address", {given}, is not known.')
    return found[0]


def _first_line(agent: "subprocess.Popen[bytes]", deadline: float) -> bytes:
    assert agent.stdout
    readable = select.poll()
    readable.register(agent.stdout, select.POLLIN)
    return agent.stdout.readline() if readable.poll(max(0.0, deadline - time.monotonic()) * 1000) else b""
