"""One host's share of a plan, and what only a system of many hosts asks of it. It is JSON, to be judged there."""

import socket
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from daqling import _core
from daqling.doctor import examine
from daqling.doctor.finding import Finding, Level
from daqling.doctor.host import Host
from daqling.doctor.needs import Needs
from daqling.hosts.launcher import Json
from daqling.module_types import ModuleTypes


def share_of(plan: Json, name: str, file: Path, output: Path, run_command: list[str]) -> Json:
    host = plan["hosts"][name]
    modules = {module: plan["modules"][module] for module in host["modules"]}
    far_inputs = {each for module in modules.values() for each in module["inputs"]} - modules.keys()
    # Hosts that are one machine have one /dev/shm.
    neighbours = [other for other in plan["hosts"].values() if other["ssh"] == host["ssh"]]
    return {
        "version": _core.interface,
        "modules": modules,
        "far_rates": {each: plan["modules"][each]["bytes_per_second"] or 0 for each in far_inputs},
        "shared_bytes": sum(other["shared_bytes"] for other in neighbours),
        "queue_bytes": sum(other["queue_bytes"] for other in neighbours),
        "remarks": [],
        "output": host["output"] or str(output),
        "output_from": '"output" for this host' if host["output"] else "--output",
        "run_command": run_command,
        "address": None if host["implicit"] else host["address"],
        "plugins": [str(folder) for folder in _core.plugin_folders_of(file)],
        "files": dict(_input_files(modules, ModuleTypes(file))),
    }


def examine_share(share: Json) -> list[Finding]:
    """Judges this machine."""
    if share["version"] != _core.interface:
        text = f"It has {_core.interface}, and the controller {share['version']}. Install the same on both."
        return [Finding(Level.FAILS, "version", text)]
    host = Host()
    needs = Needs.of_plan(share, Path(share["output"]).expanduser().absolute(), share["run_command"])
    findings = examine(host, replace(needs, output_from=share["output_from"]))
    findings += [*_address(share["address"]), *_queues(host, share), *_files(share["files"]), *_modules(share)]
    return sorted(findings, key=lambda finding: list(Level).index(finding.level))


def _input_files(modules: Json, types: ModuleTypes) -> Iterator[tuple[str, int | None]]:
    """With their sizes. A path that is not here is one to write to."""
    for module in modules.values():
        declared = types.describe(module["type"]) if module["type"] != "recorder" else None
        for setting in declared["settings"] if declared else ():
            value = module["settings"].get(setting["name"]) if "path" in setting["type"].split() else None
            for path in map(Path, value if isinstance(value, list) else [value] if value else []):
                if path.exists():
                    yield str(path), path.stat().st_size if path.is_file() else None


def _address(address: str | None) -> Iterator[Finding]:
    if address is None:
        return
    try:
        socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET).close()
    except OSError:
        yield Finding(Level.FAILS, "address", f'No card of this host has {address}. Change its "address".')
    else:
        yield Finding(Level.OK, "address", f"Its links can listen at {address}.")


def _queues(host: Host, share: Json) -> Iterator[Finding]:
    memory = host.memory("MemTotal")
    if memory and share["shared_bytes"] <= memory < share["shared_bytes"] + share["queue_bytes"]:
        text = f"Full queues and the rings take more than its {_core.format_size(memory)} of memory."
        yield Finding(Level.LOSES, "links", f'{text} Lower "queue".')


def _files(files: dict[str, int | None]) -> Iterator[Finding]:
    for name, size in files.items():
        try:
            found = Path(name).stat().st_size
            if Path(name).is_file():
                Path(name).open("rb").close()
        except OSError as error:
            yield Finding(Level.FAILS, "files", f"{name}: {error.strerror}. It must be at the same path on this host.")
            continue
        if size in (None, found):
            yield Finding(Level.OK, "files", f"{name} is there.")
        else:
            text = f"{name} has {found} bytes, but {size} on the controller, which plans by its own copy."
            yield Finding(Level.LOSES, "files", text)


def _modules(share: Json) -> Iterator[Finding]:
    folders = [folder for folder in share["plugins"] if Path(folder).is_dir()]
    for folder in share["plugins"]:
        if folder not in folders:
            yield Finding(Level.FAILS, "modules", f"There is no folder {folder}. Plug-ins must be at the same path.")
    types = list(dict.fromkeys(module["type"] for module in share["modules"].values()))
    loaded = []
    for name in types:
        try:
            _core.describe_module_type(name, folders)
            loaded.append(name)
        except _core.Error as error:
            yield Finding(Level.FAILS, "modules", str(error))
    if loaded:
        yield Finding(Level.OK, "modules", f"It can load {', '.join(loaded)}.")
