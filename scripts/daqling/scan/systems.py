"""The system that a scan drives: one of its own, or one that is up and gets its settings back."""

import contextlib
import fcntl
import json
import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from pathlib import Path

from daqling import _core
from daqling.client import Client
from daqling.host import Host


@contextlib.contextmanager
def hosted(host: Host) -> Iterator[Client]:
    """The system lives on a thread of this process, and so ends with it."""
    is_up: Future[None] = Future()

    def serve() -> None:
        try:
            with host:
                is_up.set_result(None)
                host.serve()
        except Exception as error:
            if is_up.done():
                raise
            is_up.set_exception(error)

    thread = threading.Thread(target=serve, name="system")
    thread.start()
    try:
        is_up.result()
        yield Client(os.getpid())
    finally:
        host.leaving = "its scan ended"
        thread.join()


class Loan:
    """Keeps other scans off a system, and remembers the overrides that this one displaces.

    That is written into the system's own workspace, so after a scan was killed, the next one can put them back.
    """

    def __init__(self, system: Client) -> None:
        self._system = system
        self._file = (system.address.workspace / "scan.json").open("a+")
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise _core.Error(f'Another scan is driving "{system.address.name}".') from None

    def close(self) -> None:
        self._file.close()

    def take(self, assignments: Iterable[str]) -> None:
        """`assignments` are all that the scan may make."""
        json.dump({"before": self._overrides(), "assignments": sorted(set(assignments))}, self._file)
        self._file.flush()

    def give_back(self) -> None:
        """What an operator has set meanwhile stays."""
        self._file.seek(0)
        with contextlib.suppress(json.JSONDecodeError):
            loan = json.load(self._file)
            now = self._overrides()
            displaced = {key for key, (assignment, _) in now.items() if assignment in loan["assignments"]}
            kept = [loan["before"].get(key) if key in displaced else override for key, override in now.items()]
            if kept != list(now.values()):
                assignments, folders = [each[0] for each in kept if each], [Path(each[1]) for each in kept if each]
                self._system.configure(assignments, reset=True, folders=folders)
        self._file.seek(0)
        self._file.truncate()

    def _overrides(self) -> dict[str, list[str]]:
        """By setting: the assignment, and the folder in which it was typed."""
        status = self._system.status()
        pairs = zip(status["overrides"], status["override_folders"], strict=True)
        return {assignment.partition("=")[0]: [assignment, folder] for assignment, folder in pairs}
