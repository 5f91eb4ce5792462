"""Reads a run's entry from its folder."""

import fcntl
import json
import os
import re
import struct
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from daqling._core import Error
from daqling.format_versions import LaterFormatError, known_report
from daqling.logbook import hosts_in_run
from daqling.run_list import notes

STATUSES = ("running", "clean", "lossy", "failed")
_FOLDER_NAME = re.compile(r"run([0-9]{1,18})(?![0-9])")
_NOT_DATA = ("topology.json", "report.json", "hosts.json", notes.FILE_NAME)
_FLOCK = struct.Struct("hhqqi4x")


class File(TypedDict):
    path: str
    host: str | None
    bytes: int


class Entry(TypedDict):
    """What is not known is None, as are the counts of a run without a report."""

    run: int
    folder: str
    name: str | None
    status: str
    started: str | None
    stopped: str | None
    seconds: float | None
    ended_by: str | None
    ended_because: str | None
    events: int | None
    records: int | None
    lost: int | None
    bytes: int
    files: list[File]
    problems: list[str]
    comments: list[notes.Comment]
    tags: list[str]
    scan: dict[str, Any] | None
    hosts: NotRequired[list[str]]
    """Only of a run on hosts, whose files name them."""


def find_folders(output: Path) -> dict[str, int]:
    """The runs' numbers, by the names of their folders."""
    try:
        with os.scandir(output) as found:
            named = [(each, _FOLDER_NAME.match(each.name)) for each in found]
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise Error(f"Cannot read the runs in {output}: {error.strerror}.") from error
    return {each.name: int(match[1]) for each, match in named if match and _is_folder(each)}


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def stamp_of(folder: str) -> str:
    """Changes whenever the entry of a run that has ended does."""
    stamp = ""
    for name in ("", "report.json", notes.FILE_NAME):
        try:
            status = os.stat(f"{folder}/{name}")  # noqa: PTH116 - a Path would take three times as long.
            stamp += f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns};"
        except OSError:
            stamp += ";"
    return stamp


def read_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise Error(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is damaged: {error}.") from error
    if not isinstance(content, dict):
        raise Error(f"{path} is damaged: it holds no JSON object.")
    return content


def has_begun(folder: Path) -> bool:
    """Until its controller has locked and written the topology, a folder holds nothing."""
    try:
        return any(path.is_file() and path.stat().st_size for path in folder.iterdir())
    except OSError:
        return folder.exists()


def is_going(folder: Path) -> bool:
    """A controller locks its run's topology until the report is written. The kernel unlocks it if that dies."""
    try:
        with (folder / "topology.json").open("rb") as file:
            lock = fcntl.fcntl(file, fcntl.F_OFD_GETLK, _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, 0, 0, 0))
    except OSError:
        return False
    return bool(_FLOCK.unpack(lock)[0] != fcntl.F_UNLCK)


def read_entry(folder: Path, number: int) -> Entry:
    """Never fails: whatever is wrong with the folder is among the entry's problems."""
    noted = notes.read(folder)
    entry = Entry(
        run=number,
        folder=str(folder),
        name=None,
        status="failed",
        started=None,
        stopped=None,
        seconds=None,
        ended_by=None,
        ended_because=None,
        events=None,
        records=None,
        lost=None,
        bytes=0,
        files=[],
        problems=[],
        comments=noted.comments,
        tags=noted.tags,
        scan=noted.scan,
    )
    # In this order, a run that ends meanwhile is not taken for one that was killed.
    has_report = os.access(folder / "report.json", os.F_OK)
    if not has_report and is_going(folder):
        entry["status"] = "running"
        _take_from_files(entry, folder)
    elif not has_report and not os.access(folder / "report.json", os.F_OK):
        entry["ended_by"], entry["ended_because"] = "failure", "its controller died"
        entry["problems"] = ["there is no report: the controller died, or its host or its disk failed"]
        _take_from_files(entry, folder)
    else:
        try:
            _take_from_report(entry, known_report(Path("report.json"), read_object(folder / "report.json")))
        except (Error, LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            is_later = isinstance(error, LaterFormatError)
            entry["status"] = "failed"
            entry["problems"] = [str(error) if is_later else "report.json is damaged, or cannot be read"]
            _take_from_files(entry, folder)
    entry["bytes"] = sum(file["bytes"] for file in entry["files"])
    entry["problems"] += noted.damage
    return entry


def _take_from_report(entry: Entry, report: dict[str, Any]) -> None:
    if report["status"] not in STATUSES[1:]:
        raise ValueError
    entry["status"] = report["status"]
    entry["name"] = _text(report.get("name"))
    entry["started"] = _text(report.get("started"))
    entry["stopped"] = _text(report.get("stopped"))
    entry["ended_by"] = _text(report.get("ended_by"))
    entry["ended_because"] = _text(report.get("ended_because"))
    entry["seconds"] = None if report.get("seconds") is None else float(report["seconds"])
    entry["problems"] = [str(problem) for problem in report.get("problems", [])]
    entry["files"] = [
        File(path=str(file["path"]), host=_text(file.get("host")), bytes=int(file["bytes"]))
        for file in report.get("files", [])
        if file["path"] not in _NOT_DATA
    ]
    if "hosts" in report:
        entry["hosts"] = list(map(str, report["hosts"]))
    modules = report.get("modules", {})
    if modules:
        entry["events"] = _count_events(modules, report.get("links", []))
        recorders = [module for module in modules.values() if module["type"] == "recorder"]
        entry["records"] = sum(int(module["counters"].get("records_in", 0)) for module in recorders)
        sources = [source for module in modules.values() for source in module.get("sources", {}).values()]
        entry["lost"] = sum(int(source["lost"]) for source in sources)


def _count_events(modules: dict[str, Any], links: list[dict[str, Any]]) -> int | None:
    """As a limit counts them: the most that one recorder, with its replicas, took. Without one, the most built."""
    builders = {name for name, module in modules.items() if "events" in module["counters"]}
    behind = set(builders)
    while reached := {link["to"] for link in links if link["from"] in behind} - behind:
        behind |= reached
    recorders = {name for name in behind if "file_events" in modules[name]["counters"]}
    farms: Counter[str] = Counter()
    for name in recorders or builders:
        module = modules[name]
        farms[module.get("replica_of") or name] += int(module["counters"]["file_events" if recorders else "events"])
    return max(farms.values(), default=None)


def _take_from_files(entry: Entry, folder: Path) -> None:
    topology = folder / "topology.json"
    with suppress(Error, OSError):
        entry["started"] = notes.iso_time(datetime.fromtimestamp(topology.stat().st_mtime, UTC))
        entry["name"] = _text(read_object(topology).get("name"))
    if hosts := hosts_in_run(folder):
        entry["hosts"] = list(dict.fromkeys(map(str, hosts.values())))
    entry["files"] = []
    with suppress(OSError):
        for path in sorted(folder.iterdir()):
            with suppress(OSError):  # A recorder renames a file when it closes it.
                if path.name not in _NOT_DATA and path.is_file():
                    entry["files"].append(File(path=path.name, host=None, bytes=path.stat().st_size))


def _text(value: object) -> str | None:
    return None if value is None else str(value)
