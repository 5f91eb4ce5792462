"""Measures how long the demo takes from a typed command to `running`."""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

from daqling import _core
from daqling.samples import samples

_LIMIT_SECONDS = 2


def measure_startup(quick: bool) -> Iterator[dict[str, Any]]:
    """Through the command that this process was called by, so that a checkout's script counts too."""
    script = os.environ.get("DAQLING_COMMAND")
    daq = [script] if script else [sys.executable, "-P", "-m", "daqling"]
    ways: dict[str, Callable[[list[str], list[str]], float]] = {
        "the demo: daq run to running": _time_run,
        "the demo: daq up and start to running": _time_up_and_start,
    }
    with tempfile.TemporaryDirectory(prefix="daq-bench-") as folder:
        arguments = [str(samples()["demo"]), f"--output={folder}"]
        for work, way in ways.items():
            seconds = statistics.median(way(daq, arguments) for _ in range(1 if quick else 7))
            yield {"work": work, "cost": seconds, "unit": "s", "limit": _LIMIT_SECONDS}


def _time_run(daq: list[str], arguments: list[str]) -> float:
    began = time.monotonic()
    with subprocess.Popen(
        [*daq, "run", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as run:
        first_line = run.stdout.readline() if run.stdout else ""
        seconds = time.monotonic() - began
        run.send_signal(signal.SIGINT)
        rest = run.communicate()[0]
    if "running" not in first_line:
        raise _core.Error(f"the demo did not start: {first_line}{rest}")
    return seconds


def _time_up_and_start(daq: list[str], arguments: list[str]) -> float:
    def call(*words: str) -> None:
        result = subprocess.run([*daq, *words, f"--name=bench-{os.getpid()}"], capture_output=True, text=True)
        if result.returncode != 0:
            raise _core.Error(f"`daq {words[0]}` failed for the demo: {result.stderr}")

    began = time.monotonic()
    call("up", *arguments)
    try:
        call("start")
        return time.monotonic() - began
    finally:
        call("down")
