"""Shared memory, huge pages, and the right to lock memory."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import ceil
from pathlib import Path

from daqling._core import format_size
from daqling.doctor.driver_rules import running_with_capabilities
from daqling.doctor.finding import Finding, Level
from daqling.doctor.host import Host
from daqling.doctor.needs import Module, Needs

_MIB = 1 << 20
_ROOM_FOR_MOST_TOPOLOGIES = 256 * _MIB
_DEFAULT_LIVE_RING = 33 * _MIB
_XDP_FRAME = 4096


def shared_memory(host: Host, needs: Needs) -> Iterator[Finding]:
    folder = Path("/dev/shm")
    space = host.space(folder)
    needed = needs.shared_bytes or _ROOM_FOR_MOST_TOPOLOGIES
    text = f"The rings need {format_size(needed)}" if needs.modules else f"Most topologies fit {format_size(needed)}"
    level = Level.FAILS if needs.modules else Level.ADVICE
    memory = host.memory("MemTotal")
    if not host.may_write(folder):
        mount = host.as_root("mount", "-t", "tmpfs", "-o", "mode=1777", "tmpfs", folder)
        text = "It is missing, or you may not write there."
        yield Finding(Level.FAILS, "/dev/shm", text, f"{host.as_root('mkdir', '-p', folder)} && {mount}")
    elif memory and needed > memory:
        text += f", but this host has {format_size(memory)} of memory. `daq check` shows which ring to make smaller."
        yield Finding(level, "/dev/shm", text)
    elif space is None:
        yield Finding(Level.OK, "/dev/shm", f"{text}, and it has no limit.")
    elif needed > space.free:
        # With a tenth to spare, for the system's sockets and logs.
        megabytes = ceil((space.total - space.free + 1.1 * needed) / _MIB) + 1
        text += f", but it has {format_size(space.free)} free. For a container, use --shm-size={megabytes}m."
        yield Finding(level, "/dev/shm", text, host.as_root("mount", "-o", f"remount,size={megabytes}M", folder))
    else:
        yield Finding(Level.OK, "/dev/shm", f"{text}, and it has {format_size(space.free)} free.")


def transparent_huge_pages(host: Host, needs: Needs) -> Iterator[Finding]:
    folder = "/sys/kernel/mm/transparent_hugepage"
    shared = host.transparent_huge_pages("shmem_enabled")
    by_mount = shared == "force" or {"huge=always", "huge=within_size"} & set(host.mount_options("/dev/shm"))
    small = "Rings get small pages, which are slower"
    if shared is None:
        yield Finding(Level.ADVICE, "huge pages", f"{small}, unless {folder} is only hidden here.")
    elif shared == "deny":
        yield Finding(Level.ADVICE, "huge pages", f"{small}.", host.writing("advise", f"{folder}/shmem_enabled"))
    elif by_mount or (host.kernel() or ()) >= (6, 1):
        yield Finding(Level.OK, "huge pages", "Rings can get transparent huge pages.")
    else:
        mend = host.as_root("mount", "-o", "remount,huge=within_size", "/dev/shm")
        yield Finding(Level.ADVICE, "huge pages", f"{small}.", mend)
    if host.transparent_huge_pages("enabled") == "never" and (needs.of_type("xdp_reader") or not needs.modules):
        text = "The packet memory of AF_XDP gets small pages, which are slower."
        yield Finding(Level.ADVICE, "huge pages", text, host.writing("madvise", f"{folder}/enabled"))


def reserved_huge_pages(host: Host, needs: Needs) -> Iterator[Finding]:
    if not needs.modules:
        text = f"Of the reserved ones, which only DPDK uses, {format_size(host.free_huge_bytes())} are free."
        yield Finding(Level.OK, "huge pages", text)
    by_node: dict[int | None, list[Module]] = defaultdict(list)
    for module in needs.modules:
        if module.uses_dpdk and module.settings["huge_pages"] is not False:
            device = host.pci_device(module.pci_address) if module.pci_address else None
            by_node[device.numa_node if device else None].append(module)
    for node, modules in by_node.items():
        needed, free = sum(module.memory["huge"] for module in modules), host.free_huge_bytes(node)
        text = (
            f"{', '.join(module.name for module in modules)}: DPDK wants {format_size(needed)} of reserved huge pages"
            f"{'' if node is None else f' on NUMA node {node}'}, and {format_size(free)} are free."
        )
        if free >= needed:
            yield Finding(Level.OK, "huge pages", text)
            continue
        file = f"{host.huge_page_folder(node)}/hugepages-2048kB/nr_hugepages"
        mend = host.writing((host.number(file) or 0) + ceil((needed - free) / (2 * _MIB)), f"/{file}")
        if any(module.settings["huge_pages"] is True for module in modules):
            yield Finding(Level.FAILS, "huge pages", text, mend)
        else:
            yield Finding(Level.ADVICE, "huge pages", f"{text} It is slower without them.", mend)


def _pinned_bytes(host: Host, module: Module) -> int:
    """What a card writes into, and so must be locked."""
    if module.type == "xdp_reader":
        queues = module.settings["queues"] or host.receive_queues(module.card)
        return int((len(queues) if isinstance(queues, list) else queues) * module.settings["descriptors"] * _XDP_FRAME)
    if not module.pci_address:
        return 0
    has_huge_pages = module.settings["huge_pages"] is not False and host.free_huge_bytes() >= module.memory["huge"]
    return module.memory["huge" if has_huge_pages else "plain"]


def memlock(host: Host, needs: Needs) -> Iterator[Finding]:
    pinned = {module.name: size for module in needs.modules if (size := _pinned_bytes(host, module))}
    rings: Counter[str] = Counter()
    for module in needs.modules:
        rings[module.process] += module.ring_bytes if module.listens else 0
    ring_bytes = max(rings.values(), default=_DEFAULT_LIVE_RING)
    if not pinned and not ring_bytes:
        return
    limit = host.memlock()
    if limit is None:
        yield Finding(Level.OK, "memlock", "You may lock any amount of memory.")
        return
    text = f"You may lock {format_size(limit)}"
    mend = host.as_root("prlimit", "--memlock=unlimited", "--pid") + " $$"
    if sum(pinned.values()) > limit:
        text += f", but the packet memory of {', '.join(pinned)} takes {format_size(sum(pinned.values()))}."
        if needs.of_type("xdp_reader") and host.user != 0:
            text += " CAP_IPC_LOCK lifts the limit:"
            mend = running_with_capabilities(host, needs)
        yield Finding(Level.FAILS, "memlock", text, mend)
    elif sum(pinned.values()) + ring_bytes < limit:
        yield Finding(Level.OK, "memlock", f"{text}, which is enough.")
    elif host.memory("SwapTotal") == 0:
        yield Finding(Level.OK, "memlock", f"{text}. Rings need no lock here, as there is no swap.")
    else:
        text += f", so a reader's ring of {format_size(ring_bytes)} could be swapped out."
        yield Finding(Level.ADVICE, "memlock", text, mend)
