"""Topologies on three hosts, which are rehearsed on loopback: the real agents, Supervisors and links."""

import json

from harness import emulator, wait_until

ADDRESSES = {"a": "127.0.0.2", "b": "127.0.0.3", "c": "127.0.0.4"}


def on(host, module, **more):
    return {**module, "host": host, **more}


def reading(kind, *inputs, **settings):
    return {"type": kind, "inputs": list(inputs), "settings": settings}


def spread(daq, modules, network=None, **of_hosts):
    hosts = {name: {"address": address, **of_hosts.get(name, {})} for name, address in ADDRESSES.items()}
    (daq.folder / "lab.json").write_text(json.dumps({"hosts": hosts, "network": network or {}, "modules": modules}))
    return "lab.json"


def run_on_hosts(daq, modules, *arguments, status=0, **more):
    daq("run", spread(daq, modules, **more), *arguments, status=status)
    return daq.last_run()


def agent_of(daq, host):
    (pid,) = (pid for pid, words in daq.processes().items() if f"--address={ADDRESSES[host]}" in words)
    return pid


def links_of(daq, host):
    return daq.pid_of(f"links.{host}")


def last_report(daq, system):
    wait_until(lambda: system.status()["state"] in ("ready", "error"))
    return json.loads((max((daq.folder / "runs").glob("run*")) / "report.json").read_text())


def two_disks(**of_second):
    return {
        "gen": on("a", emulator(format="counter", size=1000, rate="2kHz")),
        "disk": on("b", reading("recorder", "gen")),
        "spare": on("c", reading("recorder", "gen"), **of_second),
    }
