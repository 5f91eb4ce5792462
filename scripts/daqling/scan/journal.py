"""How far a scan has come: `scans/scan0001.jsonl` in the output folder, which is only ever appended to."""

import contextlib
import fcntl
import itertools
import json
import os
import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any, Self

from daqling._core import Error
from daqling.format_versions import LaterFormatError, require_known
from daqling.scan.steps import ScanError

VERSION = 1

Json = dict[str, Any]


def tag_of(scan: int) -> str:
    return f"scan{scan}"


class Journal:
    """Its first line is what was asked for. Each of the others is what became of one step, or of the topology."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.number = int(path.stem.removeprefix("scan"))
        self._read()

    @classmethod
    def create(cls, output: Path, request: Json, tags_in_use: Container[str]) -> Self:
        """It comes locked. Its number gives a tag that no run has, even if older journals were deleted."""
        (output / "scans").mkdir(parents=True, exist_ok=True)
        for number in itertools.count(max(_paths(output), default=0) + 1):
            if tag_of(number) in tags_in_use:
                continue
            path = output / "scans" / f"scan{number:04}.jsonl"
            with contextlib.suppress(FileExistsError):
                path.touch(exist_ok=False)
                break
        journal = cls(path)
        journal.lock()
        journal.write({"version": VERSION, "request": request})
        return journal

    @classmethod
    def all_in(cls, output: Path) -> Iterator[Self]:
        """Newest first, without those that cannot be read. One that a later version wrote has no `request`."""
        for _, path in sorted(_paths(output).items(), reverse=True):
            try:
                journal = cls(path)
            except OSError:
                continue
            if journal.request or journal.version > VERSION:
                yield journal

    def lock(self) -> None:
        """Until `close`, or the end of this process."""
        self._file = self.path.open("a+b", buffering=0)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise Error(f"Scan {self.number} is being taken by another process.") from None
        except OSError:
            pass  # This file system has no locks.
        self._read()

    def close(self) -> None:
        self._file.close()

    def write(self, line: Json) -> None:
        size = self._file.seek(0, os.SEEK_END)
        is_torn = size > 0 and os.pread(self._file.fileno(), 1, size - 1) != b"\n"
        data = ("\n" * is_torn + json.dumps(line) + "\n").encode()
        while data:
            data = data[self._file.write(data) :]
        os.fsync(self._file.fileno())
        self._apply(line)

    def require_known_version(self) -> None:
        try:
            require_known(self.path, self.version, VERSION)
        except LaterFormatError as error:
            raise ScanError(f"{error} --anew begins a new scan.") from None

    def is_done(self, step: int) -> bool:
        return self.results.get(step, {}).get("status") in ("clean", "lossy")

    @property
    def steps_done(self) -> int:
        return sum(map(self.is_done, self.results))

    @property
    def is_finished(self) -> bool:
        return self.steps_done == len(self.request["steps"])

    def _read(self) -> None:
        self.version = VERSION
        self.request: Json = {}
        self.topology: str | None = None
        """A digest of the first step's."""
        self.results: dict[int, Json] = {}
        self.open_step: int | None = None
        """One that was begun and has no result."""
        for text in self.path.read_bytes().splitlines():
            with contextlib.suppress(ValueError):  # Without a line that was cut short, its step is taken again.
                self._apply(json.loads(text))

    def _apply(self, line: object) -> None:
        match line:
            case {"version": version, "request": {"steps": list()} as request} if version == VERSION:
                self.request = dict(request)
            case {"version": int(version)}:
                self.version = version
            case {"topology": str(digest)}:
                self.topology = digest
            case {"begun": {"step": int(step)}}:
                self.open_step = step
            case {"ended": {"step": int(step)} as result}:
                self.results[step], self.open_step = dict(result), None


def _paths(output: Path) -> dict[int, Path]:
    named = ((re.fullmatch(r"scan([0-9]+)", path.stem), path) for path in output.glob("scans/scan*.jsonl"))
    return {int(match[1]): path for match, path in named if match}
