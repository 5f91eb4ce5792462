"""What the system tests share: where things are, and a `daq` to call."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

import daqling
from daqling import _core
from daqling.local_system import LocalSystem

ROOT = Path(__file__).resolve().parents[2]
DAQ = ROOT / ".venv/bin/daq"
PLUGINS = ROOT / "build/release/test/plugins"
SHARED = Path(os.environ.get("DAQLING_SHARED", ROOT.parent / "shared"))
DEADLINE = 120


def shared_file(name):
    if not (SHARED / name).exists():
        pytest.skip(f"needs {SHARED / name}. Set DAQLING_SHARED to the folder that has data/ and expected/")
    return SHARED / name


def wait_until(condition):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)


def alarms_of(status):
    """Of a status or a report, without those that a loaded machine or its own disk can raise in any run."""
    by_chance = ("stuck module", "silent source", "ring nearly full", "disk nearly full")
    return [alarm for alarm in status["alarms"] if alarm["name"] not in by_chance]


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: all(") T " in (task / "stat").read_text() for task in Path(f"/proc/{pid}/task").iterdir()))
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):  # It may have been killed at a deadline.
            os.kill(pid, signal.SIGCONT)


def in_private_mounts(*mounts):
    """The start of a command line that runs the rest after these arguments of `mount`, in a namespace of its own."""
    unshare = ["unshare", "--mount"] if os.geteuid() == 0 else ["unshare", "--user", "--map-root-user", "--mount"]
    prefix = [*unshare, "sh", "-c", "".join(f"mount {mount} && " for mount in mounts) + 'exec "$@"', "sh"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
        pytest.skip("needs a mount namespace: run as root, or allow user namespaces")
    return prefix


def in_private_network():
    return [*in_private_mounts(), "unshare", "--net"]


def chain(source, threshold=30, trigger=None):
    """The modules from `source` to disk."""
    return {
        "wib": source,
        "tpg": {"type": "tpg", "inputs": ["wib"], "settings": {"threshold": threshold}},
        "trigger": {"type": "multiplicity_trigger", "inputs": ["tpg"], "settings": trigger or {}},
        "buffer": {"type": "latency_buffer", "inputs": ["wib", "trigger"]},
        "builder": {"type": "event_builder", "inputs": ["buffer", "trigger"], "settings": {"match": "decision"}},
        "disk": {"type": "recorder", "inputs": ["builder", "tpg"]},
    }


def recording(source, **settings):
    return {"gen": source, "disk": {"type": "recorder", "inputs": ["gen"], "settings": settings}}


def emulator(**settings):
    return {"type": "emulator", "settings": settings}


def file_reader(path, **settings):
    return {"type": "file_reader", "settings": {"path": str(path), "format": "wibeth", **settings}}


def before_damage(items):
    """What a strict read gives of a killed recorder's files. Writes that are under way end in any order, so there may
    be a hole before their end, which `skip_damage` would pass over."""
    whole = []
    with pytest.raises(daqling.DamagedFileError):
        whole.extend(items)
    return whole


class Daq:
    """Calls the real command in a test's own folder."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []

    def __call__(self, *arguments, status=0, prefix=()):
        command = [*prefix, DAQ, *map(str, arguments)]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=DEADLINE)
        assert result.returncode == status, result.stdout + result.stderr
        assert "Traceback" not in result.stderr
        return result

    def topology(self, modules):
        path = self.folder / "lab.json"
        path.write_text(json.dumps({"modules": modules}, indent=1))
        return path.name

    def run(self, modules, *arguments, status=0):
        """Takes a run, and opens it."""
        self("run", self.topology(modules), *arguments, status=status)
        return self.last_run()

    def last_run(self, **options):
        return daqling.open(max((self.folder / "runs").glob("run*")), **options)

    def start(self, modules, *arguments, prefix=()):
        """Returns the process of `daq run` once it says that it is running. It leads a process group, as in a shell."""
        process = subprocess.Popen(
            [*prefix, DAQ, "run", modules if isinstance(modules, str) else self.topology(modules), *arguments],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        )
        self.started.append(process)
        first_line = process.stdout.readline()
        assert "running" in first_line, first_line + process.stdout.read()
        return process

    @contextlib.contextmanager
    def during_run(self, modules, *arguments, status=0, prefix=()):
        """Stops the run when the block ends."""
        process = self.start(modules, *arguments, prefix=prefix)
        yield process
        process.terminate()
        assert process.wait(DEADLINE) == status, process.stdout.read()

    @contextlib.contextmanager
    def system(self, modules, **options):
        """A system in its first run, which the test controls."""
        plan = _core.Plan(self.folder / self.topology(modules), [])
        with LocalSystem(plan, self.folder / "runs", **options) as system:
            system.controller.start()
            yield system

    def processes(self):
        """The command lines, by process id, of all that this test has started and that is still alive."""
        found = {}
        tag = f"DAQLING_TEST={self.folder}\0".encode()
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if tag in (process / "environ").read_bytes():
                    found[int(process.name)] = (process / "cmdline").read_text().split("\0")
        return found

    def pid_of(self, word):
        (pid,) = (pid for pid, words in self.processes().items() if any(each.endswith(word) for each in words[1:3]))
        return pid
