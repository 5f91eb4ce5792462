"""A system whose controller is in this process. Its nodes run under a private Supervisor, here or on each host."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Any, Self

from daqling import _core
from daqling.hosts.cluster import Cluster
from daqling.hosts.launcher import Launcher
from daqling.launcher import raise_limit_of_open_files
from daqling.processes import LocalProcesses
from daqling.undertaker import standing_by

DEFAULT_PATIENCE = 10.0
_LEAST_SECONDS_TO_BOOT = 30


class LocalSystem:
    """As a context manager it is configured and ready on entry, and leaves nothing behind on exit.

    `patience` is how many seconds a command may go without an answer, and a stop without progress.
    `launcher` starts the agents of a plan that has hosts. The default is that for SSH.
    """

    def __init__(
        self, plan: _core.Plan, output: Path, patience: float = DEFAULT_PATIENCE, launcher: Launcher | None = None
    ) -> None:
        self._plan = plan
        self._output = output
        self._patience = patience
        self._launcher = launcher
        self._processes: LocalProcesses | Cluster | None = None

    def __enter__(self) -> Self:
        raise_limit_of_open_files()
        with contextlib.ExitStack() as cleanup:
            self.controller = _core.Controller(self._plan, self._output, self._patience)
            cleanup.enter_context(standing_by(self.controller.workspace))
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
        if self._plan.has_hosts:
            from daqling.hosts.choice import launcher_for

            self._launcher = self._launcher or launcher_for("ssh")
            self._processes = Cluster(self.controller, self._launcher)
        else:
            self._processes = LocalProcesses(self.controller)
        self._processes.start(max(self._patience, _LEAST_SECONDS_TO_BOOT))

    def _stop_processes(self) -> None:
        processes, self._processes = self._processes, None
        cause = sys.exception()
        try:
            if processes:
                processes.stop()
        except _core.Error as error:
            if isinstance(cause, _core.Error):  # What went wrong first must not be hidden.
                raise type(cause)(f"{cause}\n{error}") from None
            raise

    @property
    def cluster(self) -> Cluster | None:
        """None unless the system is up on several hosts."""
        processes = self._processes
        return processes if isinstance(processes, Cluster) else None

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
        if self._processes is None:
            return []
        deaths = []
        status = self.status()
        failed = any(module["state"] == "error" for module in status["modules"].values())
        # The processes of links between hosts have no entry among the modules.
        failed = failed or ("hosts" in status and status["verdict"] != "clean")
        for name, (text, cause) in self._processes.endings(with_causes=failed).items():
            if cause:
                last_words = f". Its last words: {text.splitlines()[-1]}" if text else ""
                deaths.append(f'process "{name}": {cause}{last_words}')
            if text or cause:
                with contextlib.suppress(OSError):  # A full disk is in the report already.
                    (self.controller.run_folder / "logs" / f"{name}.out").write_text(f"{text}\n{cause or ''}\n")
        return deaths
