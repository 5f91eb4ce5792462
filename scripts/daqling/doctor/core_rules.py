"""Who runs where: pinned modules, and the interrupts of their cards."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from daqling.doctor.finding import Finding, Level
from daqling.doctor.host import Device, Host
from daqling.doctor.needs import Needs


def cpu_list(cpus: Iterable[int]) -> str:
    """As the kernel writes it: "0-3,8"."""
    runs = [[cpu for _, cpu in run] for _, run in groupby(enumerate(sorted(set(cpus))), lambda pair: pair[1] - pair[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def cores(host: Host, needs: Needs) -> Iterator[Finding]:
    online = host.cpus()
    pinned = [module for module in needs.modules if module.cpus]
    findings = [Finding(Level.ADVICE, "cores", remark) for remark in needs.remarks]
    for module in pinned:
        if online and (absent := set(module.cpus) - online):
            # Each thread needs one core of its share.
            step = module.workers if len(module.cpus) >= module.workers else 1
            stranded = any(absent.issuperset(module.cpus[first::step]) for first in range(step))
            text = f'{module.name}: this host has no core {cpu_list(absent)}. Choose "cpus" from {cpu_list(online)}.'
            findings.append(Finding(Level.FAILS if stranded else Level.ADVICE, "cores", text))
    if pinned and not findings:
        yield Finding(Level.OK, "cores", "; ".join(f"{each.name} on {cpu_list(each.cpus)}" for each in pinned) + ".")
    yield from findings


def interrupts(host: Host, needs: Needs) -> Iterator[Finding]:
    interfaces = {module.interface(host) for module in needs.modules} if needs.modules else set(host.links)
    found = {name: host.device_of(name) for name in host.links if name in interfaces}
    devices = {name: device for name, device in found.items() if device and device.interrupts}
    busy = {thread for module in needs.modules for cpu in module.cpus for thread in host.hyperthreads_of(cpu)}
    for name, device in devices.items():
        yield _interrupts_of(host, name, device, busy)
    if devices and (busy or not needs.modules) and host.is_running("irqbalance"):
        text = "irqbalance is running, and may move a card's interrupts onto the cores of pinned modules."
        yield Finding(Level.ADVICE, "interrupts", text, host.as_root("systemctl", "stop", "irqbalance"))


def _interrupts_of(host: Host, interface: str, device: Device, busy: set[int]) -> Finding:
    used = {cpu for cpus in device.interrupts.values() for cpu in cpus}
    near = host.cpus(device.numa_node) or host.cpus() or used
    faults = []
    if used & busy:
        faults.append(f"cores of pinned modules ({cpu_list(used & busy)})")
    if used - near:
        faults.append(f"cores outside its NUMA node ({cpu_list(used - near)})")
    if not faults:
        return Finding(Level.OK, "interrupts", f"Those of {interface} go to cores {cpu_list(used)}.")
    text = f"Those of {interface} go to {' and to '.join(faults)}."
    idle = near - busy
    if not idle:
        return Finding(Level.ADVICE, "interrupts", f'{text} Leave a core near the card out of every module\'s "cpus".')
    astray = " ".join(str(irq) for irq, cpus in sorted(device.interrupts.items()) if not cpus <= idle)
    move = f"echo {cpu_list(idle)} | {host.as_root('tee')} /proc/irq/$irq/smp_affinity_list"
    return Finding(Level.ADVICE, "interrupts", text, f"for irq in {astray}; do {move}; done")
