import contextlib
import ipaddress
import socket
from typing import Annotated

import typer

from daqling import _core
from daqling.cli.limits import DurationOption, read_limits
from daqling.cli.picking import NameOption
from daqling.cli.terminal import complain, refuse, say
from daqling.client import ChoiceError, choose_system
from daqling.dqdk import PORT, Gateway


def dqdk(
    name: NameOption = None,
    address: Annotated[
        str, typer.Option(metavar="IP", help="Where to listen. 0.0.0.0 lets other hosts in.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = PORT,
    duration: DurationOption = None,
) -> None:
    """Let a slow-control client of DQDK drive a system that is up, until Ctrl-C. Each connection takes a run."""
    read_limits(duration, None, None, "1")
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        refuse(f'--address must be an IP address, not "{address}".')
    try:
        if name is None and (systems := _core.find_systems()):
            choose_system(systems, None)
    except ChoiceError as error:
        refuse(str(error))
    try:
        listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise _core.Error(f"Cannot listen on {address}, port {port}: {reason}. Choose another.") from None
    with listener, contextlib.suppress(KeyboardInterrupt):
        if not parsed.is_loopback:
            complain("Whoever can reach this port can start a run: the handshake has no password.")
        say(f"Waiting for slow control on {address}, port {listener.getsockname()[1]}")
        Gateway(name, duration, say).serve(listener)
