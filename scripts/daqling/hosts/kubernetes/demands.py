"""What the modules of one host ask of their pod."""

from dataclasses import dataclass
from typing import Self

from daqling import _core
from daqling.doctor.driver_rules import rights_of_virtual_device
from daqling.doctor.needs import DEFAULT_SOCKET_BUFFER, Module
from daqling.hosts.launcher import Json

WRITERS = ("lossless_switch", "recorder")
"""The built-in types that write files."""

_MIB = 1 << 20
_HUGE_PAGE = 2 * _MIB
_AGENT_AND_SUPERVISOR = 96 * _MIB
_PROCESS = 64 * _MIB
_SOCKETS_AND_LOGS = 16 * _MIB
_XDP_FRAME = 4096
_FIRST_UNPRIVILEGED_PORT = 1024
_LISTENERS = ("fragment_server", "publisher", "tcp_reader", "udp_reader")


@dataclass(frozen=True)
class Demands:
    shared_bytes: int
    memory_bytes: int
    """With `shared_bytes`, which Kubernetes counts as the pod's memory."""
    huge_bytes: int
    cores: int
    capabilities: set[str]
    writes_files: bool

    @classmethod
    def of(cls, plan: Json, name: str) -> Self:
        host = plan["hosts"][name]
        modules = modules_on(plan, name)
        shared = host["shared_bytes"] + _SOCKETS_AND_LOGS + _MIB * len(host["processes"])
        private = _AGENT_AND_SUPERVISOR + _PROCESS * len(host["processes"]) + host["queue_bytes"]
        # DPDK's plain memory is for a whole process.
        pools: dict[str, int] = {}
        for module in modules:
            if module.uses_dpdk and not _takes_huge_pages(module):
                pools[module.process] = max(pools.get(module.process, 0), module.memory["plain"])
        return cls(
            shared_bytes=shared,
            memory_bytes=shared + private + sum(pools.values()) + sum(map(_private_bytes, modules)),
            huge_bytes=sum(_whole_pages(module.memory["huge"]) for module in modules if _takes_huge_pages(module)),
            cores=max(1, host["threads"]),
            capabilities={each for module in modules for part in module.by_device() for each in _capabilities(part)},
            writes_files=any(module.type in WRITERS or not _is_built_in(module) for module in modules),
        )


def modules_on(plan: Json, host: str) -> list[Module]:
    return [Module.of_plan(name, plan["modules"][name]) for name in plan["hosts"][host]["modules"]]


def _is_built_in(module: Module) -> bool:
    return (_core.installation_prefix() / "lib/daqling" / f"{module.type}.so").exists()


def _takes_huge_pages(module: Module) -> bool:
    # "auto" sees the node's free pages, but a pod may touch only those that it has asked for.
    return module.uses_dpdk and module.settings["huge_pages"] is not False


def _whole_pages(size: int) -> int:
    return -(-size // _HUGE_PAGE) * _HUGE_PAGE


def _ports(module: Module) -> list[int]:
    port = module.settings["port"]
    return port if isinstance(port, list) else [port]


def _private_bytes(module: Module) -> int:
    settings = module.settings
    if module.type == "xdp_reader":
        return int(len(settings["queues"] or range(module.workers)) * settings["descriptors"] * _XDP_FRAME)
    if module.type == "udp_reader":
        return int(max(len(_ports(module)), module.workers) * (settings["socket_buffer"] or DEFAULT_SOCKET_BUFFER))
    if module.type == "publisher":
        return int(settings["memory"])
    return 0 if module.uses_dpdk else module.memory.get("plain", 0)


def _capabilities(module: Module) -> set[str]:
    if module.type == "xdp_reader":
        return {"BPF", "IPC_LOCK", "NET_ADMIN", "NET_RAW"}
    if module.uses_dpdk:
        own = {each.upper() for each in rights_of_virtual_device(module)}
        if module.kernel_card:  # DPDK sets its address and modes, and locks the memory that they share.
            return own | {"IPC_LOCK", "NET_ADMIN", "NET_RAW"}
        return {"IPC_LOCK"} if module.pci_address else own
    binds = module.type in _LISTENERS and not module.settings.get("connect")
    return {"NET_BIND_SERVICE"} if binds and min(_ports(module)) < _FIRST_UNPRIVILEGED_PORT else set()
