import signal
import time
from pathlib import Path
from types import FrameType
from typing import Annotated, Self

import typer

from daqling import _core
from daqling.cli.live import LiveView
from daqling.cli.summary import EXIT_FOR_STATUS, print_next_steps, print_report
from daqling.cli.terminal import Exit, SetOption, TopologyArgument, complain, load_plan, refuse, say, short_path
from daqling.local_system import DEFAULT_PATIENCE, LocalSystem

_SECONDS_BETWEEN_LOOKS = 0.2


class _StopSignals:
    """Turns the signals that would end this process into a wish to stop. A second one changes nothing."""

    _NUMBERS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def __enter__(self) -> Self:
        self.received: str | None = None
        for number in self._NUMBERS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        # Python takes its handlers down as it exits, and a late signal would then replace the run's exit status.
        for number in self._NUMBERS:
            signal.signal(number, signal.SIG_IGN)

    def _note(self, number: int, _: FrameType | None) -> None:
        self.received = self.received or signal.Signals(number).name


def _seconds(option: str, text: str) -> float:
    try:
        return _core.parse_duration(text)
    except _core.Error as error:
        refuse(f"{option} {error}.")


def run(
    file: TopologyArgument,
    duration: Annotated[
        str | None, typer.Option(metavar="D", help="Stop after this long: 30, 500ms, 2min, 8h.")
    ] = None,
    output: Annotated[Path, typer.Option(metavar="DIR", help="Where the run's folder is made.")] = Path("runs"),
    overrides: SetOption = None,
    patience: Annotated[
        str,
        typer.Option(
            metavar="D", help="Give up on a module that takes this long to start, or stalls this long in a stop."
        ),
    ] = f"{DEFAULT_PATIENCE:g}s",
) -> None:
    """Take one run, until its finite sources end, the duration is up, or Ctrl-C."""
    limit = None if duration is None else _seconds("--duration", duration)
    patience_seconds = _seconds("--patience", patience)
    if patience_seconds < 1:
        refuse("--patience must be at least 1s.")
    plan = load_plan(file, overrides)
    with _StopSignals() as signals, LocalSystem(plan, output, patience_seconds) as system:
        if signals.received:
            complain(f"Stopped by {signals.received} before the run began.")
            raise typer.Exit(Exit.FAILED)
        try:
            system.controller.start()
        except _core.Error:
            if system.report() is None:
                raise
        else:
            _watch(system, limit, signals)
        deaths = system.keep_process_output()
        report = system.report() or {}
        folder = system.controller.run_folder
        say()
        print_report(report, deaths)
        print_next_steps(report, folder)
    raise typer.Exit(EXIT_FOR_STATUS[report["status"]])


def _watch(system: LocalSystem, limit: float | None, signals: _StopSignals) -> None:
    controller = system.controller
    started = time.monotonic()
    say(f"Run {system.status()['run']} is running, into {short_path(controller.run_folder)}. Ctrl-C stops it.", "bold")
    with LiveView(system.status) as view:
        while True:
            left = float("inf") if limit is None else started + limit - time.monotonic()
            if signals.received:
                controller.request_stop(f"of {signals.received}")
            elif left <= 0:
                controller.request_stop("its time was up")
            if controller.wait(left if 0 < left < _SECONDS_BETWEEN_LOOKS else _SECONDS_BETWEEN_LOOKS):
                return
            view.update()
