"""Facts about a host. Nothing here writes, and what cannot be read is None or empty."""

import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from daqling import _core
from daqling.doctor.links import Link, read_links

_CAPABILITY_BITS = {"net_admin": 12, "net_raw": 13, "ipc_lock": 14, "sys_admin": 21, "bpf": 39}


@dataclass(frozen=True)
class Device:
    """The hardware of a card."""

    driver: str | None
    numa_node: int | None
    iommu_group: str | None
    interrupts: Mapping[int, set[int]]
    """The cores that serve each."""


@dataclass(frozen=True)
class Space:
    total: int
    free: int


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(entry.name for entry in folder.iterdir())
    except OSError:
        return []


def _target_name(link: Path) -> str | None:
    try:
        return link.readlink().name
    except OSError:
        return None


@dataclass(frozen=True)
class Host:
    root: Path = Path("/")
    links: Mapping[str, Link] = field(default_factory=read_links)
    interface_with_address: Callable[[str], str | None] = _core.interface_with_address
    user: int = field(default_factory=os.geteuid)
    group: int = field(default_factory=os.getegid)

    def as_root(self, *words: object) -> str:
        """The command line that runs these words with root's rights."""
        return shlex.join([*(["sudo"] if self.user != 0 else []), *map(str, words)])

    def writing(self, value: object, path: str) -> str:
        """The command line that writes a value to one of root's files."""
        return f"echo {shlex.quote(str(value))} | {self.as_root('tee', path)}"

    def text(self, path: str | Path) -> str:
        try:
            return (self.root / path).read_text(errors="replace").strip()
        except OSError:
            return ""

    def number(self, path: str | Path) -> int | None:
        text = self.text(path)
        return int(text) if text.isdecimal() else None

    def _field(self, path: str, pattern: str) -> str | None:
        match = re.search(pattern, self.text(path), re.MULTILINE)
        return match[1] if match else None

    def _cpus(self, path: str) -> set[int]:
        spans = re.findall(r"(\d+)(?:-(\d+))?", self.text(path))
        return {cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)}

    def kernel(self) -> tuple[int, ...] | None:
        release = self._field("proc/sys/kernel/osrelease", r"^(\d+\.\d+)")
        return tuple(map(int, release.split("."))) if release else None

    def capabilities(self) -> set[str]:
        """Those that count for the whole host, as a user namespace's do not."""
        if self.text("proc/self/uid_map").split() not in ([], ["0", "0", "4294967295"]):
            return set()
        mask = int(self._field("proc/self/status", r"^CapEff:\s*([0-9a-f]+)") or "0", 16)
        held = {name for name, bit in _CAPABILITY_BITS.items() if mask >> bit & 1}
        return held | {"bpf"} if "sys_admin" in held else held

    def memlock(self) -> int | None:
        """How many bytes a process may lock. None if there is no limit."""
        limit = self._field("proc/self/limits", r"^Max locked memory\s+(\d+)")
        return None if limit is None or "ipc_lock" in self.capabilities() else int(limit)

    def memory(self, key: str) -> int | None:
        """A line of /proc/meminfo, in bytes."""
        kilobytes = self._field("proc/meminfo", rf"^{key}:\s*(\d+) kB")
        return None if kilobytes is None else int(kilobytes) * 1024

    def transparent_huge_pages(self, setting: str) -> str | None:
        return self._field(f"sys/kernel/mm/transparent_hugepage/{setting}", r"\[(\w+)\]")

    def huge_page_folder(self, node: int | None) -> str:
        return "sys/kernel/mm/hugepages" if node is None else f"sys/devices/system/node/node{node}/hugepages"

    def free_huge_bytes(self, node: int | None = None) -> int:
        """Of the reserved huge pages of every size."""
        folder = self.root / self.huge_page_folder(node)
        sizes = re.findall(r"hugepages-(\d+)kB", " ".join(_names_in(folder)))
        return sum(int(kb) * 1024 * (self.number(folder / f"hugepages-{kb}kB/free_hugepages") or 0) for kb in sizes)

    def mount_options(self, folder: str) -> list[str]:
        rows = [row for row in map(str.split, self.text("proc/mounts").splitlines()) if row[1:2] == [folder]]
        return rows[-1][3].split(",") if rows else []

    def _inside(self, path: Path) -> Path:
        return self.root / path.relative_to("/")

    def exists(self, path: Path) -> bool:
        return os.access(self._inside(path), os.F_OK)

    def is_folder(self, path: Path) -> bool:
        return self.exists(path) and self._inside(path).is_dir()

    def may_write(self, path: Path) -> bool:
        return os.access(self._inside(path), os.W_OK, effective_ids=True)

    def space(self, path: Path) -> Space | None:
        try:
            status = os.statvfs(self._inside(path))
        except OSError:
            return None
        # A tmpfs without a limit reports no size at all.
        return Space(status.f_blocks * status.f_frsize, status.f_bavail * status.f_frsize) if status.f_blocks else None

    def cpus(self, node: int | None = None) -> set[int]:
        return self._cpus("sys/devices/system/" + ("cpu/online" if node is None else f"node/node{node}/cpulist"))

    def hyperthreads_of(self, cpu: int) -> set[int]:
        return {cpu} | self._cpus(f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")

    def is_running(self, program: str) -> bool:
        return any(self.text(f"proc/{pid}/comm") == program for pid in _names_in(self.root / "proc") if pid.isdecimal())

    def receive_queues(self, interface: str) -> int:
        return sum(name.startswith("rx-") for name in _names_in(self.root / f"sys/class/net/{interface}/queues")) or 1

    def device_of(self, interface: str) -> Device | None:
        """None for a virtual interface."""
        link = self.links.get(interface)
        if link is None or self.number(f"sys/class/net/{interface}/ifindex") != link.index:
            return None
        return self._device(f"sys/class/net/{interface}/device", interface)

    def pci_device(self, address: str) -> Device | None:
        return self._device(f"sys/bus/pci/devices/{address}", address)

    def _device(self, path: str, card: str) -> Device | None:
        folder = self.root / path
        if not _names_in(folder):
            return None
        interrupts = {}
        # A virtio card's belong to the PCI device above it.
        for irq in _names_in(folder / "msi_irqs") or _names_in(folder / "../msi_irqs"):
            if allowed := self._cpus(f"proc/irq/{irq}/smp_affinity_list"):
                # The core in effect follows a change only at the next interrupt.
                interrupts[int(irq)] = self._cpus(f"proc/irq/{irq}/effective_affinity_list") & allowed or allowed
        node = _core.numa_node_of_card(card, self.root / "sys")
        return Device(_target_name(folder / "driver"), node, _target_name(folder / "iommu_group"), interrupts)
