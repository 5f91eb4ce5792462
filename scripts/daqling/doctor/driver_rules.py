"""What AF_XDP and DPDK need of a card's driver, of the kernel, and of the user's rights."""

from collections.abc import Iterator
from pathlib import Path

from daqling.doctor.finding import Finding, Level
from daqling.doctor.host import Device, Host
from daqling.doctor.needs import Module, Needs

_ZERO_COPY_DRIVERS = {"gve", "i40e", "ice", "igc", "ixgbe", "mlx5_core", "nfp"}
_ZERO_COPY_DRIVERS_FOR_JUMBO_FRAMES = {"i40e", "ice"}
_DRIVERS_THAT_DPDK_WORKS_THROUGH = {"mlx4_core", "mlx5_core"}
_XDP_CAPABILITIES = ["net_raw", "net_admin", "bpf"]
_XDP_SINGLE_BUFFER_MTU = 3000


def xdp(host: Host, needs: Needs) -> Iterator[Finding]:
    for module in needs.of_type("xdp_reader"):
        if interface := module.interface(host):
            yield _xdp_driver(host, module, interface)
        if finding := _xdp_kernel(host, module, interface):
            yield finding


def _xdp_driver(host: Host, module: Module, interface: str) -> Finding:
    device, mtu = host.device_of(interface), host.links[interface].mtu
    able = _ZERO_COPY_DRIVERS_FOR_JUMBO_FRAMES if mtu > _XDP_SINGLE_BUFFER_MTU else _ZERO_COPY_DRIVERS
    if device and device.driver in able:
        return Finding(Level.OK, "driver", f"{module.name}: {device.driver} has zero-copy AF_XDP.")
    text = (
        f"{module.name}: the driver of {interface} is not known to have zero-copy AF_XDP at an MTU of {mtu}, so expect "
        f"an extra copy of each packet. These have it: {', '.join(sorted(able))}."
    )
    return Finding(Level.ADVICE, "driver", text)


def _xdp_kernel(host: Host, module: Module, interface: str | None) -> Finding | None:
    kernel = host.kernel()
    if not kernel or kernel >= (6, 6):
        return None
    subject = f"{module.name}: Linux {kernel[0]}.{kernel[1]}"
    if kernel < (5, 18):
        return Finding(Level.FAILS, "kernel", f"{subject} is too old for it. Boot 5.18 or later, or use a udp_reader.")
    largest = _XDP_SINGLE_BUFFER_MTU - 28
    text = (
        f"{subject} gives AF_XDP no MTU above {_XDP_SINGLE_BUFFER_MTU}, and so no packet above {largest} bytes. "
        "For those, boot 6.6 or later, or use a udp_reader."
    )
    if (module.largest_packet or 0) > largest:
        return Finding(Level.FAILS, "kernel", text)
    if interface and host.links[interface].mtu > _XDP_SINGLE_BUFFER_MTU:
        mend = host.as_root("ip", "link", "set", "dev", interface, "mtu", _XDP_SINGLE_BUFFER_MTU)
        return Finding(Level.FAILS, "kernel", text, mend)
    return Finding(Level.ADVICE, "kernel", text) if module.largest_packet is None else None


def dpdk(host: Host, needs: Needs) -> Iterator[Finding]:
    for module in needs.by_device():
        if module.uses_dpdk and module.largest_packet:
            mtu, least = module.settings["mtu"], module.largest_packet + 28
            text = f'{module.name}: packets of {module.largest_packet} bytes need an "mtu" of {least}, and it is {mtu}.'
            yield Finding(Level.OK, "MTU", text) if mtu >= least else Finding(Level.LOSES, "MTU", f"{text} Raise it.")
        if module.uses_dpdk:
            yield from _dpdk_device(host, needs, module)


def _dpdk_device(host: Host, needs: Needs, module: Module) -> Iterator[Finding]:
    rights = rights_of_virtual_device(module)
    if address := module.pci_address:
        device = host.pci_device(address)
        if device is None:
            text = f"{module.name}: this host has no PCI device {address}. `lspci -D`, of pciutils, lists them."
            yield Finding(Level.FAILS, "card", text)
        elif device.driver in _DRIVERS_THAT_DPDK_WORKS_THROUGH:
            rights = {"net_raw", "net_admin"}  # For its queues, and for its MTU.
            text = f"{module.name}: DPDK uses {address} through {device.driver}, and takes all its traffic from Linux."
            yield Finding(Level.OK, "driver", text)
        else:
            yield from _vfio(host, module, address, device)
    if missing := rights - host.capabilities():
        text = f"{module.name}: its device needs {', '.join(f'CAP_{name.upper()}' for name in sorted(missing))}."
        mend = running_with_capabilities(host, needs) if host.user != 0 else None
        yield Finding(Level.FAILS, "capabilities", text, mend)


def rights_of_virtual_device(module: Module) -> set[str]:
    device = module.settings.get("device", "")
    if device.startswith("net_tap"):
        return {"net_admin"}
    if device.startswith("net_af_xdp"):
        return set(_XDP_CAPABILITIES)
    return {"net_raw"} if module.kernel_card else set()


def _vfio(host: Host, module: Module, address: str, device: Device) -> Iterator[Finding]:
    subject = f"{module.name}: {address}"
    if device.iommu_group is None:
        text = f"{subject} has no IOMMU. Turn on VT-d or AMD-Vi in the firmware and in the kernel, and reboot."
        yield Finding(Level.FAILS, "IOMMU", text, _turning_on_iommu(host))
    else:
        yield Finding(Level.OK, "IOMMU", f"{subject} is in group {device.iommu_group}.")
    group = Path(f"/dev/vfio/{device.iommu_group}")
    if device.driver != "vfio-pci":
        text = f"{subject} is bound to {device.driver or 'no driver'}. DPDK needs vfio-pci, which hides it from Linux."
        text += " dpdk-devbind.py is in Debian's package dpdk."
        bind = host.as_root("dpdk-devbind.py", "--bind=vfio-pci", address)
        yield Finding(Level.FAILS, "driver", text, f"{host.as_root('modprobe', 'vfio-pci')} && {bind}")
    elif host.exists(group) and not host.may_write(group):
        text = f"{subject} is bound to vfio-pci, but you may not open {group}."
        yield Finding(Level.FAILS, "driver", text, host.as_root("chown", host.user, group))
    else:
        yield Finding(Level.OK, "driver", f"{subject} is bound to vfio-pci.")


def _turning_on_iommu(host: Host) -> str:
    options = "intel_iommu=on iommu=pt"  # AMD's is on unless it is turned off.
    if not host.exists(Path("/etc/debian_version")):
        return host.as_root("grubby", "--update-kernel=ALL", f"--args={options}")
    line = f'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX {options}"'
    return f"{host.writing(line, '/etc/default/grub.d/iommu.cfg')} && {host.as_root('update-grub')}"


def capabilities(host: Host, needs: Needs) -> Iterator[Finding]:
    users = ", ".join(module.name for module in needs.of_type("xdp_reader"))
    missing = ", ".join(f"CAP_{name.upper()}" for name in _XDP_CAPABILITIES if name not in host.capabilities())
    if not needs.modules:
        text = f"Only AF_XDP and DPDK may need more: {missing}." if missing else "You have all that any reader needs."
        yield Finding(Level.OK, "capabilities", text)
    elif users and not missing:
        yield Finding(Level.OK, "capabilities", f"{users}: you have all that AF_XDP needs.")
    elif users and host.user == 0:
        text = f"{users}: AF_XDP needs {missing}, which even root lacks here. Start the container with them."
        yield Finding(Level.FAILS, "capabilities", text)
    elif users:
        text = f"{users}: AF_XDP needs {missing}. Start the run like this:"
        yield Finding(Level.FAILS, "capabilities", text, running_with_capabilities(host, needs))


def running_with_capabilities(host: Host, needs: Needs) -> str:
    names = ",".join(f"+{name}" for name in (*_XDP_CAPABILITIES, "ipc_lock"))
    identity = [f"--reuid={host.user}", f"--regid={host.group}", "--init-groups"]
    return host.as_root(
        "-E", "setpriv", *identity, f"--inh-caps={names}", f"--ambient-caps={names}", *needs.run_command
    )
