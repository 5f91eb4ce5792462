"""What processes use, as the kernel tells it."""

import contextlib
import time
from pathlib import Path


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


def descriptors_and_threads(pid: int) -> int:
    return sum(1 for folder in ("fd", "task") for _ in Path(f"/proc/{pid}/{folder}").iterdir())


def cpu_seconds(pid: int) -> float:
    return time.clock_gettime((~pid << 3) | 2)  # Linux's id for the CPU clock of that process.
