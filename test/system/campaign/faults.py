"""Does harm, within a sandbox: every process, mount and route that it sees there is the trial's own."""

import contextlib
import errno
import os
import signal
import subprocess
import threading
from pathlib import Path
from typing import NamedTuple

_ROLES = {
    "daqling.undertaker": "undertaker",
    "daq-node": "node",
    "supervisor_main.py": "supervisor",
    "daqling.hosts.agent": "agent",
}


class Process(NamedTuple):
    role: str
    name: str
    pid: int
    parent: int

    def __str__(self):
        return f"{self.role} {self.name} ({self.pid})"


def processes():
    """All in the sandbox but the campaign's own. The order does not depend on which was quicker to start."""
    assert os.getppid() == 1, "this is no sandbox"
    found = []
    own = Path("/proc/self/cmdline").read_text().split("\0")[:-1]
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = (folder / "cmdline").read_text().split("\0")[:-1]
            state, parent = (folder / "stat").read_text().rpartition(")")[2].split()[:2]
            if words == own:
                if (folder / "comm").read_text() == "daq\n":
                    found.append(Process("controller", "", int(folder.name), int(parent)))
            elif words or state not in "ZX":  # Within an exec, a process has no command line.
                role = next((role for sign, role in _ROLES.items() if sign in map(os.path.basename, words)), "other")
                name = " ".join({"node": words[1:2], "agent": words[-1:], "other": words}.get(role, []))
                found.append(Process(role, name, int(folder.name), int(parent)))
    return sorted(found)


def one_of(items, pick):
    return items[int(pick * len(items))]


def send_signal(number, victims):
    for victim in victims:
        with contextlib.suppress(ProcessLookupError):
            os.kill(victim.pid, number)


class Faults:
    def __init__(self, disk, hosts):
        self._disk = disk
        self._addresses = [host["address"] for host in hosts.values()]
        self._timers = []
        self._mendings = []
        self._frozen = []
        self.killed = []

    def apply(self, step):
        """Returns what it has hit, or None if there was no such thing."""
        verb, target = step.kind.split()
        if verb in ("kill", "terminate", "freeze"):
            victims = self._victims(target, step.pick)
            if verb == "freeze":
                self._freeze(victims, step.seconds)
            elif verb == "terminate":
                send_signal(signal.SIGTERM, victims)
            else:
                self.kill(victims)
            return ", ".join(map(str, victims)) or None
        if not processes():
            return None
        if verb == "fill":
            self._fill_disk(step.seconds)
        elif verb == "reset":
            subprocess.run(["ss", "--kill", "--tcp", "state", "established"], check=True, capture_output=True)
        elif target == "network":
            self._cut("tc qdisc {} dev lo root pfifo limit 0", step.seconds)
        else:
            target = one_of(self._addresses, step.pick)
            self._cut(f"ip route {{}} unreachable {target}/32 table local", step.seconds)
        return target

    def kill(self, victims):
        # So that none sees another die.
        send_signal(signal.SIGSTOP, victims)
        send_signal(signal.SIGKILL, victims)
        self.killed += victims

    def frozen_for_good(self, *roles):
        """Those that are still there."""
        pids = {process.pid for process in self._frozen}
        return [process for process in processes() if process.pid in pids and process.role in (roles or [process.role])]

    def await_the_passing(self):
        for timer in self._timers:
            timer.join()

    def mend(self):
        """Makes room on the disk, and repairs the network. What is frozen stays so."""
        while self._mendings:
            self._mendings.pop()()

    def _victims(self, target, pick):
        everybody = [process for process in processes() if process.role != "other"]
        if target == "everything":
            return everybody
        candidates = [process for process in everybody if process.role == {"host": "agent"}.get(target, target)]
        victims = [one_of(candidates, pick)] if candidates else []
        if target == "host":
            for victim in victims:
                victims += [process for process in everybody if process.parent == victim.pid]
        return victims

    def _undo_after(self, seconds, undo):
        if seconds is None:
            self._mendings.append(undo)
        else:
            self._timers.append(threading.Timer(seconds, undo))
            self._timers[-1].start()

    def _freeze(self, victims, seconds):
        send_signal(signal.SIGSTOP, victims)
        if seconds is None:
            self._frozen += victims
        else:
            self._undo_after(seconds, lambda: send_signal(signal.SIGCONT, set(victims) - set(self._frozen)))

    def _fill_disk(self, seconds):
        path = self._disk / "somebody else's"
        with path.open("ab", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
        self._undo_after(seconds, lambda: path.unlink(missing_ok=True))

    def _cut(self, command, seconds):
        subprocess.run(command.format("replace").split(), check=True)
        # Of two cuts that overlap, the first to end ends both.
        self._undo_after(seconds, lambda: subprocess.run(command.format("del").split(), capture_output=True))
