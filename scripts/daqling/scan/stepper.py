"""Takes the steps of a scan on a system, and keeps the journal."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from daqling import _core
from daqling.client import Client
from daqling.run_list import Entry, RunList, notes
from daqling.scan.journal import Journal, tag_of
from daqling.scan.request import Request, digest_of

_SECONDS_BETWEEN_LOOKS = 0.2
_FROM_THE_RUN = (
    "run",
    "folder",
    "status",
    "ended_by",
    "ended_because",
    "seconds",
    "events",
    "records",
    "lost",
    "bytes",
    "problems",
)

Json = dict[str, Any]


@dataclass(frozen=True)
class Progress:
    """`fraction` is how far the step's run is towards its nearest limit, or 0 without one."""

    step: int
    steps: int
    done: int
    run: int
    fraction: float


class Watcher:
    """Hears how a scan goes. Override what you need."""

    def checking(self, step: int, steps: int) -> None: ...

    def begun(self, scan: int, steps: int, done: int) -> None: ...

    def step_begun(self, step: int, values: Json, run: int) -> None: ...

    def progress(self, progress: Progress) -> None: ...

    def step_ended(self, result: Json) -> None: ...


def result_of(request: Request, step: int, entry: Entry | None = None) -> Json:
    """Without a run, the step is pending."""
    result: Json = {"step": step, "values": request.steps[step - 1]}
    result |= {key: entry and entry.get(key) for key in _FROM_THE_RUN}
    if entry is None:
        result |= {"status": "pending", "problems": []}
    elif entry["status"] != "failed" and result["ended_by"] not in ("limit", "sources"):
        result["status"] = "interrupted"
    return result


class Stepper:
    def __init__(
        self, request: Request, journal: Journal, runs: RunList, watcher: Watcher, is_interrupted: Callable[[], bool]
    ) -> None:
        self._request = request
        self._journal = journal
        self._runs = runs
        self._watcher = watcher
        self._is_interrupted = is_interrupted
        self._tag = tag_of(journal.number)

    def take(self, system: Client, step: int, digest: str) -> Json:
        """Returns its result. Whatever is raised, no run of the scan is left going."""
        request = self._request
        overrides = request.overrides_of(step)
        system.configure(overrides, folders=[Path(request.folder)] * len(overrides))
        if digest_of(system.plan()) != digest:
            raise _core.Error(f"the topology was changed during the scan, in {request.file} or by `daq configure`")
        self._journal.write({"begun": {"step": step}})
        run = None
        try:
            run = system.start(**request.limits, comment=request.comment, tags=[self._tag, *request.tags])
            self._note_values(self._runs.get(run), step)
            self._watcher.step_begun(step, request.steps[step - 1], run)
            self._follow(system, step, run)
        except BaseException as error:
            # A refused start may mean that the run which is going is somebody else's.
            if run is not None or not isinstance(error, _core.Error):
                with contextlib.suppress(_core.Error):
                    system.stop()
            has_failed = self.close_open_step(None) and self._journal.results[step]["status"] == "failed"
            if not (has_failed and isinstance(error, _core.Error) and system.is_up()):
                raise
        else:
            self._close(step, self._runs.get(run))
        return self._journal.results[step]

    def close_open_step(self, system: Client | None) -> bool:
        """Finds the run of a step whose end the journal has missed, and returns whether there was one.

        A run outlives a scan that is killed if its system does. It is then followed to its end, and counts.
        """
        step = self._journal.open_step
        if step is None:
            return False
        last = max((result["run"] or 0 for result in self._journal.results.values()), default=0)
        entry = next((each for each in self._runs.runs(tags=self._tag, limit=1) if each["run"] > last), None)
        if entry and entry["status"] == "running":
            if system is None or system.status()["run"] != entry["run"]:
                return False
            self._note_values(entry, step)
            self._watcher.step_begun(step, self._request.steps[step - 1], entry["run"])
            self._follow(system, step, entry["run"])
            entry = self._runs.get(entry["run"])
        self._close(step, entry)
        return entry is not None

    def _follow(self, system: Client, step: int, run: int) -> None:
        while True:
            is_over = system.wait(_SECONDS_BETWEEN_LOOKS) is not None
            if is_over or (status := system.status())["run"] != run:
                return
            if self._is_interrupted():
                system.stop()
                return
            shares = [status["progress"][key] / limit for key, limit in self._request.limits.items() if limit]
            fraction = min(max(shares, default=0), 1)
            self._watcher.progress(Progress(step, len(self._request.steps), self._journal.steps_done, run, fraction))

    def _note_values(self, entry: Entry, step: int) -> None:
        if entry["scan"] is None:
            steps = self._request.steps
            scan = {"number": self._journal.number, "step": step, "steps": len(steps), "values": steps[step - 1]}
            notes.append(Path(entry["folder"]), [{"scan": scan}])

    def _close(self, step: int, entry: Entry | None) -> None:
        result = result_of(self._request, step, entry)
        if entry:
            self._note_values(entry, step)
            if result["status"] in ("failed", "interrupted"):
                # The scan's tag is to pick one run for each step, and this step will be taken again.
                notes.append(Path(entry["folder"]), [{"untag": self._tag}, {"tag": f"{self._tag}-cut-short"}])
        self._journal.write({"ended": result})
        if entry:
            self._watcher.step_ended(result)
