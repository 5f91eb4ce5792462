"""`daq scan`."""

import contextlib
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Annotated

import typer

from daqling import _core
from daqling.cli.hosting import PATIENCE, LauncherOption, PatienceOption, read_patience
from daqling.cli.limits import BytesOption, CommentOption, DurationOption, EventsOption, TagOption, read_limits
from daqling.cli.picking import NameOption, complete_setting, connect
from daqling.cli.scan_view import ScanView, print_result, print_steps
from daqling.cli.terminal import Exit, JsonOption, SetOption, install_missing_parts, print_json, refuse
from daqling.run_list import NoteError
from daqling.scan import Scan, ScanError
from daqling.scan.steps import read_words


def scan(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE] MODULE.SETTING=VALUES...",
            help="Values are a list (20,30,45), a range with its step (20..60:10, 1ms..2s:x10), or a list with ranges.",
            autocompletion=complete_setting,
        ),
    ] = None,
    duration: DurationOption = None,
    events: EventsOption = None,
    size: BytesOption = None,
    together: Annotated[
        bool, typer.Option("--together", help="Step the settings side by side, not over their grid.")
    ] = False,
    overrides: SetOption = None,
    output: Annotated[
        Path | None, typer.Option(metavar="DIR", help="With FILE: where the runs' folders are made; by default ./runs.")
    ] = None,
    name: NameOption = None,
    comment: CommentOption = None,
    tags: TagOption = None,
    keep_going: Annotated[bool, typer.Option("--keep-going", help="Go on after a run that has failed.")] = False,
    resume: Annotated[
        bool | None,
        typer.Option(
            "--resume/--anew",
            help="Go on with an unfinished scan, or take all its steps again. --resume alone takes up the newest.",
            show_default=False,
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check the steps, and list them.")] = False,
    patience: PatienceOption = PATIENCE,
    launcher: LauncherOption = None,
    as_json: JsonOption = False,
) -> None:
    """Step settings over a list or a grid, and take a run for each step.

    With FILE, it brings that topology up for the scan. Without, it drives the system that is up, and puts its settings
    back afterwards. After an interruption, the same command goes on where it stopped.
    """
    words = list(words or ())
    file = Path(words.pop(0)) if words and ("=" not in words[0] or _is_file(words[0])) else None
    read_limits(duration, events, size, "1")
    seconds = read_patience(patience)
    try:
        if resume and not words:
            if any((file, duration, events, size, together, overrides, comment, tags, launcher)):
                refuse("--resume takes the scan up as it was asked for. Give it alone, or with the whole command.")
            job = _unfinished(output, name)
        else:
            settings = read_words(words)
            if not settings:
                refuse("Name a setting and its values, such as tpg.threshold=20,30,40 or tpg.threshold=20..60:10.")
            job = Scan(
                settings,
                file=file,
                output=output,
                system=None if file else connect(name),
                together=together,
                overrides=overrides or (),
                duration=duration,
                events=events,
                bytes=size,
                comment=comment,
                tags=tags or (),
                launcher=launcher,
            )
        with _interrupting_at_signals(job), ScanView(to_errors=as_json) as view:
            if dry_run:
                job.check(view)
            else:
                result = job.take(view, resume=resume, keep_going=keep_going, name=name, patience=seconds)
    except (ScanError, NoteError) as error:
        install_missing_parts(str(error))
        refuse(str(error))
    if dry_run:
        steps = [{"step": number, "values": values} for number, values in enumerate(job.steps, 1)]
        print_json({"steps": steps}) if as_json else print_steps(steps)
        return
    print_json(result) if as_json else print_result(result, sys.argv[1:])
    if not result["finished"] or result["problems"]:
        raise typer.Exit(Exit.FAILED)
    raise typer.Exit(Exit.LOSSY if any(step["status"] == "lossy" for step in result["steps"]) else Exit.CLEAN)


def _is_file(word: str) -> bool:
    try:
        return Path(word).is_file()
    except OSError:  # A long list of values is too long for a name.
        return False


def _unfinished(output: Path | None, name: str | None) -> Scan:
    """Without --output or --name, it looks in ./runs, and then where the system that is up keeps its runs."""
    is_up = any(name in (system.name, str(system.pid)) for system in _core.find_systems())
    try:
        return Scan.unfinished(output, connect(name) if is_up else None)
    except ScanError:
        if output or name or not _core.find_systems():
            raise
    return Scan.unfinished(None, connect(None))


@contextlib.contextmanager
def _interrupting_at_signals(job: Scan) -> Iterator[None]:
    def note(number: int, _: FrameType | None) -> None:
        job.interrupt(f"of {signal.Signals(number).name}")

    numbers = [signal.SIGINT, signal.SIGTERM]
    numbers += [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # nohup
    for number in numbers:
        signal.signal(number, note)
    try:
        yield
    finally:
        for number in numbers:  # A late signal must not cost the closing table or the exit status.
            signal.signal(number, signal.SIG_IGN)
