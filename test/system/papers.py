"""Runs the topologies of docs/systems.md as they are, on private links, with a record of what their emulators made."""

import json
import socket
import uuid

from harness import ROOT
from wire import free_port


def sample(daq, name, emulator, settings, *, host=None, **more):
    """A topology and its options. The sample's `emulator` is also recorded, and so are the modules in `more`."""
    file = ROOT / f"configs/{name}.json"
    more["truth"] = {"type": "recorder", "inputs": [emulator, *more]}
    modules = {"$ref": f"{file}#/modules"}
    modules |= {key: module | ({"host": host} if host else {}) for key, module in more.items()}
    (daq.folder / "lab.json").write_text(json.dumps({"$ref": str(file), "modules": modules}))
    return ["lab.json", *(f"--set={key}={json.dumps(value)}" for key, value in settings.items())]


def own_memif(sender, reader):
    name = f"daqling-test-{uuid.uuid4().hex}"
    ends = {sender: "client", reader: "server"}
    return {f"{module}.device": f"net_memif0,role={role},socket={name}" for module, role in ends.items()}


def own_port(*modules):
    port = free_port("127.0.0.1", socket.SOCK_DGRAM)
    return {f"{module}.port": port for module in modules}


def tile_links():
    """On a loaded machine a tile's sender may be kept from a core for a while, and is not silent for that."""
    return own_port("reader", *(f"tile{n}" for n in range(9))) | {"reader.max_lag": "100s"}


def packets(records):
    """By source, in order."""
    found = {}
    for record in records:
        found.setdefault(record.source, []).append(bytes(record.payload))
    return found


def counters(run, module):
    return run.report["modules"][module]["counters"]
