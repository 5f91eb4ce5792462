"""Measures what hit finding costs within its source, against a process of its own."""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from daqling._core import Error

Modules = dict[str, dict[str, Any]]

_STREAMS = {"format": "wibeth", "sources": 40}
_FRAMES_PER_SECOND = 4000
"""Of each stream: 9.2 Gb/s in all, which any core can send and take."""


def measure_in_line(rounds: int, seconds: float, *, with_dpdk: bool) -> Iterator[dict[str, Any]]:
    for reader in ["dpdk_reader", "udp_reader"] if with_dpdk else ["udp_reader"]:
        rates: dict[bool, list[float]] = {True: [], False: []}
        for _ in range(rounds):
            for in_line, own in rates.items():
                own.append(_gigabits_per_cpu_second(_topology(reader, seconds, in_line=in_line)))
        yield {
            "work": f"{reader} with tpg in line",
            "rate": statistics.median(rates[True]),
            "unit": "Gb/CPU s",
            "baselines": [{"name": "tpg stand-alone", "rate": statistics.median(rates[False]), "target": None}],
        }


def _topology(reader: str, seconds: float, *, in_line: bool) -> Modules:
    """The sending side has one core, and the receiving side another."""
    cores = sorted(os.sched_getaffinity(0))
    sending, receiving = {"cpus": [cores[0]]}, {"cpus": [cores[-1]]}
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        out = into = {"port": probe.getsockname()[1]}
    if reader == "dpdk_reader":
        memif = f"net_memif0,socket=daq-bench-{os.getpid()}"
        out, into = {**out, "device": f"{memif},role=client"}, {**into, "device": f"{memif},role=server"}
    board = {**_STREAMS, "rate": _FRAMES_PER_SECOND, "count": round(seconds * _FRAMES_PER_SECOND), "tracks": 100}
    return {
        "board": {"type": "emulator", "settings": board, **sending},
        "sender": {"type": reader.replace("reader", "sender"), "inputs": ["board"], "settings": out, **sending},
        "reader": {"type": reader, "settings": {**_STREAMS, **into}, **receiving},
        "tpg": {"type": "tpg", "inputs": ["reader"], "inline": in_line, **receiving},
    }


def _gigabits_per_cpu_second(modules: Modules) -> float:
    with tempfile.TemporaryDirectory(prefix="daq-bench-") as folder:
        topology = Path(folder, "in-line.json")
        topology.write_text(json.dumps({"modules": modules}))
        command = [sys.executable, "-P", "-m", "daqling", "run", str(topology), f"--output={folder}"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        # What a busy host makes the reader lose is in neither the bytes nor the time.
        if result.returncode not in (0, 3):
            raise Error(f"the benchmark's run failed:\n{result.stdout}{result.stderr}")
        report = json.loads(next(Path(folder).glob("run*/report.json")).read_text())
    reader, tpg = (report["modules"][name]["counters"] for name in ("reader", "tpg"))
    if tpg["records_in"] == 0 or tpg["late"] + tpg["malformed"] > 0:
        raise Error(f"the benchmark's hit finder did not search its frames: {tpg}")
    return float(tpg["bytes_in"] * 8 / 1e9 / (reader["cpu_seconds"] + tpg["cpu_seconds"]))
