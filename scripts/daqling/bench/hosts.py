"""How the plan and the controller fare with many hosts."""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from daqling import _core
from daqling.local_system import LocalSystem

Json = dict[str, Any]


def detector_topology(readouts: int, sources: int, farm: int, **emulator: object) -> Json:
    """Each readout host finds hits in its own sources, and buffers them. One more host triggers on all the hits, and a
    farm builds and records the events. All are rehearsed on this machine."""
    numbers = range(readouts)
    nodes = [f"farm{number}" for number in range(farm)]
    names = [*(f"readout{number}" for number in numbers), "central", *nodes]
    modules: Json = {}
    for number in numbers:
        settings = {"format": "wibeth", "sources": sources, "source_offset": 100_000 * (number + 1), **emulator}
        here = {"host": f"readout{number}"}
        modules[f"wib{number}"] = {"type": "emulator", "settings": settings, **here}
        modules[f"tpg{number}"] = {"type": "tpg", "inputs": [f"wib{number}"], **here}
        modules[f"buffer{number}"] = {"type": "latency_buffer", "inputs": [f"wib{number}", "trigger"], **here}
    hits, answers = ([f"{name}{number}" for number in numbers] for name in ("tpg", "buffer"))
    in_the_farm = {"replicas": farm, "host": nodes}
    modules["trigger"] = {"type": "multiplicity_trigger", "inputs": hits, "host": "central"}
    modules["builder"] = {"type": "event_builder", "inputs": [*answers, "trigger"], **in_the_farm}
    modules["disk"] = {"type": "recorder", "inputs": ["builder"], **in_the_farm}
    hosts = {name: {"address": f"127.0.{1 + index // 250}.{1 + index % 250}"} for index, name in enumerate(names)}
    return {"hosts": hosts, "modules": modules}


def measure_hosts(quick: bool) -> Iterator[Json]:
    with tempfile.TemporaryDirectory(prefix="daq-bench-") as folder:
        file = Path(folder, "detector.json")
        file.write_text(json.dumps(detector_topology(150, 40, 8)))
        seconds = statistics.median(_seconds_to_check(file) for _ in range(1 if quick else 5))
        yield {"work": "daq check: 150 readout hosts, 6000 sources", "cost": seconds, "unit": "s", "limit": 2}

        readouts = 1 if quick else 29
        file.write_text(json.dumps(detector_topology(readouts, 1, 2, rate="100Hz")))
        for work, cost, unit in _take_a_run(file, 0.1 if quick else 5):
            yield {"work": f"{readouts + 3} hosts on this machine: {work}", "cost": cost, "unit": unit, "limit": None}


def _seconds_to_check(file: Path) -> float:
    began = time.monotonic()
    subprocess.run([sys.executable, "-P", "-m", "daqling", "check", file], stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - began


def _take_a_run(file: Path, seconds: float) -> list[tuple[str, float, str]]:
    marks = [time.monotonic()]
    with LocalSystem(_core.Plan(file, []), file.with_name("runs")) as system:
        marks.append(time.monotonic())
        system.controller.start()
        marks.append(time.monotonic())
        cpu_before = sum(os.times()[:2])
        system.controller.wait(seconds)
        share = (sum(os.times()[:2]) - cpu_before) / seconds
        marks.append(time.monotonic())
        system.controller.stop()
        marks.append(time.monotonic())
        report = system.report() or {}
    marks.append(time.monotonic())
    if report["status"] != "clean":
        raise _core.Error(f"the run on many hosts was {report['status']}: {report['problems']}")
    up, start, _, stop, down = (later - earlier for earlier, later in itertools.pairwise(marks))
    return [
        ("up", up, "s"),
        ("start", start, "s"),
        ("stop", stop, "s"),
        ("down", down, "s"),
        ("controller", 100 * share, "% of a core"),
    ]
