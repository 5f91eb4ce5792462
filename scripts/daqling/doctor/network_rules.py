"""Cards as the kernel drives them: that they are there and up, their MTU, and socket buffers."""

from collections.abc import Iterator

from daqling._core import format_size
from daqling.doctor.finding import Finding, Level
from daqling.doctor.host import Host
from daqling.doctor.needs import DEFAULT_SOCKET_BUFFER, Module, Needs, interface_with, ip_address

_JUMBO_MTU = 9000


def cards(host: Host, needs: Needs) -> Iterator[Finding]:
    if not needs.modules:
        for name, link in host.links.items():
            if host.device_of(name):
                state = "is up" if link.carrier else "has no link" if link.up else "is down"
                yield Finding(Level.OK, "card", f"{_describe(host, name)} {state}, with an MTU of {link.mtu}.")
    for module in needs.by_device():
        if module.kernel_card:
            yield from _card_of(host, module)


def _describe(host: Host, interface: str) -> str:
    device = host.device_of(interface)
    if device is None:
        return interface
    node = "" if device.numa_node is None else f", NUMA node {device.numa_node}"
    return f"{interface} ({device.driver or 'no driver'}{node})"


def _card_of(host: Host, module: Module) -> Iterator[Finding]:
    named = ip_address(module.kernel_card)
    address = ip_address(module.settings["address"]) if module.type == "udp_reader" else named
    interface = module.interface(host)
    if address and not (address.is_unspecified or address.is_multicast or interface_with(address, host)):
        text = (
            f'{module.name}: no card of this host has the address {address}. "address" must be the card\'s, not the '
            "detector's. `ip -brief address` lists them."
        )
        yield Finding(Level.FAILS, "card", text)
    elif named and named.is_unspecified:
        text = f'{module.name} listens on every card, so none was checked. Set "address" to that of the data\'s card.'
        yield Finding(Level.ADVICE, "card", text)
    elif interface is None:
        text = f'{module.name}: this host has no interface "{module.kernel_card}". It has {", ".join(host.links)}.'
        yield Finding(Level.FAILS, "card", text)
    else:
        yield _state(host, module, interface)
        if interface != "lo" and module.type not in ("tcp_reader", "lossless_switch"):
            yield _mtu(host, module, interface, 48 if address and address.version == 6 else 28)


def _state(host: Host, module: Module, interface: str) -> Finding:
    link = host.links[interface]
    subject = f"{module.name}: {_describe(host, interface)}"
    if not link.up:
        # A socket can be bound to a card that is down. AF_XDP's cannot.
        level = Level.FAILS if module.type == "xdp_reader" else Level.LOSES
        return Finding(level, "card", f"{subject} is down.", host.as_root("ip", "link", "set", "dev", interface, "up"))
    if not link.carrier:
        return Finding(Level.LOSES, "card", f"{subject} has no link. Check the cable, and that its other end is on.")
    return Finding(Level.OK, "card", f"{subject} is up.")


def _mtu(host: Host, module: Module, interface: str, header_bytes: int) -> Finding:
    mtu = host.links[interface].mtu
    packet = module.largest_packet
    text = f"{module.name}: the MTU of {interface} is {mtu}"
    mend = host.as_root("ip", "link", "set", "dev", interface, "mtu", max(_JUMBO_MTU, (packet or 0) + header_bytes))
    if packet is None:
        text += f', enough for packets of {mtu - header_bytes} bytes. Its format has no fixed "size" to compare.'
        return Finding(Level.OK, "MTU", text) if mtu >= _JUMBO_MTU else Finding(Level.ADVICE, "MTU", text, mend)
    if packet + header_bytes > mtu:
        return Finding(Level.LOSES, "MTU", f"{text}, but packets of {packet} bytes need {packet + header_bytes}.", mend)
    return Finding(Level.OK, "MTU", f"{text}, enough for packets of {packet} bytes.")


def socket_buffers(host: Host, needs: Needs) -> Iterator[Finding]:
    readers = needs.of_type("udp_reader")
    if needs.modules and not readers:
        return
    wishes = [(module.settings.get("socket_buffer") or DEFAULT_SOCKET_BUFFER, module.name) for module in readers]
    asked, who = max(wishes, default=(DEFAULT_SOCKET_BUFFER, "A udp_reader"))
    text = f"{who} asks for {format_size(asked)}"
    limit = host.number("proc/sys/net/core/rmem_max")
    mend = host.as_root("sysctl", "-w", f"net.core.rmem_max={asked}")
    if "net_admin" in host.capabilities():
        yield Finding(Level.OK, "socket buffer", f"{text}, which CAP_NET_ADMIN grants.")
    elif limit is None:
        text += ", and the limit cannot be read here. Set it outside the container."
        yield Finding(Level.ADVICE, "socket buffer", text, mend)
    elif limit < asked:
        text += f", and gets {format_size(limit)}. A burst beyond that is dropped."
        yield Finding(Level.LOSES if readers else Level.ADVICE, "socket buffer", text, mend)
    else:
        yield Finding(Level.OK, "socket buffer", f"{text}, and net.core.rmem_max allows it.")
