from collections.abc import Callable
from pathlib import Path

from daqling import _core
from daqling.cli.hosting import (
    PATIENCE,
    LauncherOption,
    NewNameOption,
    OutputOption,
    PatienceOption,
    PublishOption,
    leaving_at_signals,
    make_host,
    read_endpoint,
    read_launcher,
    read_patience,
)
from daqling.cli.picking import command_for
from daqling.cli.terminal import JsonOption, SetOption, TopologyArgument, print_json, say
from daqling.client import Client, user_name
from daqling.detach import run_detached
from daqling.host import Host, HostOptions


def up(
    file: TopologyArgument,
    output: OutputOption = Path("runs"),
    overrides: SetOption = None,
    name: NewNameOption = None,
    publish: PublishOption = None,
    patience: PatienceOption = PATIENCE,
    launcher: LauncherOption = None,
    as_json: JsonOption = False,
) -> None:
    """Bring a system up, ready for `start`. It stays until `down`, also when you log out."""
    journal = output.absolute() / "control.log"
    options = HostOptions(
        output,
        stays=True,
        patience=read_patience(patience),
        publish=read_endpoint(publish),
        launcher=read_launcher(launcher),
        journal=journal,
    )
    host = make_host(file, overrides, name, options)
    try:
        output.mkdir(parents=True, exist_ok=True)
        journal.open("ab").close()
    except OSError as error:
        raise _core.Error(f"cannot keep runs in {output}: {error.strerror}. Choose another --output.") from None
    system = Client(run_detached(lambda announce: _serve(host, announce), journal))
    if as_json:
        print_json(system.status())
        return
    say(f"{system.address.name} is up and ready, as process {system.address.pid}.", "bold")
    say(f"Take a run:    {command_for(system, 'start')}")
    say(f"Take it down:  {command_for(system, 'down')}")


def _serve(host: Host, announce: Callable[[], None]) -> None:
    with leaving_at_signals(host), host:
        host.logbook.write(" ".join([f"{user_name()}: up {host.recipe.file}", *host.recipe.assignments]))
        announce()
        host.serve()
        host.logbook.write(f"leaves, because {host.leaving}")
