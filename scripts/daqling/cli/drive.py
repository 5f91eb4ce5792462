"""The commands that talk to a running system."""

import json
from typing import Annotated

import typer

from daqling.cli.farms import by_farm, label, total
from daqling.cli.live import alarm_lines, losses_cell, ring_cell, ring_fill, state_cell, state_of, tally
from daqling.cli.terminal import JsonOption, console, refuse, say, table
from daqling.client import ChoiceError, Client

NameOption = Annotated[
    str | None,
    typer.Option("--name", metavar="NAME", help="Which of several systems: its topology's name, or its process id."),
]


def _connect(name: str | None) -> Client:
    try:
        return Client(name)
    except ChoiceError as error:
        refuse(str(error))


def status(name: NameOption = None, as_json: JsonOption = False) -> None:
    """Show the state, counters and alarms of a running system."""
    system = _connect(name).status()
    if as_json:
        print(json.dumps(system, indent=2))
        return
    state = "stopping" if system["stopping"] else system["state"]
    say(f"{system['name']}: {state}" + (f", run {system['run']}" if system["run"] else ""), "bold")
    grid = table("module", "state", ">records in", ">records out", "ring", ">so far", "losses")
    for farm, replicas in by_farm(system["modules"]).items():
        counters = total(replicas, "counters")
        grid.add_row(
            label(farm, replicas),
            state_cell(state_of(replicas, in_run=system["state"] != "ready")),
            f"{counters['records_in']:,}",
            f"{counters['records_out']:,}",
            ring_cell(ring_fill(replicas)),
            tally(counters),
            losses_cell(total(replicas, "losses")),
        )
    console.print(grid)
    for line in alarm_lines(system["alarms"], system["modules"]):
        say(line, "yellow")


def send(
    module: Annotated[str, typer.Argument(metavar="MODULE", help="A farm's name reaches all its replicas.")],
    command: Annotated[str, typer.Argument(metavar="COMMAND", help="`daq modules TYPE` lists them.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Values are read as --set reads them.")
    ] = None,
    name: NameOption = None,
) -> None:
    """Have a module of a running system carry out a command, and show its answer."""
    say(_connect(name).send(module, command, arguments or []))
