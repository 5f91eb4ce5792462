"""Starts the agents of a system through the user's own ssh."""

from pathlib import Path

from daqling._core import Error
from daqling.hosts.at_once import at_once, name_faults
from daqling.hosts.launcher import Contact, Json, agent_arguments
from daqling.hosts.local import LocalLauncher
from daqling.hosts.ssh_host import SshHost
from daqling.hosts.ssh_login import is_loopback


class SshLauncher:
    """Hosts without "ssh" are on this machine."""

    def __init__(self) -> None:
        self._local = LocalLauncher()
        self._remote: dict[str, SshHost] = {}
        self._descriptions: dict[str, Json] = {}

    def start(self, plan: Json, keys: str, scratch: Path) -> dict[str, Contact]:
        remote = {name: host for name, host in plan["hosts"].items() if host["ssh"]}
        local = {name: host for name, host in plan["hosts"].items() if name not in remote}
        self._descriptions = {name: {"launcher": "ssh"} for name in remote}
        self._remote, faults = at_once(lambda name: SshHost(remote[name]), remote)
        _raise_any(faults)
        # A socket's path has room for about a hundred bytes, so a host's name is not in it.
        sockets = {name: scratch / f"ssh{index}" for index, name in enumerate(remote)}
        arguments = {name: agent_arguments(plan, host.address) for name, host in self._remote.items()}
        contacts, faults = at_once(lambda name: self._remote[name].start(keys, arguments[name], sockets[name]), remote)
        _raise_any(faults)
        contacts |= self._local.start({**plan, "hosts": local}, keys, scratch)
        _raise_any(self._out_of_reach(plan, contacts))
        return contacts

    def losses(self) -> dict[str, str]:
        return self._local.losses() | {name: host.loss for name, host in self._remote.items() if host.loss}

    def describe(self, host: str) -> Json:
        return self._descriptions.get(host) or self._local.describe(host)

    def stop(self) -> None:
        hosts, self._remote = self._remote, {}
        try:
            at_once(lambda name: hosts[name].close(), hosts)
        finally:
            self._local.stop()

    def _out_of_reach(self, plan: Json, contacts: dict[str, Contact]) -> dict[str, str]:
        """The hosts that would wait at a loopback address for a link from another machine."""
        machines = {name: host.hostname for name, host in self._remote.items() if not host.is_this_machine}
        faults = {}
        for crossing in plan["crossings"].values():
            ends = (crossing["from_host"], crossing["to_host"])
            for name, peer in (ends, ends[::-1]):
                address = contacts[name].address
                is_apart = machines.get(name) != machines.get(peer)
                if is_apart and not plan["hosts"][name]["implicit"] and is_loopback(address):
                    faults[name] = f'"{peer}" is on another machine, and cannot reach {address}. Give it an "address".'
        return faults


def _raise_any(faults: dict[str, str]) -> None:
    if faults:
        raise Error(name_faults(faults))
