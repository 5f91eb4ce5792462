import contextlib
from typing import Annotated

import typer

from daqling import _core
from daqling.cli.picking import NameOption
from daqling.cli.terminal import complain, refuse, say
from daqling.client import ChoiceError, choose_system
from daqling.web import launch
from daqling.web.access import Tokens


def web(
    name: NameOption = None,
    address: Annotated[
        str, typer.Option(metavar="IP", help="Where to listen. 0.0.0.0 lets other hosts in.")
    ] = launch.LOOPBACK,
    port: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=65535, help=f"Default: the first free from {launch.FIRST_PORT}."),
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A further name that browsers use for it. May be repeated.")
    ] = None,
) -> None:
    """Serve the web page, REST and Prometheus metrics of a system, until Ctrl-C. It waits for one that is not up."""
    try:
        if name is None and (systems := _core.find_systems()):
            choose_system(systems, None)
    except ChoiceError as error:
        refuse(str(error))
    try:
        tokens = Tokens.from_environment()
        launch.lower_priority()
    except _core.Error as error:
        refuse(str(error))
    with launch.listen(address, port) as listener, contextlib.suppress(KeyboardInterrupt):
        say(launch.describe_links(listener, tokens))
        if not launch.is_local(listener):
            complain(launch.OPEN_TO_OTHERS)
        from daqling.web.server import Server  # A second of imports, which no other command should pay.

        Server(name, tokens).serve(listener, [address, *(allow_host or []), *launch.own_names(listener)])
