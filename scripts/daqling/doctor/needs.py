"""What a plan asks of its host."""

import ipaddress
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from daqling.doctor.host import Host

DEFAULT_SOCKET_BUFFER = 32 << 20


@dataclass(frozen=True)
class Module:
    name: str
    type: str
    settings: dict[str, Any] = field(default_factory=dict)
    card: str = ""
    workers: int = 1
    cpus: list[int] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    process: str = ""
    listens: bool = False
    ring_bytes: int = 0
    largest_packet: int | None = None
    bytes_per_second: float | None = None
    memory: dict[str, int] = field(default_factory=dict)
    """What DPDK takes: "huge" in huge pages, and else "plain"."""

    @classmethod
    def of_plan(cls, name: str, module: dict[str, Any]) -> Self:
        return cls(name, **{key: value for key, value in module.items() if key in Module.__annotations__})

    @property
    def uses_dpdk(self) -> bool:
        return self.type in ("dpdk_reader", "dpdk_sender", "lossless_switch")

    def by_device(self) -> list[Self]:
        """Itself, or a switch once for each of its ports."""
        if self.type != "lossless_switch":
            return [self]
        devices = [port["device"] for port in self.settings["ports"]]
        return [
            replace(self, card=_card_of(device), settings={**self.settings, "device": device}) for device in devices
        ]

    @property
    def pci_address(self) -> str | None:
        """Of a real card that DPDK drives, as sysfs spells it."""
        match = re.fullmatch(r"([0-9a-f]{4,}:)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", self.card.lower())
        return (match[1] or "0000:") + match[2] if match and self.uses_dpdk else None

    @property
    def kernel_card(self) -> str:
        """The name or address of a card that it uses through the kernel's driver. May be empty."""
        return "" if self.pci_address else self.card

    def interface(self, host: Host) -> str | None:
        """The name of that card, if the host has it."""
        address = ip_address(self.kernel_card)
        name = self.kernel_card if address is None else interface_with(address, host)
        return name if name in host.links else None


def _card_of(device: str) -> str:
    """The PCI address, or the interface, that a DPDK device needs. A tap makes its own."""
    name, *arguments = device.split(",")
    if not name.startswith(("net_", "eth_")):
        return name
    interfaces = [each.removeprefix("iface=") for each in arguments if each.startswith("iface=")]
    return interfaces[0] if interfaces and not name.startswith("net_tap") else ""


IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address


def ip_address(text: str) -> IpAddress | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None


def interface_with(address: IpAddress, host: Host) -> str | None:
    return "lo" if address.is_loopback else host.interface_with_address(str(address))


@dataclass(frozen=True)
class Needs:
    """With no modules, it stands for any topology."""

    output: Path
    modules: list[Module] = field(default_factory=list)
    shared_bytes: int = 0
    remarks: list[str] = field(default_factory=list)
    run_command: list[str] = field(default_factory=list)
    far_rates: dict[str, float] = field(default_factory=dict)
    """The bytes per second of the inputs that are on other hosts."""
    output_from: str = "--output"
    """The option or key that has chosen `output`."""

    @classmethod
    def of_plan(cls, plan: dict[str, Any], output: Path, run_command: list[str]) -> Self:
        """`plan` is what `daq check --json` prints, or a host's share of that."""
        modules = [Module.of_plan(name, module) for name, module in plan["modules"].items()]
        return cls(output, modules, plan["shared_bytes"], plan["remarks"], run_command, plan.get("far_rates", {}))

    def by_device(self) -> list[Module]:
        return [each for module in self.modules for each in module.by_device()]

    def of_type(self, name: str) -> list[Module]:
        return [module for module in self.modules if module.type == name]
