import json
from dataclasses import asdict, dataclass
from typing import Annotated

import typer

from daqling import Run
from daqling._core import format_size
from daqling.cli.summary import print_report
from daqling.cli.terminal import Exit, JsonOption, RunArgument, console, open_run, printable, say, table
from daqling.run_file import RunFile, Stored, pieces_of


@dataclass
class _StreamTotals:
    file: str
    module: str
    content: str
    clock_hz: float
    records: int = 0
    bytes: int = 0
    events: int = 0
    earliest: int | None = None
    latest: int | None = None


def _total_up(file: RunFile, damage: list[str]) -> list[_StreamTotals]:
    totals = [_StreamTotals(file.path.name, s["module"], s["content"], s["clock_hz"]) for s in file.streams]
    for piece in pieces_of([file.part]):
        if not isinstance(piece, Stored):
            damage.append(piece.text)
            continue
        chunk = piece.chunk
        stream = totals[chunk.stream]
        stream.records += chunk.records
        stream.bytes += chunk.payload_bytes
        stream.events += chunk.events
        if chunk.records:
            stream.earliest = chunk.earliest if stream.earliest is None else min(stream.earliest, chunk.earliest)
            stream.latest = max(stream.latest or 0, chunk.latest)
    return totals


def inspect(
    path: RunArgument,
    events: Annotated[bool, typer.Option("--events", help="Read the events too, and list them.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show a run's report, and what its files hold by their index."""
    run = open_run(path)
    streams = [stream for file in run.files for stream in _total_up(file, run.damage)]
    if as_json:
        listed = {"events": _describe_events(run)} if events else {}
        result = {"report": run.report, "streams": list(map(asdict, streams)), **listed, "damage": run.damage}
        say(json.dumps(result, indent=2))
    else:
        _print_run(run, streams)
        if events:
            _print_events(run)
        for line in run.damage:
            say(f"damage: {line}", "bold red")
    raise typer.Exit(Exit.LOSSY if run.damage else Exit.CLEAN)


def _print_run(run: Run, streams: list[_StreamTotals]) -> None:
    if run.report:
        say(f'Run {run.report["run"]} of "{run.report["name"]}", started {run.report["started"]}\n', "bold")
        print_report(run.report, as_errors=False)
    else:
        say("There is no report: the run has not ended, or was killed, or this file was moved.", "yellow")
    say()
    grid = table("file", "from", "holds", ">records", ">data", ">data time")
    for stream in streams:
        seconds = ((stream.latest or 0) - (stream.earliest or 0)) / stream.clock_hz
        grid.add_row(
            printable(stream.file),
            printable(stream.module),
            printable(f"{stream.events:,} {stream.content}" if stream.events else stream.content),
            f"{stream.records:,}",
            format_size(stream.bytes),
            f"{seconds:.4g} s" if stream.records else "",
        )
    console.print(grid if streams else "Nothing was recorded.")
    if streams:
        say("These counts are from the index. Data are checked against their checksums when they are read.", "dim")


def _describe_events(run: Run) -> list[dict[str, object]]:
    return [
        {
            "number": event.number,
            "timestamp": event.timestamp,
            "fragments": len(event.fragments),
            "complete": event.complete,
            "cut": event.cut,
            "missing": event.missing,
        }
        for event in run.events()
    ]


def _print_events(run: Run) -> None:
    say(f"\n{'event':>8} {'timestamp':>20} {'fragments':>10}  state", "bold")
    for event in run.events():
        state = "complete" if event.complete else "cut" if event.cut else "incomplete"
        missing = ", ".join(f"{source} {reason.name.lower()}" for source, reason in event.reasons.items())
        say(f"{event.number:8} {event.timestamp:20} {len(event.fragments):10}  {state}{missing and ': '}{missing}")
