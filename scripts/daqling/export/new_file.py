"""A file gets its name only when it is whole and on the disk."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from daqling._core import Error
from daqling.export.request import RequestError
from daqling.run import Run

_LONGEST_NAME = 230
_PAPERS = ("report.json", "report.*.json", "fetched.*.json", "topology.json", "plots.json", "hosts.json", "notes.jsonl")


def check_target(to: Path, run: Run, *, force: bool) -> None:
    if not to.parent.is_dir():
        raise RequestError(f"There is no folder {to.parent}.")
    if to.exists():
        if not to.is_file():
            raise RequestError(f"{to} is {'a folder' if to.is_dir() else 'no plain file'}. Give --to a file's name.")
        own = [*(file.path for file in run.files), *(path for name in _PAPERS for path in run.folder.glob(name))]
        if any(path.exists() and to.samefile(path) for path in own):
            raise RequestError(f"{to} is a part of the run, and is never replaced.")
    if to.name.endswith((".daq", ".daq.part")):
        raise RequestError(f"{to} would be taken for a run file. Give it another suffix.")
    if os.path.lexists(to) and not force:
        raise _taken(to)


@contextlib.contextmanager
def new_file(to: Path, *, force: bool) -> Iterator[Path]:
    """Gives an empty file beside `to`, which becomes that if the block ends well, and is removed if not."""
    target = Path(os.path.realpath(to))
    stem = os.fsencode(target.name)[:_LONGEST_NAME].decode(errors="ignore")
    draft = target.with_name(f"{stem}.{secrets.token_hex(4)}.part")
    try:
        draft.touch(exist_ok=False)
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        if not force:
            _claim(draft, target)
        draft.replace(target)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise Error(f"Could not write {to}: {reason}. Nothing was exported.") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _claim(draft: Path, target: Path) -> None:
    """Another file may have got the name meanwhile, and a link, unlike a rename, would not replace that."""
    try:
        target.hardlink_to(draft)
    except OSError:  # Some file systems have no links.
        if os.path.lexists(target):
            raise _taken(target) from None


def _taken(to: Path) -> RequestError:
    return RequestError(f"{to} exists. Give --to a new name, or replace it with --force.")
