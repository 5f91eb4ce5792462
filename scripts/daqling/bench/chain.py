"""The chain from emulator to recorder, as a real `daq run`."""

import contextlib
import json
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import daqling
from daqling._core import Error

STREAMS = 40
_MODULES = {
    "wib": {"type": "emulator", "settings": {"format": "wibeth", "sources": STREAMS, "tracks": 10, "rate": "max"}},
    "tpg": {"type": "tpg", "inputs": ["wib"]},
    "trigger": {"type": "multiplicity_trigger", "inputs": ["tpg"]},
    "buffer": {"type": "latency_buffer", "inputs": ["wib", "trigger"]},
    "builder": {"type": "event_builder", "inputs": ["buffer", "trigger"]},
    "disk": {"type": "recorder", "inputs": ["builder", "tpg"]},
}


@dataclass
class ChainRun:
    pid: int
    greeting: str
    """What `daq run` has printed, up to the line with the cue."""
    report: dict[str, Any] = field(default_factory=dict)
    """Once it has ended."""

    @property
    def gigabits_per_second(self) -> float:
        return float(self.report["modules"]["tpg"]["counters"]["bytes_in"] * 8 / 1e9 / self.report["seconds"])


@contextlib.contextmanager
def running_chain(*options: str, directory: Path | None = None, cue: str = "running") -> Iterator[ChainRun]:
    """The block begins when `daq run` has printed `cue`, and the run ends with it.

    It must be clean, and its files must hold every hit and event.
    """
    with tempfile.TemporaryDirectory(prefix="daq-bench-", dir=directory) as name:
        topology = Path(name, "chain.json")
        topology.write_text(json.dumps({"modules": _MODULES}))
        command = [sys.executable, "-P", "-m", "daqling", "run", str(topology), f"--output={name}", *options]
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process,
            ThreadPoolExecutor(1) as reader,
        ):
            try:
                chain = ChainRun(process.pid, _read_until(cue, process.stdout or ()))
                # A long run prints more than a pipe holds.
                last_lines = reader.submit(deque[str], process.stdout or (), 40)
                yield chain
            finally:
                process.send_signal(signal.SIGINT)
        if process.returncode != 0:
            raise Error(f"the benchmark's run was not clean:\n{''.join(last_lines.result())}")
        run = daqling.open(next(Path(name).glob("run*")))
        _check_output(run)
        chain.report = run.report


def _read_until(cue: str, lines: Iterable[str]) -> str:
    greeting = ""
    for line in lines:
        greeting += line
        if cue in line:
            return greeting
    raise Error(f"the benchmark's run did not start: {greeting}")


def _check_output(run: "daqling.Run") -> None:
    modules = run.report["modules"]
    whole = sum(event.complete or event.cut for event in run.events())
    if whole != modules["trigger"]["counters"]["decisions"] or len(run.hits()) != modules["tpg"]["counters"]["hits"]:
        raise Error("the benchmark's file lacks some of its events or hits")
