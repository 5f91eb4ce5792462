import contextlib
import json
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from daqling import _core
from daqling.cli.picking import NameOption, complete_host, complete_module, connect, require_hosts
from daqling.cli.terminal import console, printable, refuse, say
from daqling.hosts.names import without_replica
from daqling.logbook import CONTROL, Filter, Line, format_line, hosts_in_run, read_logs

_SECONDS_BETWEEN_LOOKS = 0.2
_STYLES = {"warning": "yellow", "error": "red"}


class Level(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def logs(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[RUN]", help="A run's folder, to read in place of a system's log.")
    ] = None,
    modules: Annotated[
        list[str] | None,
        typer.Option(
            "--module",
            metavar="MODULE",
            help=f'Only this module, or "{CONTROL}" for operators\' commands. May be repeated.',
            autocompletion=complete_module,
        ),
    ] = None,
    hosts: Annotated[
        list[str] | None,
        typer.Option(
            "--host",
            metavar="HOST",
            help="Only the modules and links on this host. May be repeated.",
            autocompletion=complete_host,
        ),
    ] = None,
    level: Annotated[Level, typer.Option(help="Only this level, and worse.")] = Level.INFO,
    text: Annotated[
        str | None, typer.Option("--text", metavar="TEXT", help="Only lines that hold this, in any case.")
    ] = None,
    count: Annotated[int, typer.Option("--lines", "-n", metavar="N", min=0, help="The last this many.")] = 200,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on with new lines, until Ctrl-C.")] = False,
    name: NameOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON object for each line.")] = False,
) -> None:
    """Show the log of a system's modules and of its operators' commands."""
    wanted = Filter(modules or (), level, text, hosts or ())
    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError):
        if folder is None:
            _show_system(name, wanted, count, follow, as_json)
        elif follow or name:
            refuse("--follow and --name are for a system, not for a run's folder.")
        elif not (folder / "logs").is_dir():
            refuse(f"{folder} is not a run's folder. To pick a module's lines, use --module.")
        else:
            require_hosts(wanted.hosts, hosts_in_run(folder).values())
            _show(wanted.apply(read_logs(folder), count), as_json)


def _show_system(name: str | None, wanted: Filter, count: int, follow: bool, as_json: bool) -> None:
    system = connect(name)
    lines = system.logs(wanted.modules, wanted.level, wanted.text, limit=max(count, 1), host=wanted.hosts)
    if wanted.hosts and not lines:
        require_hosts(wanted.hosts, system.plan()["hosts"])
    if wanted.modules and not lines:
        known = {module["replica_of"] or each: None for each, module in system.plan()["modules"].items()}
        for module in wanted.modules:
            if module != CONTROL and without_replica(module) not in known:
                refuse(f'There is no module "{module}". Choose from: {", ".join([*known, CONTROL])}.')
    _show(lines if count else [], as_json)
    last = 0
    while follow:
        last = lines[-1]["number"] if lines else last
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        try:
            lines = system.logs(wanted.modules, wanted.level, wanted.text, after=last, limit=None, host=wanted.hosts)
        except _core.Error:
            if system.is_up():
                raise
            return
        _show(lines, as_json)


def _show(lines: list[Line], as_json: bool) -> None:
    for line in lines:
        text = format_line(line | {"module": f"{line['module']}@{line['host']}"} if line.get("host") else line)
        if console.is_terminal and not as_json:
            say(text, _STYLES.get(line["level"]))
        else:
            print(json.dumps(line) if as_json else printable(text), flush=True)
