from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from daqling._core import format_size
from daqling.cli.terminal import Exit, JsonOption, command_line, complain, error_console, print_json, refuse, say
from daqling.hosts import breaking_off
from daqling.hosts.fetch import Fetch, Fetched


def fetch(
    folder: Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")], as_json: JsonOption = False
) -> None:
    """Bring a run's files from its hosts into its folder. It replaces nothing, and goes on where it was broken off."""
    results = _fetch(folder)
    is_whole = not any(result.faults for result in results.values())
    if as_json:
        print_json({"whole": is_whole, "hosts": {name: asdict(result) for name, result in results.items()}})
    else:
        for name, result in results.items():
            _show(name, result)
        if is_whole:
            say(f"All files of {folder} are here. To check them: {command_line('verify', str(folder))}")
        else:
            complain(f"{folder} still lacks files. The same command goes on from here.")
    raise typer.Exit(Exit.CLEAN if is_whole else Exit.FAILED)


def _fetch(folder: Path) -> dict[str, Fetched]:
    columns = (BarColumn(), DownloadColumn(binary_units=True), TransferSpeedColumn(), TimeRemainingColumn())
    bar = Progress(*columns, console=error_console, transient=True, disable=not error_console.is_terminal)
    task = bar.add_task("", total=None)

    def show(done: int, total: int) -> None:
        breaking_off.check()
        bar.update(task, completed=done, total=total or None)

    try:
        work = Fetch(folder, show)
    except FileNotFoundError as error:
        refuse(str(error))
    breaking_off.listen()
    with bar:
        return work.run()


def _show(host: str, result: Fetched) -> None:
    if count := len(result.files):
        say(f"{host}: fetched {count} file{'s' * (count > 1)}, {format_size(result.bytes)}.")
    if count := result.already_here:
        say(f"{host}: {count} {'files were' if count > 1 else 'file was'} here already.")
    for fault in result.faults:
        complain(f'host "{host}": {fault}')
