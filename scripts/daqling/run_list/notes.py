"""What people and scans add to a run: `notes.jsonl` in its folder, which is only ever appended to."""

import fcntl
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypedDict

from daqling._core import Error
from daqling.client import as_list, user_name

FILE_NAME = "notes.jsonl"
_LONGEST_TAG = 100


class NoteError(Error, ValueError):
    """A comment or a tag that cannot be one."""


class Comment(TypedDict):
    time: str
    author: str
    text: str


@dataclass
class Notes:
    comments: list[Comment] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    scan: dict[str, Any] | None = None
    damage: list[str] = field(default_factory=list)


def iso_time(time: datetime) -> str:
    """As in a report."""
    return time.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


def check_tags(tags: str | Iterable[str]) -> list[str]:
    """Returns them as they are stored."""
    stored = [tag.strip() for tag in as_list(tags)]
    for tag in stored:
        if not 0 < len(tag) <= _LONGEST_TAG or not tag.isprintable():
            raise NoteError(f"A tag is 1 to {_LONGEST_TAG} characters on one line, not {tag[: _LONGEST_TAG + 1]!r}.")
    return stored


def annotate(
    run_folder: str | os.PathLike[str],
    comment: str | None = None,
    tags: str | Iterable[str] = (),
    author: str | None = None,
) -> None:
    """Adds to a run, going or ended. The author is by default this process's user."""
    comments = [{"comment": comment}] if comment and comment.strip() else []
    append(Path(run_folder), [*comments, *({"tag": tag} for tag in check_tags(tags))], author)


def append(run_folder: Path, notes: Sequence[dict[str, Any]], author: str | None = None) -> None:
    if not notes:
        return
    signature = {"time": iso_time(datetime.now(UTC)), "author": author or user_name()}
    text = "".join(json.dumps(signature | note, ensure_ascii=False) + "\n" for note in notes)
    path = run_folder / FILE_NAME
    try:
        with path.open("a+b") as file:
            with suppress(OSError):  # Only NFS needs the lock to append safely, and some file systems have none.
                fcntl.flock(file, fcntl.LOCK_EX)
            size = file.seek(0, os.SEEK_END)
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":  # Left by a full disk, or by an editor.
                text = "\n" + text
            file.write(text.encode(errors="replace"))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise Error(f"Cannot write to {path}: {error.strerror}.") from error


def read(run_folder: Path) -> Notes:
    notes = Notes()
    try:
        text = (run_folder / FILE_NAME).read_text("utf-8-sig", "replace")
    except FileNotFoundError:
        return notes
    except OSError as error:
        return Notes(damage=[f"{FILE_NAME} cannot be read: {error.strerror}"])
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                _apply(json.loads(line), notes)
        except (ValueError, RecursionError):
            notes.damage.append(f"line {number} of {FILE_NAME} is not a note: {line[:200]}")
    return notes


def _apply(note: object, notes: Notes) -> None:
    match note:
        case {"comment": str(text), **rest}:
            notes.comments.append(
                Comment(time=str(rest.get("time", "")), author=str(rest.get("author", "")), text=text)
            )
        case {"tag": str(tag)}:
            notes.tags = list(dict.fromkeys([*notes.tags, tag]))
        case {"untag": str(tag)}:
            notes.tags = [each for each in notes.tags if each != tag]
        case {"scan": {"number": int(), "step": int(), "steps": int(), "values": dict()} as scan}:
            notes.scan = dict(scan)
        case dict():
            pass  # A later version may have more kinds.
        case _:
            raise ValueError
