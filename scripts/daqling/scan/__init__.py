"""Steps settings over a list or a grid, with a run for each step. docs/unattended.md is the reference."""

import contextlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Self

from daqling import _core
from daqling.client import Client, as_list
from daqling.host import Host, HostOptions
from daqling.hosts.launcher import Launcher
from daqling.local_system import DEFAULT_PATIENCE
from daqling.recipe import Recipe
from daqling.run_list import RunList, notes
from daqling.scan.journal import Journal
from daqling.scan.request import Request, check
from daqling.scan.stepper import Progress, Stepper, Watcher, result_of
from daqling.scan.steps import ScanError, make_steps
from daqling.scan.systems import Loan, hosted

__all__ = ["Progress", "Scan", "ScanError", "Watcher"]

Json = dict[str, Any]


class Scan:
    """`settings` maps MODULE.SETTING to its values: any iterable, or text as on the command line.

    With `file`, the scan brings up a system of its own, whose runs go into `output`. Otherwise it drives `system`, or
    the only one that is up. Each run ends at the first of its limits, or when its finite sources do. `launcher`
    is as --launcher, for a system of its own.
    """

    def __init__(
        self,
        settings: Mapping[str, str | Iterable[Any]],
        *,
        file: str | os.PathLike[str] | None = None,
        output: str | os.PathLike[str] | None = None,
        system: Client | None = None,
        together: bool = False,
        overrides: str | Iterable[str] = (),
        duration: float | str | None = None,
        events: int | str | None = None,
        bytes: int | str | None = None,
        comment: str | None = None,
        tags: str | Iterable[str] = (),
        launcher: str | None = None,
    ) -> None:
        steps = make_steps(settings, together=together)
        overrides = as_list(overrides)
        if twice := settings.keys() & {override.partition("=")[0] for override in overrides}:
            raise ScanError(f"{min(twice)} is both scanned and set.")
        if file is not None and system is not None:
            raise ScanError("A scan either brings up a topology file, or drives a system that is up.")
        if launcher is not None:
            if file is None:
                raise ScanError(
                    "--launcher is for a scan that brings up a topology file. A system that is up has its own."
                )
            _launcher_called(launcher)
        limits = json.loads(_core.read_limits(json.dumps({"duration": duration, "events": events, "bytes": bytes})))
        del limits["runs"]
        if file is None:
            system = system or Client()
        path = Path(system.status()["file"] if system else os.fspath(file or ""))
        name = system.address.name if system else None
        tags = notes.check_tags(tags)
        request = Request(
            str(path.absolute()), name, str(Path.cwd()), overrides, steps, limits, comment, tags, launcher
        )
        try:
            json.dumps([steps, overrides, comment], ensure_ascii=False).encode()
        except UnicodeError:
            raise ScanError("A value or the comment is not UTF-8. Check this terminal's encoding.") from None
        self._set_up(request, system, _output_for(system, output), None)

    @classmethod
    def unfinished(cls, output: str | os.PathLike[str] | None = None, system: Client | None = None) -> Self:
        """The newest unfinished scan in the output folder, to be taken as it was asked for.

        The folder is by default that of `system`, or else ./runs.
        """
        folder = _output_for(system, output)
        for journal in Journal.all_in(folder):
            journal.require_known_version()
            if not journal.is_finished:
                break
        else:
            raise ScanError(f"There is no unfinished scan in {folder}.")
        try:
            asked: Json = {"launcher": None, **journal.request}  # Older journals have none.
            request = Request(**{field.name: asked[field.name] for field in fields(Request)})
        except KeyError:
            raise _core.Error(f"{journal.path} is damaged.") from None
        if system is None and request.system is not None:
            try:
                system = Client(request.system)
            except _core.Error as error:
                raise _core.Error(f'Scan {journal.number} needs the system "{request.system}". {error}') from None
        scan = cls.__new__(cls)
        scan._set_up(request, system, _output_for(system, folder), journal)
        return scan

    def _set_up(self, request: Request, system: Client | None, output: Path, journal: Journal | None) -> None:
        self.steps = request.steps
        self.output = output
        self._request = request
        self._system = system
        self._journal = journal
        self._interruption: str | None = None

    def interrupt(self, reason: str = "it was interrupted") -> None:
        """Has `take` stop the run that is going, and return. Any thread or a signal handler may call it."""
        self._interruption = self._interruption or reason

    def check(self, watcher: Watcher | None = None) -> None:
        """Raises `ScanError` unless every step gives a valid topology whose run will end. `take` does this too."""
        self._check(watcher or Watcher())

    def take(
        self,
        watcher: Watcher | None = None,
        *,
        resume: bool | None = None,
        keep_going: bool = False,
        name: str | None = None,
        patience: float = DEFAULT_PATIENCE,
    ) -> Json:
        """Takes the steps, and returns what `daq scan --json` prints. See "finished" in that.

        If the same scan was left unfinished, it goes on with that, unless `resume` is false. If the topology has been
        changed since, `resume` must say which. `name` and `patience` are for a system of its own.
        """
        watcher = watcher or Watcher()
        request, runs = self._request, RunList(self.output)
        with contextlib.ExitStack() as stack:
            stack.callback(setattr, self, "_interruption", None)
            loan = stack.enter_context(contextlib.closing(Loan(self._system))) if self._system else None
            journal = None if resume is False else self._find_journal()
            if resume and journal is None:
                raise ScanError(f"There is no unfinished scan with these steps and limits in {self.output}.")
            if journal:
                journal.lock()
                stack.callback(journal.close)
                watcher.begun(journal.number, len(self.steps), journal.steps_done)
                self._stepper(journal, runs, watcher).close_open_step(self._system)
            if self._system and loan:
                _require_idle(self._system)
                loan.give_back()
            digests = self._check(watcher)
            if journal and journal.steps_done and journal.topology != digests[1] and not (resume or self._journal):
                raise ScanError(
                    f"The topology has changed since scan {journal.number} was left unfinished. "
                    "Give --resume to go on with it all the same, or --anew to take all steps again."
                )
            left = [step for step in digests if not (journal and journal.is_done(step))]
            system = self._system
            if loan:
                loan.take(assignment for step in left for assignment in request.overrides_of(step))
            elif left:
                system = stack.enter_context(hosted(self._host(left[0], name, patience)))
            try:
                if journal is None:
                    tags = {tag.removesuffix("-cut-short") for entry in runs.runs() for tag in entry["tags"]}
                    journal = Journal.create(self.output, asdict(request), tags)
                    stack.callback(journal.close)
                    watcher.begun(journal.number, len(self.steps), 0)
                if journal.topology != digests[1]:
                    journal.write({"topology": digests[1]})
                stepper = self._stepper(journal, runs, watcher)
                reason = system and self._take_steps(stepper, system, {n: digests[n] for n in left}, keep_going)
            finally:
                problems = _give_back(loan)
        return {
            "scan": journal.number,
            "output": str(self.output),
            "finished": journal.is_finished,
            "stopped_because": None if journal.is_finished else reason,
            "problems": problems,
            "steps": [journal.results.get(step) or result_of(request, step) for step in digests],
        }

    def _take_steps(self, stepper: Stepper, system: Client, digests: dict[int, str], keep_going: bool) -> str:
        """Returns why the scan is unfinished, in case it is."""
        for step, digest in digests.items():
            if self._interruption:
                break
            try:
                result = stepper.take(system, step, digest)
            except (_core.Error, OSError) as error:
                return f"of an error in {self._request.describe(step)}: {error}"
            if result["status"] == "interrupted":
                return self._interruption or f"run {result['run']} was cut short: {result['ended_because']}"
            if result["status"] == "failed" and not keep_going:
                return f"run {result['run']} failed"
        return self._interruption or "some steps failed"

    def _stepper(self, journal: Journal, runs: RunList, watcher: Watcher) -> Stepper:
        return Stepper(self._request, journal, runs, watcher, lambda: self._interruption is not None)

    def _find_journal(self) -> Journal | None:
        journals = list(Journal.all_in(self.output))
        if journals:
            journals[0].require_known_version()  # It may be this very scan.
        same = (each for each in journals if each.request and self._request.is_same_scan(each.request))
        journal = self._journal or next(same, None)
        return None if journal is None or journal.is_finished else journal

    def _recipe(self, step: int) -> Recipe:
        request = self._request
        return Recipe(Path(request.file)).with_overrides(request.overrides_of(step), Path(request.folder))

    def _check(self, watcher: Watcher) -> dict[int, str]:
        def plan_of(step: int) -> Json:
            if self._interruption:
                raise _core.Error(f"The scan stopped while its steps were checked, because {self._interruption}.")
            watcher.checking(step, len(self.steps))
            if self._system is None:
                return dict(json.loads(self._recipe(step).plan().describe()))
            overrides = self._request.overrides_of(step)
            return self._system.check(overrides, folders=[Path(self._request.folder)] * len(overrides))

        return check(self._request, plan_of)

    def _host(self, step: int, name: str | None, patience: float) -> Host:
        recipe = self._recipe(step)
        plan = recipe.plan()
        plan.name = name or plan.name
        launcher = _launcher_called(self._request.launcher) if self._request.launcher else None
        return Host(recipe, plan, HostOptions(self.output, stays=True, patience=patience, launcher=launcher))


def _launcher_called(name: str) -> Launcher:
    from daqling.hosts.choice import launcher_for

    return launcher_for(name)


def _output_for(system: Client | None, output: str | os.PathLike[str] | None) -> Path:
    folder = Path("runs" if output is None else output).resolve()
    if system is None:
        return folder
    its_own = Path(system.status()["output"])
    if output is not None and folder != its_own:
        raise ScanError(f'"{system.address.name}" keeps its runs in {its_own}, not in {folder}.')
    return its_own


def _require_idle(system: Client) -> None:
    status = system.status()
    if not status["stays"]:
        raise _core.Error(f'"{status["name"]}" is a `daq run`, which leaves after its runs. A scan needs `daq up`.')
    if status["state"] in ("running", "paused"):
        raise _core.Error(f'"{status["name"]}" is taking run {status["run"]}. Stop that first.')


def _give_back(loan: Loan | None) -> list[str]:
    try:
        if loan:
            loan.give_back()
    except _core.Error as error:
        return [f"the system's settings were not put back: {error}"]
    return []
