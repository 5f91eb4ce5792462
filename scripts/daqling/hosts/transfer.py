"""Copies files from a host. That needs only a shell and coreutils there."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from daqling._core import Error
from daqling.hosts.run_files import RemoteFile, size_of
from daqling.hosts.shell import SECONDS_TO_ANSWER, Script, Shell

# For each path, size and offset: the size that it has, and if that is right, its bytes and then their checksum.
_SEND = """
    while [ "$#" -gt 0 ]; do
        size=$([ -f "$1" ] && [ -r "$1" ] && stat -L -c %s -- "$1");
        say "$size";
        [ "$size" = "$2" ] &&
            sha256sum <"$1" | { tail -c "+$(($3 + 1))" <"$1" | head -c "$(($2 - $3))"; read -r sum _; say "$sum"; };
        shift 3;
    done;
"""
_BYTES_OF_PATHS_AT_ONCE = 32_000  # A command has to fit into one argument of the login shell.
_SLOWEST_CHECKSUM_BYTES_PER_SECOND = 10e6


def copy_files(shell: Shell, files: Sequence[RemoteFile], advance: Callable[[int], None]) -> Iterator[str | RemoteFile]:
    """Gives each file once it is in its place, or else a fault. Raises if the host or this disk fails.

    What has come of a file stays under a hidden name, and the next call goes on from there.
    """
    for batch in _batches(files):
        offsets = [bytes_begun(file) for file in batch]
        words = [str(word) for f, offset in zip(batch, offsets, strict=True) for word in (f.source, f.size, offset)]
        again = []
        with shell.run(_SEND, *words) as script:
            for file, offset in zip(batch, offsets, strict=True):
                size = script.reply()
                if not size:
                    yield f"{file.source} is not there, or may not be read."
                elif size != str(file.size):
                    yield f"{file.source} has changed: it has {size} bytes, and had {file.size} at the end of the run."
                elif _receive(script, file, offset, advance):
                    yield _put_in_place(file)
                elif offset:
                    again.append(file)
                else:
                    yield f"{file.source} came with a wrong checksum. It may be changing."
        yield from copy_files(shell, again, advance)


def bytes_begun(file: RemoteFile) -> int:
    size = size_of(_draft(file)) or 0
    return size if size <= file.size else 0


def _draft(file: RemoteFile) -> Path:
    return file.target.with_name(f".{file.target.name}.fetching")


def _batches(files: Sequence[RemoteFile]) -> list[list[RemoteFile]]:
    batches: list[list[RemoteFile]] = []
    room = 0
    for file in files:
        if room <= 0:
            batches.append([])
            room = _BYTES_OF_PATHS_AT_ONCE
        batches[-1].append(file)
        room -= len(os.fsencode(file.source)) + 40
    return batches


def _receive(script: Script, file: RemoteFile, offset: int, advance: Callable[[int], None]) -> bool:
    """Returns whether the draft is now equal to the original. If not, it is removed."""
    file.target.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(_draft(file), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "r+b") as draft:
        if os.fstat(draft.fileno()).st_nlink > 1:
            raise Error(f"{_draft(file)} is another file's second name. Remove it.")
        draft.truncate(offset)
        checksum = hashlib.file_digest(draft, "sha256")
        while (left := file.size - draft.tell()) > 0:
            data = script.read(left)
            draft.write(data)
            checksum.update(data)
            advance(len(data))
        draft.flush()
        os.fsync(draft.fileno())
    if script.reply(SECONDS_TO_ANSWER + file.size / _SLOWEST_CHECKSUM_BYTES_PER_SECOND) == checksum.hexdigest():
        return True
    _draft(file).unlink()
    advance(-file.size)
    return False


def _put_in_place(file: RemoteFile) -> str | RemoteFile:
    try:
        file.target.hardlink_to(_draft(file))  # Unlike a rename, it replaces nothing.
    except OSError:  # Some file systems have no links.
        if os.path.lexists(file.target):
            return f"{file.target} has appeared meanwhile, and is not replaced."
        _draft(file).rename(file.target)
    with contextlib.suppress(FileNotFoundError):
        _draft(file).unlink()
    return file
