import contextlib
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Annotated

import typer

import daqling
from daqling._core import format_size
from daqling.cli.terminal import (
    Exit,
    RunArgument,
    complain,
    error_console,
    open_run,
    printable,
    refuse,
    say,
    stretch,
)
from daqling.display.farms import merge_lines

_SECONDS_BETWEEN_LINES = 10


def export(
    path: RunArgument,
    to: Annotated[
        Path,
        typer.Option(
            "--to",
            "--output",
            "-o",
            metavar="FILE",
            help="A new file: .h5, .root, .parquet, .csv, .bin (the packets) or .dune.h5 (DUNE's layout).",
            readable=False,
        ),
    ],
    what: Annotated[
        list[str] | None,
        typer.Option(metavar="TABLE", help="Only hits, events, histogram, fragments or event_hits. May be repeated."),
    ] = None,
    modules: Annotated[
        list[str] | None, typer.Option("--module", metavar="NAME", help="Only what this module gave. May be repeated.")
    ] = None,
    sources: Annotated[
        list[int] | None,
        typer.Option("--source", metavar="ID", help="Only this source's hits and packets. May be repeated."),
    ] = None,
    events: Annotated[
        str | None, typer.Option("--events", "--event", metavar="N[-M]", help="Only these events.")
    ] = None,
    snapshot: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="This snapshot of a histogram. Default: the final table.")
    ] = None,
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="hdf5, root, parquet, csv, raw or dune. Default: by the suffix.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file, once the new one is whole.")] = False,
) -> None:
    """Write a run's hits, events, histograms or packets for other tools.

    HDF5 and ROOT take all of them. Parquet and CSV take one table: the one in the file's name, as in events.csv, or
    else the first that the run has. A histogram's CSV is that of DQDK.
    """
    from daqling.export import RequestError

    numbers = None if events is None else stretch("--events", events, "10-19")
    run = open_run(path)
    try:
        with _interruptions() as check, _progress(to) as show:

            def progress(done: float) -> None:
                check()
                show(done)

            exported = run.export(
                to,
                format=format,
                what=[word.strip() for each in what or () for word in each.split(",")],
                modules=modules or (),
                sources=sources or (),
                events=numbers,
                snapshot=snapshot,
                force=force,
                progress=progress,
            )
    except RequestError as error:
        refuse("\n".join([*(f"damage: {line}" for line in run.damage), str(error)]))
    say(f"Wrote {to} ({exported.format}, {format_size(to.stat().st_size)}):")
    for name, count in exported.counts.items():
        say(f"  {name}: {count:,}{' cells that are not 0' if name.endswith('/histogram') else ''}")
    for note in exported.notes:
        say(f"note: {note}")
    _tell_losses(run)
    for line in exported.damage:
        complain(f"damage: {line}")
    raise typer.Exit(Exit.LOSSY if exported.damage else Exit.CLEAN)


def _tell_losses(run: "daqling.Run") -> None:
    if not run.report:
        say("There is no report: the run has not ended, or was killed, or this file was moved.", "yellow")
    elif run.report["status"] != "clean":
        for problem in merge_lines(run.report["problems"], run.report["modules"]):
            say(f"problem: {problem}")
        say(f"Run {run.report['run']} {'is lossy' if run.report['status'] == 'lossy' else 'failed'}.", "yellow")
    for line in (line for file in run.files for line in file.part.recovered or []):
        say(f"lost before recovery: {line}", "yellow")


@contextlib.contextmanager
def _interruptions() -> Iterator[Callable[[], None]]:
    """A signal unwinds the block, which removes the unfinished file, and then ends the process as it would have.

    The libraries swallow an exception that comes at a bad moment, so this gives a function that raises it again.
    """
    caught: list[int] = []

    def check() -> None:
        if caught:
            raise KeyboardInterrupt

    def interrupt(number: int, _: FrameType | None) -> None:
        caught.append(number)
        if len(caught) == 1:  # A second must not cut the clearing up short.
            sys.unraisablehook = lambda _: None
            check()

    numbers = [
        each for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) != signal.SIG_IGN
    ]
    for number in numbers:
        signal.signal(number, interrupt)
    try:
        yield check
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        if caught:
            complain("Interrupted. No unfinished file is left.")
            signal.raise_signal(caught[0])


@contextlib.contextmanager
def _progress(to: Path) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal, and else a line now and then."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    if error_console.is_terminal:
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
        )
        with Progress(*columns, console=error_console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(printable(to.name), total=1)
            yield lambda done: bar.update(task, completed=done)
        return
    due = time.monotonic() + _SECONDS_BETWEEN_LINES

    def print_line(done: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            error_console.print(printable(f"{to}: {done:.0%}"), soft_wrap=True)

    yield print_line
