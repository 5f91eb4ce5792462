"""`daq agent`, which stands for a controller on one host. It is also run as a module, for a quick start."""

import argparse
import contextlib
import json
import os
import select
import signal
import socket
import sys
import threading
from pathlib import Path

from daqling import _core
from daqling.hosts.agent_requests import AgentRequests
from daqling.launcher import raise_limit_of_open_files
from daqling.undertaker import standing_by

_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_FOR_FIRST_WORD = 900
"""The other hosts may take long to come up."""
_SECONDS_AFTER_INPUT_ENDED = 3
_PATIENCES_WITHOUT_CONTROLLER = 3
"""A controller gives a host up after one, so the host is never the first to go."""


class _Signs:
    """What tells an agent to leave, other than its controller."""

    def __init__(self, stays: bool, watches_input: bool, is_in_session: bool) -> None:
        self.signal: str | None = None
        self._stays = stays
        self._is_in_session = is_in_session
        self._input_ended = threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, _: setattr(self, "signal", signal.Signals(number).name))
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # A session may break while the controller is still there.
        if watches_input:
            threading.Thread(target=self._watch_input, daemon=True).start()

    def reason_to_leave(self, agent: _core.Agent) -> str | None:
        if self.signal == "SIGTERM" and (pod := os.environ.get("DAQLING_POD")):
            return f"its pod {pod} was deleted or evicted"
        if self.signal:
            return f"its agent got {self.signal}"
        if agent.patience is not None:
            limit = _PATIENCES_WITHOUT_CONTROLLER * agent.patience
        elif self._stays:
            return None
        else:
            limit = _SECONDS_FOR_FIRST_WORD
        if self._input_ended.is_set() and not self._has_broken_session():
            limit = min(limit, _SECONDS_AFTER_INPUT_ENDED)
        return f"it did not hear its controller for {limit:g} s" if agent.quiet_for > limit else None

    def _has_broken_session(self) -> bool:
        """A controller that dies ends only the input of its ssh. A connection that breaks takes the output too."""
        output = select.poll()
        output.register(1, 0)
        return self._is_in_session and bool(output.poll(0))

    def _watch_input(self) -> None:
        with contextlib.suppress(OSError):
            while os.read(0, 4096):
                pass
        self._input_ended.set()


def serve(address: str, ports: str | None, keys_file: Path | None, stays: bool, is_in_session: bool = False) -> None:
    first, last = _read_ports(ports)
    if address == "all":
        address = "::" if socket.has_dualstack_ipv6() else "0.0.0.0"
    keys = keys_file.read_text(errors="replace") if keys_file else sys.stdin.buffer.readline(1024).decode("latin-1")
    signs = _Signs(stays, watches_input=keys_file is None and not stays, is_in_session=is_in_session)
    raise_limit_of_open_files()
    agent = _core.Agent(keys, address, first, last)
    port = int(agent.endpoint.rpartition(":")[2])
    greeting = {"version": _core.interface, "port": port, "pid": os.getpid(), "hostname": socket.gethostname()}
    _tell(1, json.dumps(greeting | {"workspace": str(agent.workspace)}))
    while True:
        _serve_controller(agent, signs)
        del agent  # It has the port.
        if signs.signal or not stays:
            return
        agent = _core.Agent(keys, address, port, port)


def _serve_controller(agent: _core.Agent, signs: _Signs) -> None:
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(standing_by(agent.workspace))
        cleanup.callback(agent.release)
        requests = cleanup.enter_context(contextlib.closing(AgentRequests(agent)))
        while not agent.is_dismissed:
            if reason := signs.reason_to_leave(agent):
                agent.announce_leaving(reason)
                _tell(2, f"daq agent: leaves, as {reason}")
                return
            if request := agent.next_request(_SECONDS_BETWEEN_LOOKS):
                agent.answer(request[0], json.dumps(requests.answer(json.loads(request[1]))))


def _tell(descriptor: int, line: str) -> None:
    with contextlib.suppress(OSError):  # Whoever would read it may be gone.
        os.write(descriptor, f"{line}\n".encode(errors="replace"))


def _read_ports(text: str | None) -> tuple[int, int]:
    if text is None:
        return 0, 0
    first, _, last = text.partition("-")
    last = last or first
    if not (first.isdecimal() and last.isdecimal() and 0 < int(first) <= int(last) < 1 << 16):
        raise _core.TopologyError(f'--ports must be a range such as 7000-7099, not "{text}".')
    return int(first), int(last)


def _main() -> None:
    parser = argparse.ArgumentParser(prog="daq agent")
    parser.add_argument("--address", default="127.0.0.1")
    parser.add_argument("--ports")
    parser.add_argument("--keys", type=Path)
    parser.add_argument("--stay", action="store_true")
    given = parser.parse_args()
    try:
        serve(given.address, given.ports, given.keys, given.stay)
    except (_core.Error, OSError) as error:
        sys.exit(f"daq agent: {error}")


if __name__ == "__main__":
    _main()
