"""What `daq run` and `daq up` share in setting up their host."""

import contextlib
import signal
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Annotated

import typer

from daqling import _core
from daqling.cli.terminal import load_plan, printable, refuse
from daqling.host import Host, HostOptions
from daqling.hosts.launcher import Launcher
from daqling.local_system import DEFAULT_PATIENCE
from daqling.recipe import Recipe

OutputOption = Annotated[Path, typer.Option(metavar="DIR", help="Where the runs' folders are made.")]
PatienceOption = Annotated[
    str,
    typer.Option(metavar="D", help="Give up on a module that takes this long to start, or stalls this long in a stop."),
]
NewNameOption = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="Call the system this, and not as its topology does.")
]
PublishOption = Annotated[
    str | None,
    typer.Option(
        metavar="[ADDRESS:]PORT",
        help="Publish counters, logs and alarms over TCP too, for anybody who can connect. Default address: 127.0.0.1.",
    ),
]
LauncherOption = Annotated[
    str | None,
    typer.Option(metavar="ssh|kubernetes", help='What starts the processes on the topology\'s "hosts". Default: ssh.'),
]
PATIENCE = f"{DEFAULT_PATIENCE:g}s"

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def read_patience(text: str) -> float:
    try:
        seconds = _core.parse_duration(text)
    except _core.Error as error:
        refuse(f"--patience {error}.")
    if seconds < 1:
        refuse("--patience must be at least 1s.")
    return seconds


def read_endpoint(text: str | None) -> str | None:
    if text is None:
        return None
    address, _, port = text.removeprefix("tcp://").rpartition(":")
    if not (port.isdecimal() and int(port) < 1 << 16):
        refuse(f'--publish must be a port, or an address and a port such as 10.0.0.5:5555, not "{text}".')
    return f"tcp://{address or '127.0.0.1'}:{int(port) or '*'}"


def read_launcher(name: str | None) -> Launcher | None:
    if name is None:
        return None
    from daqling.hosts.choice import launcher_for

    return launcher_for(name)


def make_host(file: Path, overrides: list[str] | None, name: str | None, options: HostOptions) -> Host:
    if name is not None and (not name.strip() or printable(name) != name):
        refuse("--name must be some printable text.")
    plan = load_plan(file, overrides)
    if options.launcher and not plan.has_hosts:
        refuse(f'--launcher is for a topology whose modules have a "host", and {file} has none.')
    plan.name = name or plan.name
    return Host(Recipe(file.absolute()).with_overrides(overrides or [], Path.cwd()), plan, options)


@contextlib.contextmanager
def leaving_at_signals(host: Host) -> Iterator[None]:
    """Turns the signals that would end this process into a wish to leave. A second one changes nothing."""

    def note(number: int, _: FrameType | None) -> None:
        host.leaving = host.leaving or f"of {signal.Signals(number).name}"

    for number in _STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, note)
    try:
        yield
    finally:
        # Python takes its handlers down as it exits, and a late signal would then replace the run's exit status.
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
