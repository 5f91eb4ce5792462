"""Measures a whole `daq run` from outside: the chain's rate, its memory, and its CPU when idle."""

import contextlib
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import daqling
from daqling._core import Error

_CHAIN = {
    "wib": {"type": "emulator", "settings": {"format": "wibeth", "sources": 40, "tracks": 10}},
    "tpg": {"type": "tpg", "inputs": ["wib"]},
    "trigger": {"type": "multiplicity_trigger", "inputs": ["tpg"]},
    "buffer": {"type": "latency_buffer", "inputs": ["wib", "trigger"]},
    "builder": {"type": "event_builder", "inputs": ["buffer", "trigger"]},
    "disk": {"type": "recorder", "inputs": ["builder", "tpg"]},
}


@dataclass
class ChainResult:
    gigabits_per_second: float
    early_node_bytes: int
    """The most that any node has in memory beside its rings, a tenth of the way through the run."""
    late_node_bytes: int
    """The same at its end."""


def measure_chain(seconds: float) -> ChainResult:
    with tempfile.TemporaryDirectory(prefix="daq-bench-") as folder:
        with _running(Path(folder), "max") as pid:
            nodes = [each for each in process_tree(pid) if Path(f"/proc/{each}/comm").read_text() == "daq-node\n"]
            time.sleep(seconds / 10)
            early = max(map(private_bytes, nodes))
            time.sleep(seconds * 0.9)
            late = max(map(private_bytes, nodes))
        run = daqling.open(next(Path(folder).glob("run*")))
        _check_output(run)
        report = run.report
    return ChainResult(report["modules"]["tpg"]["counters"]["bytes_in"] * 8 / 1e9 / report["seconds"], early, late)


def _check_output(run: daqling.Run) -> None:
    modules = run.report["modules"]
    whole = sum(event.complete or event.cut for event in run.events())
    if whole != modules["trigger"]["counters"]["decisions"] or len(run.hits()) != modules["tpg"]["counters"]["hits"]:
        raise Error("the benchmark's file lacks some of its events or hits")


def measure_idle_cpu(seconds: float) -> float:
    """The share of one core that a run without data takes: `daq run` itself, Supervisor and six nodes."""
    with tempfile.TemporaryDirectory(prefix="daq-bench-") as folder, _running(Path(folder), "0") as pid:
        time.sleep(0.5)
        processes = process_tree(pid)
        start, before = time.monotonic(), sum(map(_cpu_seconds, processes))
        time.sleep(seconds)
        return (sum(map(_cpu_seconds, processes)) - before) / (time.monotonic() - start)


def process_tree(root: int) -> list[int]:
    """A process and all its descendants."""
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    tree = [root]
    for pid in tree:
        tree += children.get(pid, [])
    return tree


def private_bytes(pid: int) -> int:
    """A process's resident memory, with its code and libraries but without shared memory."""
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return 1024 * sum(int(fields[name].split()[0]) for name in ("RssAnon", "RssFile"))


def _cpu_seconds(pid: int) -> float:
    return time.clock_gettime((~pid << 3) | 2)  # Linux's id for the CPU clock of that process.


@contextlib.contextmanager
def _running(folder: Path, rate: str) -> Iterator[int]:
    topology = folder / "chain.json"
    topology.write_text(json.dumps({"modules": _CHAIN}))
    command = [
        sys.executable,
        "-P",
        "-m",
        "daqling",
        "run",
        str(topology),
        f"--output={folder}",
        f"--set=wib.rate={rate}",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            first_line = process.stdout.readline() if process.stdout else ""
            if "running" not in first_line:
                raise Error(f"the benchmark's run did not start: {first_line}")
            yield process.pid
        finally:
            process.send_signal(signal.SIGINT)
            output = process.communicate()[0]
    if process.returncode != 0:
        raise Error(f"the benchmark's run was not clean:\n{output}")
