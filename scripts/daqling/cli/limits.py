"""The options of the commands that start runs."""

import json
from typing import Annotated, Any

import typer

from daqling import _core
from daqling.cli.terminal import refuse

DurationOption = Annotated[
    str | None, typer.Option(metavar="D", help="End a run after this long, pauses apart: 30, 500ms, 2min, 8h.")
]
EventsOption = Annotated[
    str | None,
    typer.Option(metavar="N", help="End a run once a recorder has this many events; records, if none gets events."),
]
BytesOption = Annotated[
    str | None, typer.Option("--bytes", metavar="SIZE", help="End a run once its files hold this much: 500MB, 2GiB.")
]
RunsOption = Annotated[str, typer.Option(metavar="N", help='Take this many runs, one after the other, or "forever".')]
CommentOption = Annotated[str | None, typer.Option(metavar="TEXT", help="Keep this with each run.")]
TagOption = Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="Tag each run. May be repeated.")]


def read_limits(duration: str | None, events: str | None, size: str | None, runs: str) -> dict[str, Any]:
    given = {"duration": duration, "events": events, "bytes": size, "runs": None if runs == "forever" else runs}
    try:
        limits: dict[str, Any] = json.loads(_core.read_limits(json.dumps(given)))
    except _core.Error as error:
        refuse("\n".join(f"--{line.removesuffix('.')}." for line in str(error).splitlines()))
    return limits
