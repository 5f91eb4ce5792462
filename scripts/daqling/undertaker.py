"""Clears up after a controller or an agent that has died: its processes, the report of its run, and its workspace."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from daqling import _core

_SECONDS_TO_LEAVE = 10
"""A node may take seven to close its files."""
_SECONDS_TO_DIE = 2
_SECONDS_BETWEEN_TRIES = 0.02

# A shell does the waiting, so that it costs a system no second Python. Nothing is ever written to its input.
_WAIT_FOR_DEATH = "trap '' HUP INT TERM; read -r _; exec \"$@\""


@contextlib.contextmanager
def standing_by(workspace: Path) -> Iterator[None]:
    """Should this process die within the block, another calls `clear_up`."""
    command = [sys.executable, "-P", "-m", *_module_and_argument(workspace)]
    with subprocess.Popen(
        ["/bin/sh", "-c", _WAIT_FOR_DEATH, "daq-undertaker", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as undertaker:
        try:
            yield
        finally:
            undertaker.kill()


def clear_up(workspace: Path) -> None:
    """For a workspace whose owner is dead. Several may call it at once."""
    end_nodes(workspace)
    # A node that was exiting already has no command line to be found by, and may hold its lock a little longer.
    deadline = time.monotonic() + _SECONDS_TO_DIE
    while True:
        _core.clear_up_workspace(workspace)
        if not workspace.exists() or time.monotonic() > deadline:
            return
        time.sleep(_SECONDS_BETWEEN_TRIES)


def end_nodes(workspace: Path) -> None:
    """And their Supervisor, unless they have outlived it."""
    _end(lambda words: _works_in(workspace, words))


def end_undertakers(workspaces: Iterable[Path]) -> None:
    """For workspaces whose owners are dead. One that is frozen is thawed, and each may finish its work."""
    endings = [_module_and_argument(workspace) for workspace in workspaces]
    _end(lambda words: words[-2:] in endings)


def _module_and_argument(workspace: Path) -> list[str]:
    return ["daqling.undertaker", str(workspace)]


def _works_in(workspace: Path, words: list[str]) -> bool:
    is_supervisor = words[-1:] == [str(workspace)] and any(word.endswith("/supervisor_main.py") for word in words)
    return is_supervisor or f"--workspace={workspace}" in words


def _end(is_meant: Callable[[list[str]], bool]) -> None:
    for number, seconds in ((signal.SIGTERM, _SECONDS_TO_LEAVE), (signal.SIGKILL, _SECONDS_TO_DIE)):
        with contextlib.ExitStack() as cleanup:
            pidfds = []
            for pidfd in _find(is_meant):
                cleanup.callback(os.close, pidfd)
                with contextlib.suppress(OSError):
                    signal.pidfd_send_signal(pidfd, number)
                    signal.pidfd_send_signal(pidfd, signal.SIGCONT)  # A frozen recorder can still close its file.
                    pidfds.append(pidfd)
            if not pidfds:
                return
            deadline = time.monotonic() + seconds
            for pidfd in pidfds:
                ended = select.poll()
                ended.register(pidfd, select.POLLIN)
                ended.poll(max(0, deadline - time.monotonic()) * 1000)


def _find(is_meant: Callable[[list[str]], bool]) -> Iterator[int]:
    """A pidfd for each other process with such a command line."""

    def fits(folder: Path) -> bool:
        return is_meant(os.fsdecode((folder / "cmdline").read_bytes()).split("\0")[:-1])

    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if int(folder.name) != os.getpid() and fits(folder):
                pidfd = os.pidfd_open(int(folder.name))
                with contextlib.ExitStack() as unless_meant:
                    unless_meant.callback(os.close, pidfd)
                    if fits(folder):  # Its number may have gone to another meanwhile.
                        unless_meant.pop_all()
                        yield pidfd


if __name__ == "__main__":
    clear_up(Path(sys.argv[1]))
