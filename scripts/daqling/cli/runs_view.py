"""What `daq runs` shows: a table of runs, one run's entry, and changes in a topology."""

import json
import re
from pathlib import Path
from typing import Any

from rich.text import Text

from daqling import _core
from daqling.cli.terminal import command_line, console, printable, say, short_path, table
from daqling.display.phrases import clock
from daqling.run_list import Change, Entry
from daqling.run_list.entry import File

_LONGEST_NOTE = 60
_MOST_ROWS_FOR_RICH = 500  # It takes a second for two thousand.
STATUS_STYLES = {"running": "cyan", "clean": "green", "lossy": "yellow", "failed": "red"}


def length(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.1f} s" if round(seconds) < 60 else clock(round(seconds))


def count(number: int | None) -> str:
    return "" if number is None else f"{number:,}"


def _date(time: str | None) -> str:
    return (time or "").replace("T", " ").removesuffix("Z")


def _scan_values(scan: dict[str, Any]) -> str:
    return " ".join(f"{setting}={_as_typed(value)}" for setting, value in scan["values"].items())


def _as_typed(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def print_table(entries: list[Entry]) -> None:
    rows = []
    for entry in entries:
        notes = [f"#{tag}" for tag in entry["tags"]]
        notes += [_scan_values(entry["scan"])] if entry["scan"] else []
        notes += [" ".join(each["text"].split()) for each in entry["comments"][-1:]]
        rows.append(
            {
                ">run": str(entry["run"]),
                "name": entry["name"] or "",
                "started (UTC)": _date(entry["started"])[:16],
                ">length": length(entry["seconds"]),
                "status": entry["status"],
                ">events": count(entry["events"]),
                ">size": _core.format_size(entry["bytes"]),
                "ended because": entry["ended_because"] or "",
                "notes": note if len(note := " ".join(notes)) <= _LONGEST_NOTE else f"{note[: _LONGEST_NOTE - 3]}...",
            }
        )
    headers = [header for header in rows[0] if any(row[header] for row in rows)]
    if console.width < 120:
        is_one_topology = len({row["name"] for row in rows}) == 1
        headers = [each for each in headers if each != "ended because" and not (each == "name" and is_one_topology)]
    if len(rows) > _MOST_ROWS_FOR_RICH:
        _print_plainly(headers, rows)
        return
    grid = table(*headers)
    for column, header in zip(grid.columns, headers, strict=True):
        column.no_wrap = header not in ("name", "ended because", "notes")
    for row in rows:
        styles = {"status": STATUS_STYLES[row["status"]]}
        grid.add_row(*(Text(printable(row[header]), styles.get(header, "")) for header in headers))
    console.print(grid)


def _print_plainly(headers: list[str], rows: list[dict[str, str]]) -> None:
    rows = [{header: header.lstrip(">") for header in headers}, *rows]
    formats = {each: f"{'>' if each[0] == '>' else '<'}{max(len(row[each]) for row in rows)}" for each in headers}
    lines = ("  ".join(format(row[header], formats[header]) for header in headers).rstrip() for row in rows)
    console.file.write(printable("\n".join(lines)) + "\n")


def print_entry(entry: Entry) -> None:
    title = f"Run {entry['run']}" + (f' of "{entry["name"]}"' if entry["name"] else "")
    say(f"{title}: {entry['status']}", f"bold {STATUS_STYLES[entry['status']]}")
    scan = entry["scan"]
    facts = [
        ("folder", short_path(Path(entry["folder"]))),
        ("started", entry["started"] and f"{_date(entry['started'])} UTC"),
        ("length", length(entry["seconds"])),
        ("ended", entry["ended_because"] and f"because {entry['ended_because']}"),
        ("events", count(entry["events"])),
        ("records", count(entry["records"])),
        ("lost", count(entry["lost"])),
        ("scan", scan and f"{scan['number']}, step {scan['step']} of {scan['steps']}: {_scan_values(scan)}"),
        ("tags", ", ".join(entry["tags"])),
        ("hosts", ", ".join(entry.get("hosts", ()))),
        *(("file", _describe_file(file, "hosts" in entry)) for file in entry["files"]),
        *(("problem", problem) for problem in entry["problems"]),
        *(("comment", f"{_date(each['time'])} {each['author']}: {each['text']}") for each in entry["comments"]),
    ]
    for label, text in facts:
        if text:
            say(f"  {label:8} " + text.replace("\n", "\n" + " " * 11))
    if entry["stopped"]:
        say(f"Its whole report: {command_line('inspect', short_path(Path(entry['folder'])))}", "dim")


def _describe_file(file: File, names_host: bool) -> str:
    where = f', written on host "{file["host"]}"' if names_host and file["host"] else ""
    return f"{file['path']} ({_core.format_size(file['bytes'])}{where})"


def print_changes(changes: list[Change]) -> None:
    for change in changes:
        before, after = (_brief(value, change) for value in (change["before"], change["after"]))
        if change["change"] == "added":
            say(f"+ {change['path']}: {after}", "green")
        elif change["change"] == "removed":
            say(f"- {change['path']}: {before}", "red")
        else:
            say(f"  {change['path']}: {before} -> {after}")


def _brief(value: object, change: Change) -> str:
    if change["path"] == change["module"] and isinstance(value, dict):
        return f"a module of type {value.get('type')}"
    if isinstance(value, str) and re.fullmatch(r"[0-9](\.[0-9]+)?e-[0-9]+s", value):  # As a topology is resolved.
        return f'"{float(value[:-1]) * 1e6:.15g}us"'
    return json.dumps(value, ensure_ascii=False)
