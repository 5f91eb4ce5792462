"""A run's report, for people."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import daqling
from daqling._core import format_size
from daqling.cli.farms import by_farm, label, merge_lines, total
from daqling.cli.live import tally
from daqling.cli.overview import VERDICT_STYLES, alarm_lines
from daqling.cli.terminal import Exit, command_line, complain, console, say, short_path, table
from daqling.hosts.run_files import RunFiles

EXIT_FOR_STATUS = {"clean": Exit.CLEAN, "lossy": Exit.LOSSY, "failed": Exit.FAILED}
_VERDICTS = {"clean": "It is clean.", "lossy": "It is lossy.", "failed": "It failed."}


def exit_for_series(verdicts: Mapping[str, int]) -> Exit:
    """That of the worst run."""
    return EXIT_FOR_STATUS[next((verdict for verdict in ("failed", "lossy") if verdicts.get(verdict)), "clean")]


def print_report(report: dict[str, Any], deaths: Sequence[str] = (), *, as_errors: bool = True) -> None:
    grid = table("module", ">records in", ">records out", ">data out", ">CPU", ">made")
    modules = report["modules"]
    for name, replicas in by_farm(modules).items():
        counters = total(replicas, "counters")
        grid.add_row(
            label(name, replicas),
            f"{counters['records_in']:,}",
            f"{counters['records_out']:,}",
            format_size(counters.get("file_bytes", counters["bytes_out"])),
            f"{counters['cpu_seconds']:.2f} s",
            tally(counters),
        )
    console.print(grid)
    say()
    is_clean = report["status"] == "clean"
    for remark in merge_lines([*report["remarks"], *(deaths if is_clean else ())], modules):
        say(f"note: {remark}")
    for line in alarm_lines(report.get("alarms", []), modules):
        say(line, "yellow")
    for problem in merge_lines([*report["problems"], *(() if is_clean else deaths)], modules):
        (complain if as_errors and report["status"] == "failed" else say)(f"problem: {problem}")
    verdict = f"Run {report['run']} ended after {report['seconds']:.1f} s because {report['ended_because']}."
    say(f"{verdict} {_VERDICTS[report['status']]}", VERDICT_STYLES[report["status"]])


def print_where_files_are(folder: Path) -> bool:
    """Says so if some are still on other hosts, and returns whether they are."""
    with contextlib.suppress(daqling.Error):
        if text := RunFiles(Path(short_path(folder))).still_elsewhere():
            say(text)
            return True
    return False


def print_next_steps(report: dict[str, Any], folder: Path) -> None:
    path = short_path(folder)
    if print_where_files_are(folder):
        return
    say(f"See what is in it:  {command_line('inspect', path)}")
    recorded = {link["from"] for link in report["links"] if link["read"]}
    with contextlib.suppress(daqling.Error, OSError):  # Whatever is wrong with the files, the report has said it.
        for name, stream in daqling.open(folder).streams.items():
            formats = {group["format"]["name"] for group in stream["groups"]}
            if stream["content"] == "events" and formats & daqling.wib.LAYOUTS.keys() and name in recorded:
                say(f"See an event:       {command_line('plot', path)}")
                return
