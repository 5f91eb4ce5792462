"""Which files a run has on other hosts, by the papers in its folder. Those may come from anywhere, and are checked."""

import contextlib
import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from daqling._core import DamagedFileError
from daqling.format_versions import known_report
from daqling.hosts.launcher import Json

_HOST_NAME = re.compile(r"\w[\w.-]*")
_RUN_NAME = re.compile(r"run[0-9]+")
_FILE_NAME = re.compile(r"[^./\x00-\x1f][^/\x00-\x1f]*")
_PAPERS = re.compile(r"(report|topology|hosts|plots|fetched\..*)\.json|notes\.jsonl|logs|hosts")
_MOST_HOSTS_NAMED = 5
_MOST_REPLICAS = 65536


class RemoteFile(NamedTuple):
    source: PurePosixPath
    size: int
    target: Path
    is_on_shared_disk: bool
    """It is outside the run's folder, at a path where readers on this machine find it too."""

    @property
    def is_here(self) -> bool:
        return self.is_on_shared_disk or size_of(self.target) == self.size


@dataclass
class RunHost:
    name: str
    entry: Json
    """As in a report's "hosts"."""
    folder: PurePosixPath
    modules: Json
    """Its part of the topology, with replicas by their own names."""
    is_in_report: bool
    """The run's report has all its files. It does not if the host was lost, or the controller died."""
    listed: list[tuple[str, int]] | None = None
    """Its files' paths and sizes. None if only the host can tell."""
    files: list[RemoteFile] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    """Listed paths that cannot be this run's."""
    last_seen: list[str] = field(default_factory=list)
    """The names of its files of records that a report has, from before it was lost."""

    @property
    def vanished(self) -> list[str]:
        """Those that the host itself no longer lists, open or closed."""
        if self.listed is None:
            return []
        names = {PurePosixPath(path).name.removesuffix(".part") for path, _ in self.listed}
        return [name for name in self.last_seen if name.removesuffix(".part") not in names]

    @property
    def is_all_here(self) -> bool:
        return self.listed is not None and not self.vanished and all(file.is_here for file in self.files)

    @property
    def recorders(self) -> Json:
        return {name: module for name, module in self.modules.items() if module["type"] == "recorder"}

    @property
    def directories(self) -> list[str]:
        """This run's folder in each "directory" of its recorders."""
        given = [path for each in self.recorders.values() for path in _as_list(each["settings"].get("directory"))]
        return [str(PurePosixPath(each, self.folder.name)) for each in dict.fromkeys(given)]

    def owns(self, name: str) -> bool:
        """Whether a file is called after one of its modules."""
        return "." in name and name.partition(".")[0] in self.modules

    def may_have_written(self, path: PurePosixPath) -> bool:
        """On a shared disk, its folder also has what the controller and other hosts have written."""
        if holds_records(path) or path.parent != self.folder:
            return self.owns(path.name)
        if path.name.startswith("report."):
            return path.name == f"report.{self.name}.json"
        return not _PAPERS.fullmatch(path.name)

    def may_have(self, path: PurePosixPath) -> bool:
        if not _FILE_NAME.fullmatch(path.name) or ".." in path.parts or not _RUN_NAME.fullmatch(self.folder.name):
            return False
        if path.parent in (self.folder, self.folder / "logs"):
            return True
        return path.is_absolute() and self.owns(path.name) and not any(part.startswith(".") for part in path.parts[-2:])


class RunFiles:
    """`hosts` are those that do not write into `folder` itself, as far as the papers tell."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.report = known_report(folder / "report.json", _read(folder / "report.json"))
        try:
            self.hosts = list(self._read_hosts())
            names = {host.name for host in self.hosts}
            reported = self.report.get("files", []) if names else []
            self._named_in_report = {PurePosixPath(file["path"]).name for file in reported}
            self._own = {PurePosixPath(file["path"]).name for file in reported if file["host"] not in names}
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise DamagedFileError(f"What {folder} says of its hosts and their files is damaged: {error!r}") from None
        self.place()

    def place(self) -> None:
        """Gives each listed file its place here. A name that is not one host's alone goes into hosts/HOST."""
        listed = {host.name: {host.folder / path: size for path, size in host.listed or ()} for host in self.hosts}
        claims = Counter(path.name for paths in listed.values() for path in paths) + Counter(self._own)
        for host in self.hosts:
            host.files, host.refused = [], []
            for path, size in listed[host.name].items():
                if not host.may_have(path):
                    host.refused.append(str(path))
                    continue
                target = self.folder / path.name
                is_outside = not path.is_relative_to(host.folder)
                if path.parent == host.folder / "logs":
                    target = self.folder / "hosts" / host.name / "logs" / path.name
                elif not holds_records(path) and (claims[path.name] > 1 or _PAPERS.fullmatch(path.name)):
                    target = self.folder / "hosts" / host.name / path.name
                host.files.append(RemoteFile(path, size, target, is_outside and size_of(Path(path)) == size))

    def list_path(self, host: RunHost) -> Path:
        """Where `daq fetch` notes the files of a host that the report could not list."""
        return self.folder / f"fetched.{host.name}.json"

    def still_elsewhere(self) -> str | None:
        """A sentence, if there are records that a reader of the folder would not see."""
        names = [host.name for host in self.hosts if self._lacks_records(host)]
        if not names:
            return None
        more = f" and {len(names) - _MOST_HOSTS_NAMED} more" if len(names) > _MOST_HOSTS_NAMED else ""
        command = shlex.join([os.environ.get("DAQLING_COMMAND", "daq"), "fetch", str(self.folder)])
        return f"{self.folder} still has files on {', '.join(names[:_MOST_HOSTS_NAMED])}{more}. To get them: {command}"

    def names_accounted_for(self) -> set[str]:
        """Of the report's files on other hosts. If one is not here, it is still there, or has been closed since."""
        refused = {PurePosixPath(path).name for host in self.hosts for path in host.refused}
        return self._named_in_report - self._own - refused

    def _lacks_records(self, host: RunHost) -> bool:
        if host.listed is not None:
            wanted = (file for file in host.files if holds_records(file.source) and not file.is_on_shared_disk)
            return bool(host.vanished) or any(size_of(file.target) is None for file in wanted)
        # Files that no fetch has brought are in the host's own folder: this is that, or on the same disk.
        here = [path.name for folder in (self.folder, *map(Path, host.directories)) for path in folder.glob("*.daq*")]
        return not host.recorders.keys() <= {name.partition(".")[0] for name in here if not name.startswith(".")}

    def _read_hosts(self) -> Iterator[RunHost]:
        topology = _read(self.folder / "topology.json")
        declared = topology.get("hosts") or {}
        entries = self.report.get("hosts") or _read(self.folder / "hosts.json") or declared
        modules = _modules_by_host(topology) if entries else {}
        for name, entry in entries.items():
            output = declared.get(name, {}).get("output")
            if not (entry.get("ssh") or entry.get("launcher") == "kubernetes" or output):
                continue
            if not _HOST_NAME.fullmatch(name) or not isinstance(entry.get("ssh") or "", str):
                raise ValueError(name)
            here = self.folder.resolve()
            folder = PurePosixPath(entry.get("folder") or PurePosixPath(output or here.parent, here.name))
            is_in_report = bool(self.report) and entry.get("state", "up") == "up"
            host = RunHost(name, entry, folder, modules.get(name, {}), is_in_report)
            _ = host.directories  # A topology that is damaged there shows now.
            if is_in_report:
                host.listed = read_list([file for file in self.report["files"] if file["host"] == name])
            elif own := _read(self.list_path(host)) or self._report_on_shared_disk(host):
                host.listed = read_list([file for file in own["files"] if file["host"] == name])
            if not is_in_report:
                paths = (PurePosixPath(file["path"]) for file in self.report.get("files", []) if file["host"] == name)
                host.last_seen = [path.name for path in paths if holds_records(path)]
            yield host

    def _report_on_shared_disk(self, host: RunHost) -> Json:
        return _read(self.folder / f"report.{host.name}.json") if Path(host.folder) == self.folder.resolve() else {}


def read_list(files: list[Json]) -> list[tuple[str, int]]:
    listed = [(os.fspath(file["path"]), int(file["bytes"])) for file in files]
    if any(size < 0 for _, size in listed):
        raise ValueError("a size below 0")
    return listed


def holds_records(path: PurePosixPath) -> bool:
    return path.name.endswith((".daq", ".daq.part"))


def size_of(path: Path) -> int | None:
    with contextlib.suppress(OSError, ValueError):
        return path.stat().st_size if path.is_file() else None
    return None


def _modules_by_host(topology: Json) -> dict[str, Json]:
    found: dict[str, Json] = {}
    for name, module in topology.get("modules", {}).items():
        hosts, replicas = _as_list(module.get("host")) or ["local"], min(module.get("replicas", 1), _MOST_REPLICAS)
        for index in range(replicas):
            found.setdefault(hosts[index % len(hosts)], {})[f"{name}-{index}" if replicas > 1 else name] = module
    return found


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _read(path: Path) -> Json:
    """Empty if it is missing or damaged."""
    with contextlib.suppress(OSError, ValueError, RecursionError):
        value = json.loads(path.read_bytes())
        return value if isinstance(value, dict) else {}
    return {}
