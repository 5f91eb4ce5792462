"""A run's report, for people."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import daqling
from daqling._core import format_size
from daqling.cli.live import tally
from daqling.cli.terminal import Exit, command_line, complain, console, say, short_path, table

EXIT_FOR_STATUS = {"clean": Exit.CLEAN, "lossy": Exit.LOSSY, "failed": Exit.FAILED}
_STYLES = {"clean": "bold green", "lossy": "bold yellow", "failed": "bold red"}
_VERDICTS = {"clean": "It is clean.", "lossy": "It is lossy.", "failed": "It failed."}


def print_report(report: dict[str, Any], more_problems: Sequence[str] = (), *, as_errors: bool = True) -> None:
    grid = table("module", ">records in", ">records out", ">data out", ">CPU", ">made")
    for name, module in report["modules"].items():
        counters = module["counters"]
        grid.add_row(
            name,
            f"{counters['records_in']:,}",
            f"{counters['records_out']:,}",
            format_size(counters.get("file_bytes", counters["bytes_out"])),
            f"{counters['cpu_seconds']:.2f} s",
            tally(counters),
        )
    console.print(grid)
    say()
    for remark in report["remarks"]:
        say(f"note: {remark}")
    for problem in (*report["problems"], *more_problems):
        (complain if as_errors and report["status"] == "failed" else say)(f"problem: {problem}")
    verdict = f"Run {report['run']} ended after {report['seconds']:.1f} s because {report['ended_because']}."
    say(f"{verdict} {_VERDICTS[report['status']]}", _STYLES[report["status"]])


def print_next_steps(report: dict[str, Any], folder: Path) -> None:
    path = short_path(folder)
    say(f"See what is in it:  {command_line('inspect', path)}")
    recorded = {link["from"] for link in report["links"] if link["read"]}
    with contextlib.suppress(daqling.Error, OSError):  # Whatever is wrong with the files, the report has said it.
        for name, stream in daqling.open(folder).streams.items():
            formats = {group["format"]["name"] for group in stream["groups"]}
            if stream["content"] == "events" and "wibeth" in formats and name in recorded:
                say(f"See an event:       {command_line('plot', path)}")
                return
