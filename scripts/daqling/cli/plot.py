import itertools
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

import daqling
from daqling.cli.terminal import Exit, RunArgument, complain, open_run, refuse, say, short_path, stretch
from daqling.hosts.names import without_replica

# Matplotlib takes longer to load than any other command to run, so it is imported only when it is needed.
if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EVENTS_SEARCHED = 20


class _Picture(NamedTuple):
    figure: "Figure"
    subject: str
    file_stem: str


def plot(
    path: RunArgument,
    number: Annotated[
        int | None, typer.Option("--event", metavar="N", min=0, help="Which event. Default: the first complete one.")
    ] = None,
    sources: Annotated[
        list[int] | None, typer.Option("--source", metavar="ID", help="Draw only this source. May be repeated.")
    ] = None,
    spectra: Annotated[bool, typer.Option("--spectra", help="Draw a histogram's table.")] = False,
    snapshot: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Which snapshot of it. Default: the final table.")
    ] = None,
    channels: Annotated[
        str | None, typer.Option("--channels", "--channel", metavar="N[-M]", help="Only these of its channels.")
    ] = None,
    monitoring: Annotated[
        bool, typer.Option("--monitoring", help="Draw the modules' monitoring plots, as they were at the end.")
    ] = False,
    module: Annotated[str | None, typer.Option(metavar="NAME", help="Draw what this module gave.")] = None,
    to: Annotated[
        Path | None,
        typer.Option("--to", "--output", "-o", metavar="FILE", help="Default: a PNG in the run's folder."),
    ] = None,
) -> None:
    """Draw an event's waveforms with its hits, spectra, or monitoring plots. Default: the first that the run has."""
    if to is not None and to.suffix.lower() not in (".png", ".pdf", ".svg"):
        refuse(f"{to} must end in .png, .pdf or .svg.")
    wanted = {
        "event": number is not None or bool(sources),
        "spectra": spectra or snapshot is not None or channels is not None,
        "monitoring": monitoring,
    }
    if sum(wanted.values()) > 1:
        refuse(f"These options ask for {' and '.join(kind for kind in wanted if wanted[kind])}. Draw one at a time.")
    run = open_run(path)
    try:
        match next((kind for kind in wanted if wanted[kind]), None) or _first_kind(run, module):
            case "spectra":
                numbers = None if channels is None else stretch("--channels", channels, "0-165")
                picture = _draw_spectra(run, module, snapshot, numbers)
            case "monitoring":
                picture = _draw_monitoring(run, module)
            case _:
                picture = _draw_event(run, module, number, sources)
    except daqling.Error as error:
        refuse("\n".join([*run.damage, f"{error}."]))
    to = to or (run.folder if os.access(run.folder, os.W_OK) else Path()) / f"{picture.file_stem}.png"
    picture.figure.savefig(to)
    say(f"Drew {picture.subject} to {short_path(to)}")
    for line in run.damage:
        complain(f"damage: {line}")
    raise typer.Exit(Exit.LOSSY if run.damage else Exit.CLEAN)


def _first_kind(run: daqling.Run, module: str | None) -> str:
    own = None if module is None else without_replica(module)
    contents = {stream["content"] for name, stream in run.streams.items() if own in (None, name)}
    if contents & {"events", "answers"}:
        return "event"
    if "histograms" in contents:
        return "spectra"
    return "monitoring" if run.plots(module) or module else "event"


def _title(run: daqling.Run) -> str:
    return f"Run {run.files[0].description['run'] if run.files else run.report.get('run', '')}"


def _draw_event(run: daqling.Run, module: str | None, number: int | None, sources: list[int] | None) -> _Picture:
    from daqling.drawing.event import draw_event

    event = _first_complete(run, module) if number is None else run.event(number, module)
    return _Picture(draw_event(run, event, sources), f"event {event.number}", f"event{event.number}")


def _first_complete(run: daqling.Run, module: str | None) -> daqling.Event:
    first = None
    for event in itertools.islice(run.events(module), _EVENTS_SEARCHED):
        if event.complete:
            return event
        first = first or event
    if first is None:
        raise daqling.Error(f"{run.path} has no events")
    return first


def _draw_spectra(run: daqling.Run, module: str | None, number: int | None, channels: range | None) -> _Picture:
    from daqling.drawing.spectra import draw_spectra

    name = module or next((name for name, stream in run.streams.items() if stream["content"] == "histograms"), None)
    snapshot = run.snapshot(name, number)
    assert name is not None  # Or there would be no snapshot.
    details = run.streams[without_replica(name)].get("details") or {}
    figure = draw_spectra(snapshot, details, f"{_title(run)}, {name}", channels)
    stem = name if number is None else f"{name}.snapshot{number}"
    stem += "" if channels is None else f".channels{channels[0]}-{channels[-1]}"
    return _Picture(figure, f"the table of {name}", re.sub(r"[^\w.-]", "_", stem))


def _draw_monitoring(run: daqling.Run, module: str | None) -> _Picture:
    from daqling.drawing.spectra import draw_plots

    plots = run.plots(module)
    if not plots:
        others = f' of "{module}". It has those of: {", ".join(run.plots()) or "no module"}' if module else ""
        raise daqling.Error(f"{run.path} has no monitoring plots{others}")
    return _Picture(
        draw_plots(plots, _title(run)), "the monitoring plots", f"{module}.monitoring" if module else "monitoring"
    )
