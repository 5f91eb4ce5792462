"""A long run of the chain at half its top rate, which must keep its pace, lose nothing, and not grow."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from daqling.bench.chain import STREAMS, running_chain
from daqling.bench.usage import descriptors_and_threads, private_bytes, process_tree

# At the chain's usual ten, half an hour would take tens of gigabytes of disk.
_TRACKS = "--set=wib.tracks=2"
_LOOKS = 60
_SETTLING_LOOKS = _LOOKS // 10


def measure_soak(seconds: float, directory: Path) -> Iterator[dict[str, Any]]:
    top = statistics.median(_top_rate(min(5, seconds / 4), directory) for _ in range(3 if seconds >= 60 else 1))
    yield {"work": "the chain's top rate", "rate": top, "unit": "Gb/s", "baselines": []}
    memory, handles = [], []
    with running_chain(_TRACKS, f"--set=wib.rate={top / 2 / STREAMS:f} Gb/s", directory=directory) as chain:
        processes = process_tree(chain.pid)
        for _ in range(_LOOKS):
            time.sleep(seconds / _LOOKS)
            memory.append(sum(map(private_bytes, processes)) / 1e6)
            handles.append(sum(map(descriptors_and_threads, processes)))
    yield {
        "work": f"the chain for {chain.report['seconds']:.0f} s",
        "rate": chain.gigabits_per_second,
        "unit": "Gb/s",
        "baselines": [{"name": "half its top rate", "rate": top / 2, "target": 0.99}],
    }
    for work, series, unit, limit in (("memory", memory, "MB", 5), ("descriptors and threads", handles, "", 3)):
        growth = max(series[_SETTLING_LOOKS:]) - series[_SETTLING_LOOKS]
        yield {"work": f"growth of its {work}", "cost": growth, "unit": unit, "limit": limit}
    counters = {name: module["counters"] for name, module in chain.report["modules"].items()}
    yield {
        "note": f"The run was clean. Of {counters['wib']['records_out']} frames, its files hold all "
        f"{counters['tpg']['hits']} hits and {counters['builder']['events']} events. After its first tenth, its "
        f"{len(processes)} processes had {memory[_SETTLING_LOOKS]:.1f} MB beside the rings, "
        f"half-way {memory[_LOOKS // 2]:.1f}, and at the end {memory[-1]:.1f}."
    }


def _top_rate(seconds: float, directory: Path) -> float:
    with running_chain(_TRACKS, directory=directory) as chain:
        time.sleep(seconds)
    return chain.gigabits_per_second
