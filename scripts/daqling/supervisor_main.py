"""Runs Supervisor so that it cannot outlive its controller. It is run as a script, for a quick start.

Arguments: the controller's process id, and the system's workspace, which holds supervisord.conf.
"""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from supervisor import poller, supervisord
from supervisor.process import Subprocess

_PR_SET_PDEATHSIG = 1


def _spawn_far_apart(spawn: Callable[[Any], int | None]) -> Callable[[Any], int | None]:
    """DPDK's af_packet takes its process id XOR its interface's index as a number that must be unique. With
    neighbouring ids, the two ends of a veth pair would often get the same, and one would fail. Threads use up ids."""

    def spaced(process: Any) -> int | None:
        for _ in range(32):
            thread = threading.Thread()
            thread.start()
            thread.join()
        return spawn(process)

    return spaced


def _stay_alert(poll: Callable[[Any, float], tuple[list[int], list[int]]]) -> Callable[[Any, float], object]:
    """Supervisor reaps a child in one turn of its loop and restarts it in the next, and sleeps for a second between
    turns. A dying child closes its pipes, so turns are made short for a moment after anything has happened."""
    alert_until = 0.0

    def alert(poller: Any, timeout: float) -> object:
        nonlocal alert_until
        readable, writable = poll(poller, 0.005 if time.monotonic() < alert_until else timeout)
        if readable:
            alert_until = time.monotonic() + 0.2
        return readable, writable

    return alert


def main(controller: int, workspace: str) -> None:
    gc.freeze()  # Its exit need not look for garbage among the imports.
    # At this signal Supervisor stops the nodes, and they close their files.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    Subprocess.spawn = _spawn_far_apart(Subprocess.spawn)
    poller.Poller.poll = _stay_alert(poller.Poller.poll)
    if os.getppid() == controller:
        supervisord.main(["--configuration", f"{workspace}/supervisord.conf"])


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
