"""Reads, checks and saves the system's topology file."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from daqling import _core

_LARGEST_BYTES = 32 << 20
_saving = threading.Lock()


class ChangedError(_core.Error):
    """The file is no longer the one that was read."""


@dataclass(frozen=True)
class Contents:
    text: str
    """With plain line feeds, whatever the file has."""
    version: str
    encoding: str
    line_end: str


def read(path: Path) -> Contents:
    if not path.is_file() or path.stat().st_size > _LARGEST_BYTES:
        raise _core.Error(f"{path} is not a topology file that can be edited. Was it moved?")
    data = path.read_bytes()
    encoding: str = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        encoding = "cp1252"
        text = data.decode(encoding, "replace")
    plain = text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").removesuffix("\x1a")
    return Contents(plain, hashlib.sha256(data).hexdigest()[:16], encoding, "\r\n" if "\r\n" in text else "\n")


@contextlib.contextmanager
def _beside(path: Path, data: bytes) -> Iterator[Path]:
    descriptor, name = tempfile.mkstemp(prefix=".daq-draft-", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


def check(path: Path, text: str) -> list[str]:
    """What `daq check` would find if `path` held `text`."""
    # Beside the file, its relative paths lead where they will once it is saved.
    with _beside(path, text.encode(errors="replace")) as draft:
        try:
            _core.Plan(draft, [])
        except _core.Error as error:
            return str(error).replace(str(draft), path.name).splitlines()
    return []


def save(path: Path, text: str, version: str) -> Contents:
    """Replaces the file in one step, in its own encoding, if the text is valid and the file is still at `version`."""
    if faults := check(path, text):
        raise _core.TopologyError("\n".join(faults))
    with _saving:
        old = read(path)
        if old.version != version:
            raise ChangedError(
                f"{path.name} has changed on disk since it was opened. Load it again, and redo the edit."
            )
        if not os.access(path, os.W_OK):
            raise _core.Error(f"{path} is read-only.")
        text = text.replace("\r\n", "\n").replace("\n", old.line_end)
        try:
            data = text.encode(old.encoding)
        except UnicodeEncodeError:
            data = text.encode(errors="replace")
        target = path.resolve()
        with _beside(target, data) as draft:
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            shutil.copymode(target, draft)
            with contextlib.suppress(PermissionError):
                os.chown(draft, target.stat().st_uid, target.stat().st_gid)
            draft.replace(target)
        return read(path)
