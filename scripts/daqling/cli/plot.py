import itertools
import os
from pathlib import Path
from typing import Annotated

import typer

import daqling
from daqling.cli.terminal import Exit, RunArgument, complain, open_run, refuse, say, short_path

_EVENTS_SEARCHED = 20


def plot(
    path: RunArgument,
    number: Annotated[
        int | None, typer.Option("--event", metavar="N", min=0, help="Which event. Default: the first complete one.")
    ] = None,
    to: Annotated[
        Path | None,
        typer.Option("--to", "--output", "-o", metavar="FILE", help="Default: event<N>.png in the run's folder."),
    ] = None,
    sources: Annotated[
        list[int] | None, typer.Option("--source", metavar="ID", help="Draw only this source. May be repeated.")
    ] = None,
) -> None:
    """Draw an event's waveforms with its hits, as a PNG."""
    from daqling.event_display import draw_event  # Matplotlib takes longer to load than any other command to run.

    if to is not None and to.suffix.lower() not in (".png", ".pdf", ".svg"):
        refuse(f"{to} must end in .png, .pdf or .svg.")
    run = open_run(path)
    try:
        event = _first_complete(run) if number is None else run.event(number)
        figure = draw_event(run, event, sources)
    except daqling.Error as error:
        refuse("\n".join([*run.damage, f"{error}."]))
    to = to or (run.folder if os.access(run.folder, os.W_OK) else Path()) / f"event{event.number}.png"
    figure.savefig(to)
    say(f"Drew event {event.number} to {short_path(to)}")
    for line in run.damage:
        complain(f"damage: {line}")
    raise typer.Exit(Exit.LOSSY if run.damage else Exit.CLEAN)


def _first_complete(run: daqling.Run) -> daqling.Event:
    first = None
    for event in itertools.islice(run.events(), _EVENTS_SEARCHED):
        if event.complete:
            return event
        first = first or event
    if first is None:
        raise daqling.Error(f"{run.path} has no events")
    return first
