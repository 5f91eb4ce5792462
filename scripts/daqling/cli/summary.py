"""A run's report, for people."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import daqling
from daqling._core import Catalog, format_size
from daqling.cli.host_tables import host_cell, host_heading, host_tables
from daqling.cli.live import tally
from daqling.cli.overview import VERDICT_STYLES, alarm_lines, shortened
from daqling.cli.terminal import Exit, command_line, complain, console, say, short_path, table
from daqling.display.farms import by_row, label, merge_lines, total
from daqling.hosts.run_files import RunFiles
from daqling.run_file import RunFile

EXIT_FOR_STATUS = {"clean": Exit.CLEAN, "lossy": Exit.LOSSY, "failed": Exit.FAILED}
_VERDICTS = {"clean": "It is clean.", "lossy": "It is lossy.", "failed": "It failed."}


def exit_for_series(verdicts: Mapping[str, int]) -> Exit:
    """That of the worst run."""
    return EXIT_FOR_STATUS[next((verdict for verdict in ("failed", "lossy") if verdicts.get(verdict)), "clean")]


def print_report(report: dict[str, Any], deaths: Sequence[str] = (), *, as_errors: bool = True) -> None:
    modules = report["modules"]
    grid = table("module", *host_heading(modules), ">records in", ">records out", ">data out", ">CPU", ">made")
    for name, replicas in by_row(modules).items():
        counters = total(replicas, "counters")
        grid.add_row(
            label(name, replicas),
            *host_cell(replicas, report),
            f"{counters['records_in']:,}",
            f"{counters['records_out']:,}",
            format_size(counters.get("file_bytes", counters["bytes_out"])),
            f"{counters['cpu_seconds']:.2f} s",
            tally(counters),
        )
    for part in (grid, *host_tables(report, has_queues=False)):
        console.print(part)
    say()
    is_clean = report["status"] == "clean"
    remarks = merge_lines([*report["remarks"], *(deaths if is_clean else ())], modules)
    for remark in shortened(remarks, report, "notes, which report.json lists"):
        say(f"note: {remark}")
    for line in shortened(alarm_lines(report.get("alarms", []), modules), report, "alarms, which report.json lists"):
        say(line, "yellow")
    problems = merge_lines(report["problems"], modules)
    problems = shortened(problems, report, "problems, which report.json lists")
    for problem in [
        *problems,
        *shortened([] if is_clean else list(deaths), report, "processes, whose last words are in logs/"),
    ]:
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
    with contextlib.suppress(daqling.Error, OSError):  # Whatever is wrong with the files, the report has said it.
        if _has_events_to_draw(folder, {link["from"] for link in report["links"] if link["read"]}):
            say(f"See an event:       {command_line('plot', path)}")


def _has_events_to_draw(folder: Path, recorded: Collection[str]) -> bool:
    """It does without `daqling.open`, whose NumPy most runs need not wait for."""
    catalog = Catalog(folder)
    one_part_of_each = {part.recorder: part for part in reversed(catalog.parts())}
    return any(
        group["format"]["name"] in daqling.wib.LAYOUTS
        for part in one_part_of_each.values()
        for stream in RunFile(catalog, part).streams
        if stream["content"] == "events" and stream["module"] in recorded
        for group in stream["groups"]
    )
