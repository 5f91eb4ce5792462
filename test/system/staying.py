"""Systems that `daq up` leaves behind. Each has a name of its own, as others may be running."""

import contextlib
import json
import os

import daqling
from harness import DEADLINE


def unique_name(word="lab"):
    return f"{word}-{os.getpid()}"


@contextlib.contextmanager
def staying(daq, modules, *arguments, name=None):
    """Gives a client, and takes the system down when the block ends. `modules` may be a topology's file."""
    file = daq.topology(modules) if isinstance(modules, dict) else modules
    status = json.loads(daq("up", file, "--name", name or unique_name(), "--json", *arguments).stdout)
    system = daqling.connect(status["pid"], DEADLINE, operator="ada")
    try:
        yield system
    finally:
        if system.is_up():
            system.down()


def counter(system, module, name):
    return system.status()["modules"][module]["counters"][name]


def pids(system):
    return {name: module["pid"] for name, module in system.status()["modules"].items()}
