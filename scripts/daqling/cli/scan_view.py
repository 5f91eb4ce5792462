"""What `daq scan` shows: a bar on a terminal, a line as each step begins and ends, and a closing table."""

from pathlib import Path
from typing import Any, Self

from rich import progress as bars
from rich.table import Column
from rich.text import Text

from daqling._core import format_size
from daqling.cli.runs_view import STATUS_STYLES, count, length
from daqling.cli.terminal import command_line, complain, console, error_console, printable, say, short_path, table
from daqling.scan import Progress, Watcher
from daqling.scan.journal import tag_of
from daqling.scan.steps import as_overrides, as_text

_STYLES = STATUS_STYLES | {"interrupted": "yellow", "pending": "dim"}

Json = dict[str, Any]


class ScanView(Watcher):
    def __init__(self, *, to_errors: bool) -> None:
        self._console = error_console if to_errors else console
        self._bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True)),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TextColumn("left:"),
            bars.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            speed_estimate_period=600,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task("")
        self._steps = self._done = 0
        self._is_checking = False

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def checking(self, step: int, steps: int) -> None:
        self._is_checking = True
        self._bar.update(self._task, description="Checking the steps", completed=step - 1, total=steps)

    def begun(self, scan: int, steps: int, done: int) -> None:
        self._steps, self._done = steps, done
        resumed = f", with {done} done. --anew would take them all again" if done else ""
        self._say(f"Scan {scan} has {steps} step{'' if steps == 1 else 's'}{resumed}. Ctrl-C interrupts it.", "bold")

    def step_begun(self, step: int, values: Json, run: int) -> None:
        if self._is_checking:  # The pace of the checks says nothing of the time that is left.
            self._is_checking = False
            self._bar.reset(self._task, completed=self._done)
        self._bar.update(self._task, description=f"Step {step} of {self._steps}", total=self._steps)
        self._say(f"Step {step} of {self._steps}, {' '.join(as_overrides(values))}: run {run} is running.")

    def progress(self, progress: Progress) -> None:
        self._bar.update(self._task, completed=progress.done + progress.fraction)

    def step_ended(self, result: Json) -> None:
        self._done += result["status"] in ("clean", "lossy")
        self._bar.update(self._task, completed=self._done)
        because = f": it ended because {result['ended_because']}" if result["ended_because"] else ""
        self._say(f"  Run {result['run']} is {result['status']}{because}.", _STYLES[result["status"]])
        for problem in result["problems"]:
            self._say(f"  problem: {problem}")

    def _say(self, text: str, style: str | None = None) -> None:
        self._console.print(printable(text), style=style, soft_wrap=True)


def print_steps(steps: list[Json]) -> None:
    grid = table(">step", *steps[0]["values"])
    for step in steps:
        grid.add_row(str(step["step"]), *_value_cells(step))
    console.print(grid)
    say("Every step is valid.", "bold green")


def print_result(result: Json, arguments: list[str]) -> None:
    """`arguments` are those of this command, with which it can be taken up again."""
    steps = result["steps"]
    counts = [key for key in ("events", "records", "lost") if any(step[key] for step in steps)]
    grid = table(">step", *steps[0]["values"], ">run", "status", *(f">{key}" for key in counts), ">size", ">length")
    for step in steps:
        grid.add_row(
            str(step["step"]),
            *_value_cells(step),
            str(step["run"] or ""),
            Text(step["status"], _STYLES[step["status"]]),
            *(count(step[key]) for key in counts),
            "" if step["bytes"] is None else format_size(step["bytes"]),
            length(step["seconds"]),
        )
    say()
    console.print(grid)
    say()
    for problem in result["problems"]:
        complain(f"problem: {problem}")
    if result["finished"]:
        output = short_path(Path(result["output"]))
        where = [] if output == "runs" else ["--output", output]
        say(f"Scan {result['scan']} is finished.", "bold")
        say(f"List its runs:  {command_line('runs', '--tag', tag_of(result['scan']), *where)}")
    else:
        complain(f"Scan {result['scan']} is unfinished because {result['stopped_because'].removesuffix('.')}.")
        kept = [word for word in arguments if word not in ("--anew", "--resume")]
        say(f"Go on with it:  {command_line(*kept, '--resume')}")


def _value_cells(step: Json) -> list[str]:
    return [printable(as_text(value)) for value in step["values"].values()]
