"""The SQLite file that saves reading every run's folder again. Nothing is lost with it."""

import json
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from daqling._core import Error
from daqling.run_list.entry import Entry, find_folders, has_begun, read_entry, stamp_of

FILE_NAME = ".run_list.sqlite"
VERSION = 1
_SECONDS_TO_WAIT_FOR_A_WRITER = 3
_COLUMNS = (
    "folder TEXT PRIMARY KEY, run INTEGER, name TEXT, status TEXT, started TEXT, words TEXT, stamp TEXT, entry TEXT"
)
_LARGEST_INTEGER = 2**63 - 1
# These are faults of the file's content. Any other is one of its place: it is read-only, full or locked.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)

Condition = tuple[str, object]


class _LaterVersionError(Exception):
    pass


class Database:
    """Where its file cannot be written, or belongs to a later version, it works on a copy in memory."""

    def __init__(self, output: Path) -> None:
        self._output = output
        self._path = output / FILE_NAME
        self._copy: bytes | None = None
        self._lock = threading.Lock()

    def select(self, conditions: Sequence[Condition], limit: int | None, offset: int) -> list[Entry]:
        """Brings the table up to date first. A condition is SQL with one parameter, and the value for that."""
        where = " AND ".join(sql for sql, _ in conditions) or "1"
        query = f"SELECT entry FROM runs WHERE {where} ORDER BY run DESC, folder LIMIT ? OFFSET ?"
        values = [_storable(value) for value in (*(v for _, v in conditions), -1 if limit is None else limit, offset)]
        with self._lock:
            entries = self._ask(query, values)
        for entry in entries:
            entry["folder"] = f"{self._output}/{entry['folder']}"  # So the whole output may be moved.
        return entries

    def rebuild(self) -> int:
        with self._lock:
            folders = find_folders(self._output)
            try:
                self._discard()
                with closing(self._connect()) as connection:
                    count = len(self._answer(connection, folders, "SELECT entry FROM runs", []))
            except (OSError, sqlite3.Error, _LaterVersionError) as error:
                raise Error(f"Cannot write {self._path}: {getattr(error, 'strerror', error)}.") from error
            self._copy = None
            return count

    def _ask(self, query: str, values: Sequence[object]) -> list[Entry]:
        folders = find_folders(self._output)
        if not folders and not self._path.exists():
            return []  # This may not be a folder of runs at all, so nothing is left in it.
        for _ in range(2):
            try:
                with closing(self._connect()) as connection:
                    return self._answer(connection, folders, query, values)
            except _LaterVersionError:
                break
            except (sqlite3.Error, ValueError, TypeError) as error:
                if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF not in _DAMAGE:
                    break
                with suppress(OSError):
                    self._discard()
        with suppress(sqlite3.Error, OSError, ValueError, TypeError, MemoryError, _LaterVersionError):
            return self._ask_copy(self._copy or self._path.read_bytes(), folders, query, values)
        return self._ask_copy(b"", folders, query, values)

    def _ask_copy(self, content: bytes, folders: dict[str, int], query: str, values: Sequence[object]) -> list[Entry]:
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
            if content:
                connection.deserialize(content)
            entries = self._answer(connection, folders, query, values)
            self._copy = connection.serialize()
            return entries

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path, timeout=_SECONDS_TO_WAIT_FOR_A_WRITER, isolation_level=None)

    def _discard(self) -> None:
        for suffix in ("-journal", ""):
            self._path.with_name(FILE_NAME + suffix).unlink(missing_ok=True)

    def _answer(
        self, connection: sqlite3.Connection, folders: dict[str, int], query: str, values: Sequence[object]
    ) -> list[Entry]:
        _prepare(connection)
        stamps = dict(connection.execute("SELECT folder, stamp FROM runs").fetchall())
        # The folders are read before the database is locked. A stamp is older than its entry, so an entry that is
        # out of date by the time it is written is read again by the next call.
        rows = []
        for name, number in folders.items():
            stamp = stamp_of(f"{self._output}/{name}")
            if stamps.get(_storable(name)) == stamp:
                del stamps[_storable(name)]
            elif has_begun(self._output / name):
                rows.append(_row(read_entry(self._output / name, number), stamp))
        with connection:
            if rows or stamps:
                connection.execute("BEGIN IMMEDIATE")
                connection.executemany("DELETE FROM runs WHERE folder = ?", [(name,) for name in stamps])
                connection.executemany("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
            return [json.loads(text) for (text,) in connection.execute(query, values)]


def _prepare(connection: sqlite3.Connection) -> None:
    def is_current() -> bool:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise _LaterVersionError
        return bool(version == VERSION)

    if not is_current():
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            if not is_current():
                connection.execute("DROP TABLE IF EXISTS runs")
                connection.execute(f"CREATE TABLE runs ({_COLUMNS})")
                connection.execute("CREATE INDEX runs_by_number ON runs (run DESC, folder)")
                connection.execute(f"PRAGMA user_version = {VERSION}")


def _row(entry: Entry, stamp: str) -> list[object]:
    entry["folder"] = Path(entry["folder"]).name
    comments = [f"{comment['author']}: {comment['text']}" for comment in entry["comments"]]
    words = "\n".join([*comments, *entry["tags"], *entry["problems"], entry["ended_because"] or ""]).casefold()
    # A run that is going may be killed with no change to its folder, so no stamp vouches for it.
    kept_stamp = None if entry["status"] == "running" else stamp
    row = (entry["folder"], entry["run"], entry["name"], entry["status"], entry["started"], words, kept_stamp)
    return [*map(_storable, row), json.dumps(entry)]


def _storable(value: object) -> object:
    """SQLite takes only UTF-8, and integers of 64 bits."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    return max(-_LARGEST_INTEGER, min(value, _LARGEST_INTEGER)) if isinstance(value, int) else value
