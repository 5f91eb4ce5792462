"""What a name in a status, a log or a file stands for: a module, a replica, an end of a link, or a host."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

ABSENT_HOST = "absent host"
"""The alarm whose "module" is a host, which may well have the name of a module."""
LINK_DOWN = "link down"
CONTROLLERS_HOST = "local"

_LINK_END = re.compile(r"(\w+(?:-[0-9]+)?)-(to|on)-(.+)")
_MOST_HOSTS_NAMED = 2


class LinkEnd(NamedTuple):
    producer: str
    sends: bool
    to_host: str

    @property
    def crossing(self) -> str:
        """Its key in "crossings"."""
        return f"{self.producer}-to-{self.to_host}"


def without_replica(name: str) -> str:
    """The module's name in the topology. For an end of a link between hosts, that is its producer's."""
    return name.partition("-")[0]


def link_end(name: str | None) -> LinkEnd | None:
    found = _LINK_END.fullmatch(name or "")
    return LinkEnd(found[1], found[2] == "to", found[3]) if found else None


def hosts_of_modules(topology: Mapping[str, Any]) -> dict[str, str]:
    """From a resolved topology, with an entry for each replica. Empty if no module has a host."""
    modules = topology["modules"]
    if not any("host" in module for module in modules.values()):
        return {}
    found = {}
    for name, module in modules.items():
        given = module.get("host", CONTROLLERS_HOST)
        hosts = [given] if isinstance(given, str) else given
        found[name] = hosts[0]
        found |= {f"{name}-{index}": hosts[index % len(hosts)] for index in range(module.get("replicas", 0))}
    return found


def host_of(name: str, hosts: Mapping[str, str]) -> str | None:
    """Of a module or a link's end. `hosts` has those of the modules."""
    if end := link_end(name):
        return hosts.get(end.producer) if end.sends else end.to_host
    return hosts.get(name)


def name_hosts(hosts: Iterable[str]) -> str:
    """In few letters."""
    names = list(dict.fromkeys(hosts))
    return ", ".join(names) if len(names) <= _MOST_HOSTS_NAMED else f"{len(names)} hosts"


def without_numbers(name: str) -> str:
    """What the names of a large system's like parts have in common, such as "readout*"."""
    return re.sub(r"[0-9]+", "*", name)


def describe_bottleneck(status: Mapping[str, Any]) -> str:
    name = str(status["bottleneck"])
    end = link_end(name)
    if end and (crossing := status.get("crossings", {}).get(end.crossing)):
        return f'the link {end.crossing}, from host "{crossing["from_host"]}" to "{end.to_host}"'
    host = status["modules"].get(name, {}).get("host")
    return f'{name}, on host "{host}"' if host else name
