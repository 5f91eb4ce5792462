"""A system on this host: the controller in this process, and its nodes under a private Supervisor."""

import contextlib
import json
import resource
import time
from pathlib import Path
from typing import Any, Self

from daqling import _core
from daqling.launcher import Supervisor

DEFAULT_PATIENCE = 10.0
_LEAST_SECONDS_TO_BOOT = 30
_MOST_OPEN_FILES = 65536


class LocalSystem:
    """As a context manager it is configured and ready on entry, and leaves nothing behind on exit.

    `patience` is how many seconds a command may go without an answer, and a stop without progress.
    """

    def __init__(self, plan: _core.Plan, output: Path, patience: float = DEFAULT_PATIENCE) -> None:
        self._plan = plan
        self._output = output
        self._patience = patience
        self._supervisor: Supervisor | None = None

    def __enter__(self) -> Self:
        # Each module and each link takes a few descriptors, here and in the processes that inherit this limit.
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, _MOST_OPEN_FILES), most_files))
        with contextlib.ExitStack() as cleanup:
            self.controller = _core.Controller(self._plan, self._output, self._patience)
            cleanup.callback(self.controller.release)
            self._serve_clients(cleanup)
            cleanup.callback(self._stop_processes)
            cleanup.callback(self.controller.shutdown)
            self.controller.use_launcher(self._start_processes, self._stop_processes)
            self._start_processes()
            self.controller.configure()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _serve_clients(self, cleanup: contextlib.ExitStack) -> None:
        self.controller.serve_clients(lambda _: None)

    def _start_processes(self) -> None:
        self._plan = self.controller.plan()
        commands = {name: self.controller.node_command(index) for index, name in enumerate(self._plan.processes)}
        self._supervisor = Supervisor(self.controller.workspace, commands, self._plan.restartable_processes)
        deadline = time.monotonic() + max(self._patience, _LEAST_SECONDS_TO_BOOT)
        while self.controller.await_processes(0.01) and time.monotonic() < deadline:
            self._supervisor.check_alive()
        self._supervisor.adopt({module["pid"] for module in self.status()["modules"].values()} - {0})

    def _stop_processes(self) -> None:
        supervisor, self._supervisor = self._supervisor, None
        if supervisor:
            supervisor.close()

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = json.loads(self.controller.status())
        return status

    def send(self, module: str, command: str, /, **arguments: object) -> str:
        """Has a module carry out one of its commands, and returns its answer."""
        return self.controller.send(module, command, json.dumps(arguments))

    def report(self) -> dict[str, Any] | None:
        """Of the last run that ended."""
        report: dict[str, Any] | None = json.loads(self.controller.report())
        return report

    def keep_process_output(self) -> list[str]:
        """Saves what the processes printed, and how any of them died, with the run's logs. Returns the deaths."""
        if self._supervisor is None:
            return []
        deaths = []
        failed = any(module["state"] == "error" for module in self.status()["modules"].values())
        for name in self._plan.processes:
            cause = self._supervisor.cause_of_death(name) if failed else None
            text = self._supervisor.output(name)
            if cause:
                last_words = f". Its last words: {text.splitlines()[-1]}" if text else ""
                deaths.append(f'process "{name}": {cause}{last_words}')
            if text or cause:
                with contextlib.suppress(OSError):  # A full disk is in the report already.
                    (self.controller.run_folder / "logs" / f"{name}.out").write_text(f"{text}\n{cause or ''}\n")
        return deaths
