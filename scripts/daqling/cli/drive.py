"""The commands that drive a system."""

from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from daqling.cli.limits import (
    BytesOption,
    CommentOption,
    DurationOption,
    EventsOption,
    RunsOption,
    TagOption,
    read_limits,
)
from daqling.cli.picking import NameOption, command_for, complete_command, complete_module, complete_setting, connect
from daqling.cli.summary import EXIT_FOR_STATUS, exit_for_series, print_report, print_where_files_are
from daqling.cli.terminal import Exit, JsonOption, complain, print_json, say, short_path
from daqling.client import Client


def start(
    duration: DurationOption = None,
    events: EventsOption = None,
    size: BytesOption = None,
    runs: RunsOption = "1",
    comment: CommentOption = None,
    tags: TagOption = None,
    wait: Annotated[bool, typer.Option("--wait", help="Return when the last run has ended, with its report.")] = False,
    name: NameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Start a run. After a failure, this also replaces the processes that need it."""
    limits = read_limits(duration, events, size, runs)
    system = connect(name)
    number = system.start(**limits, comment=comment, tags=tags or ())
    folder = Path(system.status()["output"], f"run{number:06}")
    if not as_json:
        say(f"Run {number} is running, into {short_path(folder)}.", "bold")
    elif not wait:
        print_json({"run": number, "folder": str(folder)})
    if wait:
        _await_series(system, folder.parent, as_json)


def _await_series(system: Client, output: Path, as_json: bool) -> NoReturn:
    try:
        outcome = system.wait_for_series()
    except KeyboardInterrupt:
        complain(f"The run goes on. To end it: {command_for(system, 'stop')}")
        raise
    _show_report(outcome["report"], output, as_json)
    for problem in outcome["problems"]:
        complain(f"problem: {problem}")
    raise typer.Exit(exit_for_series(outcome["series"]))


def pause(name: NameOption = None, as_json: JsonOption = False) -> None:
    """Hold the triggers, and the sources that can wait. Live readers go on."""
    system = connect(name)
    system.pause()
    _show_state(system, as_json)


def resume(name: NameOption = None, as_json: JsonOption = False) -> None:
    """Go on with a paused run."""
    system = connect(name)
    system.resume()
    _show_state(system, as_json)


def _show_state(system: Client, as_json: bool) -> None:
    status = system.status()
    if as_json:
        print_json({"run": status["run"], "state": status["state"]})
    else:
        say(f"{status['name']}: {status['state']}, run {status['run']}", "bold")


def stop(name: NameOption = None, as_json: JsonOption = False) -> None:
    """End the run, with none to follow, and show its report."""
    system = connect(name)
    output = Path(system.status()["output"])
    report = system.stop()
    _show_report(report, output, as_json)
    if report is None and not as_json:
        say("There is no run to stop.")
    raise typer.Exit(EXIT_FOR_STATUS[report["status"]] if report else Exit.CLEAN)


def down(name: NameOption = None, as_json: JsonOption = False) -> None:
    """Take a system down. A run that is going ends in good order first."""
    system = connect(name)
    output = Path(system.status()["output"])
    report = system.down()
    _show_report(report, output, as_json)
    if not as_json:
        say(f"{system.address.name} is down.")
    raise typer.Exit(EXIT_FOR_STATUS[report["status"]] if report else Exit.CLEAN)


def _show_report(report: dict[str, Any] | None, output: Path, as_json: bool) -> None:
    if as_json:
        print_json(report)
    elif report:
        print_report(report)
        print_where_files_are(output / f"run{report['run']:06}")


def configure(
    assignments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[MODULE.SETTING=VALUE]...",
            help="Such as tpg.threshold=40 or monitor.enabled=false. They hold until --reset.",
            autocompletion=complete_setting,
        ),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="MODULE.SETTING=VALUE", help="The same.", autocompletion=complete_setting),
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--file", metavar="FILE", help="Take another topology.", readable=False)
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Forget the earlier changes, also those of --set.")] = False,
    name: NameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Between runs, read the topology again and change settings. A refused change leaves the system as it was."""
    system = connect(name)
    answer = system.configure([*(overrides or ()), *(assignments or ())], file=file, reset=reset)
    if as_json:
        print_json(answer)
        return
    how = "new processes" if answer["restarted"] else "the same processes, rings and sockets"
    say(f"{system.address.name} is ready, with {how}.", "bold")
    if answer["overrides"]:
        say(f"Unlike its file: {', '.join(answer['overrides'])}")


def send(
    module: Annotated[
        str,
        typer.Argument(
            metavar="MODULE", help="A farm's name reaches all its replicas.", autocompletion=complete_module
        ),
    ],
    command: Annotated[
        str, typer.Argument(metavar="COMMAND", help="`daq modules TYPE` lists them.", autocompletion=complete_command)
    ],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Values are read as --set reads them.")
    ] = None,
    name: NameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Have a module of a running system carry out a command, and show its answer."""
    answer = connect(name).send(module, command, arguments or [])
    if as_json:
        print_json({"answer": answer})
    else:
        say(answer)
