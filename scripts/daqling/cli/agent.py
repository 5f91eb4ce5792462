from pathlib import Path
from typing import Annotated

import typer

from daqling.hosts.agent import serve


def agent(
    address: Annotated[str, typer.Option(metavar="IP", help='Where it listens, or "all".')] = "127.0.0.1",
    ports: Annotated[
        str | None, typer.Option(metavar="FIRST-LAST", help="It takes the first free one. Default: any.")
    ] = None,
    keys: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With the system's keys. Default: the first line of its input.")
    ] = None,
    stay: Annotated[bool, typer.Option("--stay", help="When a controller has gone, wait for the next.")] = False,
    session: Annotated[bool, typer.Option("--session", hidden=True, help="It runs in an ssh session.")] = False,
) -> None:
    """Serve a controller on this host. `up` and `run` start it on each of a topology's hosts."""
    serve(address, ports, keys, stay, session)
