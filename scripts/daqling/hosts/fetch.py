"""Brings a run's files from its hosts into its folder."""

import contextlib
import fcntl
import json
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from daqling._core import Error, format_size
from daqling.hosts.at_once import at_once
from daqling.hosts.run_files import RemoteFile, RunFiles, RunHost, read_list
from daqling.hosts.shell import Shell
from daqling.hosts.ssh_shell import Ssh
from daqling.hosts.transfer import bytes_begun, copy_files
from daqling.run_list.entry import is_going

_HOSTS_AT_ONCE = 16
# Arguments: the run's folder, the host's own report, and further folders. An open file that was made nameless
# shows by its inode's number.
_LIST = """
    [ -d "$1" ] || { say missing; exit; };
    folder=$1; report=$2; shift 2;
    for each in "$folder" "$@"; do
        real=$(cd -- "$each" 2>/dev/null && pwd -P) || continue;
        ls -l /proc/[0-9]*/fd 2>/dev/null | grep -F -e "-> $real/" |
            grep -q -e '[.]daq[.]part$' -e '/#[0-9]* (deleted)$' && { say open; exit; };
    done;
    say there;
    cat -- "$folder/$report" 2>/dev/null;
    say report;
    for each in "$folder" "$folder/logs" "$@"; do
        for file in "$each"/*; do [ -f "$file" ] && say "$(stat -L -c %s -- "$file") $file"; done;
    done;
    say end;
"""


@dataclass
class Fetched:
    """What came of one host."""

    files: list[str] = field(default_factory=list)
    bytes: int = 0
    already_here: int = 0
    faults: list[str] = field(default_factory=list)


class Fetch:
    """`progress` hears how many bytes have come, and how many there are. It may raise `Error` to end the work."""

    def __init__(self, folder: Path, progress: Callable[[int, int], None] = lambda *_: None) -> None:
        if not ((folder / "topology.json").is_file() or (folder / "report.json").is_file()):
            raise FileNotFoundError(f"{folder} is not a run's folder.")
        self._folder = folder
        self._progress = progress
        self._progress_lock = threading.Lock()
        self._done = self._total = 0

    def run(self) -> dict[str, Fetched]:
        """A host that fails does not hold up the others."""
        if is_going(self._folder):
            raise Error(f"The run in {self._folder} is still going. Fetch its files when it has ended.")
        with _alone_in(self._folder):
            self._run = RunFiles(self._folder)
            hosts = {host.name: host for host in self._run.hosts}
            self._results = {name: Fetched() for name in hosts}
            unlisted = [name for name, host in hosts.items() if not (host.is_in_report or host.is_all_here)]
            self._for_each(lambda name: self._list(hosts[name]), unlisted)
            self._run.place()
            wanted = {name: self._wanted(host) for name, host in hosts.items()}
            self._make_sure_of_room([file for files in wanted.values() for file in files])
            self._for_each(lambda name: self._copy(hosts[name], wanted[name]), [name for name in hosts if wanted[name]])
        return self._results

    def _for_each(self, work: Callable[[str], None], hosts: list[str]) -> None:
        for name, fault in at_once(work, hosts, _HOSTS_AT_ONCE)[1].items():
            self._results[name].faults.append(fault)

    def _list(self, host: RunHost) -> None:
        self._advance(0)
        sizes: dict[PurePosixPath, int] = {}
        arguments = (str(host.folder), f"report.{host.name}.json", *host.directories)
        with _shell_of(host) as shell, shell.run(_LIST, *arguments) as script:
            state = script.reply()
            if state == "missing":
                raise Error(f"it has no folder {host.folder}.")
            if state == "open":
                raise Error("it is still writing. Try again when it has missed its controller, and closed its files.")
            with contextlib.suppress(ValueError, LookupError, TypeError):  # One that was killed has no report.
                own_report = json.loads("\n".join(script.answer()[0]))
                listed = ((host.folder / path, size) for path, size in read_list(own_report["files"]))
                sizes = {path: size for path, size in listed if not path.is_relative_to(host.folder)}
            while (line := script.reply()) != "end":
                size, _, name = line.partition(" ")
                path = PurePosixPath(name)
                if size.isdecimal() and host.may_have(path) and host.may_have_written(path):
                    sizes[path] = int(size)
        host.listed = [(str(path), size) for path, size in sizes.items()]
        files = [{"path": path, "host": host.name, "bytes": size} for path, size in host.listed]
        draft = self._folder / f".fetched.{host.name}.json"
        draft.unlink(missing_ok=True)
        draft.write_text(json.dumps({"files": files}, indent=2) + "\n")
        draft.replace(self._run.list_path(host))

    def _wanted(self, host: RunHost) -> list[RemoteFile]:
        result = self._results[host.name]
        result.faults += [f"{path} cannot be a file of this run, and is not fetched." for path in host.refused]
        result.faults += [f"{name} is in the report, but not there." for name in host.vanished]
        wanted = []
        for file in host.files:
            if file.is_here:
                result.already_here += 1
            elif os.path.lexists(file.target):
                result.faults.append(f"{file.target} is not its file of that name, and is not replaced. Move it away.")
            elif not file.target.parent.resolve().is_relative_to(self._folder.resolve()):
                result.faults.append(f"{file.target} is behind a link that leads out of the run's folder.")
            else:
                wanted.append(file)
        return wanted

    def _make_sure_of_room(self, files: list[RemoteFile]) -> None:
        if len({file.target for file in files}) < len(files):
            raise Error(f"The report in {self._folder} lists two run files of the same name. Nothing was fetched.")
        self._done, self._total = sum(map(bytes_begun, files)), sum(file.size for file in files)
        needed, disk = self._total - self._done, shutil.disk_usage(self._folder)
        if disk.total and needed > disk.free:
            raise Error(
                f"The files take {format_size(min(needed, 2**63))}, but {self._folder} has {format_size(disk.free)} "
                "free. Make room, or copy the folder to another disk and fetch there."
            )

    def _copy(self, host: RunHost, files: list[RemoteFile]) -> None:
        self._advance(0)
        result = self._results[host.name]
        with _shell_of(host) as shell:
            for outcome in copy_files(shell, files, self._advance):
                if isinstance(outcome, str):
                    result.faults.append(outcome)
                else:
                    result.files.append(str(outcome.target.relative_to(self._folder)))
                    result.bytes += outcome.size

    def _advance(self, count: int) -> None:
        with self._progress_lock:
            self._done += count
            self._progress(self._done, self._total)


@contextlib.contextmanager
def _shell_of(host: RunHost) -> Iterator[Shell]:
    if host.entry.get("launcher") == "kubernetes":
        from daqling.hosts.kubernetes.files import reading

        with reading(host.entry) as prefix:
            yield Shell(prefix)
    else:
        yield Ssh(host.entry["ssh"]) if host.entry.get("ssh") else Shell()


@contextlib.contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error(f"Another fetch is at work in {folder}.") from None
        except OSError:
            pass  # NFS locks no folders. The checksums still keep a mixed file from getting its name.
        yield
    finally:
        os.close(descriptor)
