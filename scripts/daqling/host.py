"""The process that controls a system on this host, for `daq up` and `daq run` alike.

The rules of runs are those of `_core.Controller`. This adds what a process of its own has: clients, a log and a stream.
"""

import contextlib
import fcntl
import json
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from daqling import _core
from daqling.host_requests import Requests
from daqling.hosts.launcher import Launcher, VettingLauncher
from daqling.local_system import DEFAULT_PATIENCE, LocalSystem
from daqling.logbook import Logbook
from daqling.recipe import Recipe
from daqling.series import Series
from daqling.stream import Publisher

_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_TO_WAIT_FOR_NAMES = 5
_LEVEL_FOR_STATUS = {"clean": "info", "lossy": "warning", "failed": "error"}

Json = dict[str, Any]


@dataclass(frozen=True)
class HostOptions:
    output: Path
    stays: bool
    """It takes runs as its clients say. Otherwise it leaves after those that it was started for."""
    patience: float = DEFAULT_PATIENCE
    publish: str | None = None
    """A TCP endpoint for the stream."""
    journal: Path | None = None
    """A file for the controller's own log lines."""
    launcher: Launcher | None = None
    """For a topology with hosts."""


@dataclass(frozen=True)
class Outcome:
    report: Json
    deaths: list[str]


class Host(LocalSystem):
    """The thread that entered it calls `serve`, or else `tend` all the time and `start_next` whenever there is no run.

    Whatever starts or ends processes happens on that thread too, as Supervisor ends with the thread that started it.
    Other threads use `call`.
    """

    def __init__(self, recipe: Recipe, plan: _core.Plan, options: HostOptions) -> None:
        super().__init__(plan, options.output, options.patience, options.launcher)
        self.recipe = recipe
        self.options = options
        self.logbook = Logbook(plan.name, options.journal)
        self.series = Series()
        self.series.over.set()
        self.in_run = False
        self.outcome: Outcome | None = None
        """Of the last run that ended."""
        self.leaving: str | None = None
        """Why it is to end, in words that follow "because". A signal handler may set it."""
        self._name = plan.name
        self._output_folder = options.output.resolve()
        self._began: tuple[int | None, float] = (None, 0.0)
        self._endpoints: list[str] = []
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._jobs_lock = threading.Lock()
        self._is_closed = False

    def _serve_clients(self, cleanup: contextlib.ExitStack) -> None:
        self._publisher = Publisher(self.controller.workspace, self.options.publish, self.status, self.logbook)
        self._endpoints = self._publisher.endpoints
        cleanup.callback(self._publisher.close)
        cleanup.callback(self._dismiss_clients)
        with _own_name(self._name) if self.options.stays else contextlib.nullcontext():
            self.controller.serve_clients(Requests(self).answer)

    def _stop_processes(self) -> None:
        if not self.leaving and self.options.stays:
            self.logbook.write("replaces the processes")
        super()._stop_processes()

    def _dismiss_clients(self) -> None:
        with self._jobs_lock:
            self._is_closed = True
        self._do_jobs(0)
        self.series.over.set()

    def call(self, job: Callable[[], Any]) -> Any:
        """Has the owner's thread do `job`, and returns or raises what that does."""
        result: Future[Any] = Future()
        with self._jobs_lock:
            if self._is_closed:
                raise _core.Error("the system is going down")
            self._jobs.put((job, result))
        return result.result()

    def tend(self) -> None:
        """Carries out what clients have asked for and watches over the run, for a fraction of a second."""
        self._do_jobs(0 if self.in_run else _SECONDS_BETWEEN_LOOKS)
        if self.leaving:
            self.controller.request_stop(self.leaving)
        if self.in_run and self.controller.wait(_SECONDS_BETWEEN_LOOKS):
            self._close_run()

    def serve(self) -> None:
        """Takes runs as its clients say, until it is to leave."""
        while self.in_run or not self.leaving:
            self.tend()
            if not self.in_run:
                with contextlib.suppress(_core.Error):  # It is in the log, and the system stays for the next start.
                    self.start_next()

    def start(self, limits: Json, series: Series) -> int:
        """Returns the number of the first run."""
        self._refuse_while_leaving()
        if series.tags:
            from daqling.run_list.notes import check_tags

            try:
                check_tags(series.tags)
            except _core.Error as error:
                raise _core.TopologyError(str(error)) from None
        try:
            self.controller.start(json.dumps(limits))
        except _core.Error:
            if self._has_new_report():
                self._take_up(series)
                self._take_up_failed_start()
            raise
        self._take_up(series)
        return self._open_run()

    def start_next(self) -> bool:
        """Returns whether the series had another run, and that has started."""
        self._do_jobs(0)  # A stop that has just come must not be too late.
        if self.in_run or self.series.over.is_set():
            return False
        if self.leaving:
            self.controller.request_stop(self.leaving)
        try:
            has_started = self.controller.start_next()
        except _core.Error as error:
            problem = f"the next run did not start: {error}"
            self.logbook.write(problem, "error")
            if self._has_new_report():
                self._take_up_failed_start()
            else:
                self.series.problems.append(problem)
                self.series.verdicts["failed"] += 1
                self.series.over.set()
            raise
        if has_started:
            self._open_run()
        else:
            self.series.over.set()
        return has_started

    def vet(self, plan: _core.Plan) -> None:
        """Raises if the launcher objects to a change to `plan`."""
        if isinstance(self.options.launcher, VettingLauncher):
            self.options.launcher.vet(json.loads(plan.describe()))

    def reconfigure(self, recipe: Recipe, plan: _core.Plan) -> bool:
        """Returns whether the processes were replaced."""
        self._refuse_while_leaving()
        self.vet(plan)
        restarted = self.controller.reconfigure(plan)
        self.recipe = recipe
        return restarted

    def status(self) -> Json:
        status = super().status()
        run, outcome = status["run"], self.outcome
        started, seconds = None, 0.0
        if outcome and outcome.report["run"] == run:
            started, seconds = outcome.report["started"], outcome.report["seconds"]
        elif run:
            number, began = self._began
            seconds = time.monotonic() - began if number == run else 0
            started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - seconds))
        return status | {
            "busy": status["busy"] or ("leaving" if self.leaving and not self.in_run else None),
            "pid": os.getpid(),
            "stays": self.options.stays,
            "file": str(self.recipe.file),
            "overrides": self.recipe.assignments,
            "override_folders": [str(override.folder) for override in self.recipe.overrides],
            "output": str(self._output_folder),
            "folder": str(self._output_folder / f"run{run:06}") if run else None,
            "started": started,
            "seconds": seconds,
            "series": self.series.tally(),
            "problems": [*self.series.problems, *status["problems"]],
            "streams": self._endpoints,
        }

    def _refuse_while_leaving(self) -> None:
        if self.leaving or self._is_closed:
            raise _core.Error("the system is going down")

    def _do_jobs(self, seconds: float) -> None:
        """Waits that long for the first."""
        with contextlib.suppress(queue.Empty):
            while True:
                job, result = self._jobs.get(timeout=seconds)
                seconds = 0
                try:
                    result.set_result(job())
                except Exception as error:
                    result.set_exception(error)

    def _has_new_report(self) -> bool:
        report = self.report()
        return report is not None and report["run"] > (self._began[0] or 0)

    def _take_up(self, series: Series) -> None:
        self.series.over.set()
        self.series = series

    def _take_up_failed_start(self) -> None:
        self._open_run()
        self._close_run()
        self.series.over.set()

    def _open_run(self) -> int:
        status = super().status()
        number, folder = int(status["run"]), self.controller.run_folder
        self._began = (number, time.monotonic())
        self.in_run = True
        self.logbook.begin_run(number, folder)
        if "hosts" in status:
            # Should this process die, `daq fetch` still finds the hosts. A full disk will be in the report.
            with contextlib.suppress(OSError):
                (folder / "hosts.json").write_text(json.dumps(status["hosts"], indent=2) + "\n")
        if status["state"] in ("running", "paused"):
            self.logbook.write(f"run {number} is running")
        if self.series.comment or self.series.tags:
            from daqling.run_list import annotate

            try:
                annotate(folder, self.series.comment, self.series.tags, self.series.operator)
            except _core.Error as error:
                self.logbook.write(str(error), "warning")
        self._publisher.look()
        return number

    def _close_run(self) -> None:
        report = self.report() or {}
        self.outcome = Outcome(report, self.keep_process_output())
        self.series.verdicts[report["status"]] += 1
        self.in_run = False
        verdict = f"run {report['run']} ended as {report['status']}, because {report['ended_because']}"
        self.logbook.write(
            "\n".join([verdict, *report["problems"], *self.outcome.deaths]), _LEVEL_FOR_STATUS[report["status"]]
        )
        self.logbook.end_run()
        self._publisher.look(with_counters=True)


@contextlib.contextmanager
def _own_name(name: str) -> Iterator[None]:
    """Raises if the name is taken. Until the block ends, no other system gets as far as this."""
    folder = os.open("/dev/shm", os.O_RDONLY)
    try:
        # Any user can hold this lock, so the wait has an end. Systems with one name can still be picked by their pids.
        deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_NAMES
        while time.monotonic() < deadline:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.005)
        for system in _core.find_systems():
            if system.name == name:
                raise _core.Error(
                    f'A system called "{name}" is already up (pid {system.pid}). Change it with `daq configure`, '
                    "take it down with `daq down`, or give this one another --name."
                )
        yield
    finally:
        os.close(folder)
