"""The chain's rate, its memory, and its CPU when idle."""

import time
from dataclasses import dataclass
from pathlib import Path

from daqling.bench.chain import running_chain
from daqling.bench.usage import cpu_seconds, private_bytes, process_tree


@dataclass
class ChainResult:
    gigabits_per_second: float
    early_node_bytes: int
    """The most that any node has in memory beside its rings, a tenth of the way through the run."""
    late_node_bytes: int
    """The same at its end."""


def measure_chain(seconds: float) -> ChainResult:
    with running_chain() as chain:
        nodes = [each for each in process_tree(chain.pid) if Path(f"/proc/{each}/comm").read_text() == "daq-node\n"]
        time.sleep(seconds / 10)
        early = max(map(private_bytes, nodes))
        time.sleep(seconds * 0.9)
        late = max(map(private_bytes, nodes))
    return ChainResult(chain.gigabits_per_second, early, late)


def measure_idle_cpu(seconds: float) -> float:
    """The share of one core that a run without data takes: `daq run` itself, Supervisor and six nodes."""
    with running_chain("--set=wib.rate=0") as chain:
        time.sleep(0.5)
        processes = process_tree(chain.pid)
        start, before = time.monotonic(), sum(map(cpu_seconds, processes))
        time.sleep(seconds)
        return (sum(map(cpu_seconds, processes)) - before) / (time.monotonic() - start)
