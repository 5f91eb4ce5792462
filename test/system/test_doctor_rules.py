"""The doctor's rules, on made-up /sys and /proc trees."""

import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from daqling.doctor import Host, Needs, examine
from daqling.doctor.links import Link

MIB = 1 << 20
PCI = "0000:af:00.0"
DEVICE = f"sys/devices/pci/{PCI}"
THP = "sys/kernel/mm/transparent_hugepage"
HUGE_PAGES = "sys/devices/system/node/node1/hugepages/hugepages-2048kB"
XDP_RIGHTS = 1 << 12 | 1 << 13 | 1 << 39
IPC_LOCK = 1 << 14


class Server:
    """Two sockets of four cores, a card on the second, and an ordinary user. It starts well tuned."""

    def __init__(self, root):
        self.root = root
        self.host = Host(root, {"lo": Link(1, 65536), "data": Link(2, 9000)}, {"10.0.0.3": "data"}.get, 1000, 100)
        self.write(
            {
                "proc/sys/kernel/osrelease": "6.12.0-1-amd64",
                "proc/sys/net/core/rmem_max": 32 * MIB,
                "proc/self/limits": "Max locked memory  unlimited  unlimited  bytes",
                "proc/meminfo": "MemTotal: 67108864 kB\nSwapTotal: 1024 kB",
                "proc/irq/70/smp_affinity_list": 4,
                "proc/irq/71/smp_affinity_list": 4,
                "sys/class/net/data/ifindex": 2,
                "sys/devices/system/cpu/online": "0-15",
                "sys/devices/system/node/node1/cpulist": "4-7,12-15",
                f"{DEVICE}/numa_node": 1,
                f"{DEVICE}/msi_irqs/70": "msix",
                f"{DEVICE}/msi_irqs/71": "msix",
                f"{THP}/enabled": "always [madvise] never",
                f"{THP}/shmem_enabled": "always advise [never] deny",
                f"{HUGE_PAGES}/nr_hugepages": 256,
                f"{HUGE_PAGES}/free_hugepages": 256,
            }
        )
        for cpu in range(16):
            self.write({f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list": f"{cpu % 8},{cpu % 8 + 8}"})
        (root / "dev/shm").mkdir(parents=True)
        self.link("sys/class/net/data/device", DEVICE)
        self.link(f"sys/bus/pci/devices/{PCI}", DEVICE)
        self.link(f"{DEVICE}/iommu_group", "groups/42")
        self.bind("ice")
        self.grant(0)

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(f"{content}\n")

    def link(self, name, target):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).unlink(missing_ok=True)
        (self.root / name).symlink_to(self.root / target)

    def bind(self, driver):
        self.link(f"{DEVICE}/driver", f"drivers/{driver}")

    def grant(self, capabilities):
        self.write({"proc/self/status": f"CapEff:\t{capabilities:016x}"})

    def set_link(self, name="data", **changes):
        self.host = replace(self.host, links={**self.host.links, name: replace(self.host.links["data"], **changes)})

    def examine(self, **modules):
        plan = {"modules": modules, "shared_bytes": MIB, "remarks": []}
        return examine(self.host, Needs.of_plan(plan, Path("/runs"), ["/bin/daq", "run", "my lab.json"]))

    def faults(self, **modules):
        """All that is not ok, but for the disk, which is the real one."""
        found = self.examine(**modules)
        return [(f.level, f.topic, f.command) for f in found if f.level != "ok" and f.topic != "disk"]


@pytest.fixture
def server(tmp_path):
    return Server(tmp_path)


def module(kind, card, settings, cpus=(), largest_packet=7200):
    plan = {"type": kind, "card": card, "settings": settings, "workers": len(cpus) or 1, "cpus": list(cpus)}
    return {**plan, "largest_packet": largest_packet, "listens": kind.endswith("reader"), "ring_bytes": 32 * MIB}


def udp(address="10.0.0.3", interface="", socket_buffer=None, **plan):
    settings = {"address": address, "interface": interface, "socket_buffer": socket_buffer}
    return module("udp_reader", interface or address, settings, **plan)


def xdp(interface="data", queues=2, **plan):
    return module("xdp_reader", interface, {"interface": interface, "queues": queues, "descriptors": 8192}, **plan)


def dpdk(card=PCI, memory=512 * MIB, **settings):
    plan = module("dpdk_reader", card, {"mtu": 9000, "huge_pages": "auto", **settings})
    return {**plan, "memory": {"huge": memory, "plain": 2 * memory}}


def test_a_tuned_server_has_no_fault(server):
    assert server.faults() == []
    assert "data (ice, NUMA node 1) is up" in server.examine()[0].text
    assert server.faults(wib=udp(cpus=[5, 6])) == []
    server.grant(XDP_RIGHTS)
    assert server.faults(wib=xdp(cpus=[5, 6])) == []
    server.bind("vfio-pci")
    assert server.faults(wib=dpdk()) == server.faults(wib=dpdk("AF:00.0")) == []


@pytest.mark.parametrize("garbage", [False, True])
def test_missing_or_garbled_files_are_no_error(server, garbage):
    for folder in ("proc", "sys"):
        if garbage:
            for file in filter(Path.is_file, (server.root / folder).rglob("*")):
                file.write_bytes(b"\xff?\n")
        else:
            shutil.rmtree(server.root / folder)
    assert {level for level, _, _ in server.faults() + server.faults(wib=udp(cpus=[5]))} == {"advice"}
    assert ("fails", "capabilities") in [fault[:2] for fault in server.faults(a=xdp(queues=None), b=dpdk())]


def test_the_mtu_must_hold_the_packet_and_its_headers(server):
    mend = "sudo ip link set dev data mtu"
    assert server.faults(wib=udp(largest_packet=8972)) == []
    assert server.faults(wib=udp(largest_packet=8973)) == [("loses", "MTU", f"{mend} 9001")]
    assert server.faults(wib=udp("ff02::7", "data", largest_packet=8972)) == [("loses", "MTU", f"{mend} 9020")]
    server.set_link(mtu=1500)
    assert server.faults(wib=udp(largest_packet=None)) == [("advice", "MTU", f"{mend} 9000")]
    assert server.faults(wib=dpdk("", mtu=1500, huge_pages=False)) == [("loses", "MTU", None)]


def test_a_card_must_be_there_up_and_plugged_in(server):
    server.grant(XDP_RIGHTS)
    for absent in (udp("10.0.0.1"), udp("10.0.0.1", "data"), xdp("dtaa"), dpdk("01:00.0", huge_pages=False)):
        assert server.faults(wib=absent) == [("fails", "card", None)]
    assert server.faults(wib=udp("0.0.0.0")) == [("advice", "card", None)]
    server.set_link(carrier=False)
    assert server.faults(wib=udp()) == [("loses", "card", None)]
    server.set_link("a;b", up=False)
    assert server.faults(wib=xdp("a;b"))[-1] == ("fails", "card", "sudo ip link set dev 'a;b' up")


def test_the_sys_of_another_network_namespace_is_not_believed(server):
    server.set_link(index=9)
    assert server.examine(wib=udp())[0].text == "wib: data is up."


def test_only_the_hosts_own_cap_net_admin_lifts_rmem_max(server):
    fault = ("loses", "socket buffer", f"sudo sysctl -w net.core.rmem_max={64 * MIB}")
    assert server.faults(a=udp(), b=udp(socket_buffer=64 * MIB)) == [fault]
    server.grant(1 << 12)
    assert server.faults(b=udp(socket_buffer=64 * MIB)) == []
    server.write({"proc/self/uid_map": "0 1000 1"})
    assert server.faults(b=udp(socket_buffer=64 * MIB)) == [fault]


def test_af_xdp_needs_capabilities_and_locked_memory(server):
    ((level, topic, command),) = server.faults(wib=xdp())
    names = "+net_raw,+net_admin,+bpf,+ipc_lock"
    assert (level, topic) == ("fails", "capabilities")
    assert command == (
        f"sudo -E setpriv --reuid=1000 --regid=100 --init-groups --inh-caps={names} --ambient-caps={names} "
        "/bin/daq run 'my lab.json'"
    )
    server.grant(XDP_RIGHTS)
    server.write({"proc/self/limits": f"Max locked memory  {100 * MIB}  {100 * MIB}  bytes"})
    assert server.faults(wib=xdp(queues=2)) == []
    assert server.faults(wib=xdp(queues=4)) == [("fails", "memlock", command)]
    server.grant(XDP_RIGHTS | IPC_LOCK)
    assert server.faults(wib=xdp(queues=4)) == []


def test_af_xdp_likes_a_zero_copy_driver_and_needs_a_new_kernel_for_jumbo_frames(server):
    server.grant(XDP_RIGHTS)
    server.write({"proc/sys/kernel/osrelease": "6.5.0"})
    assert server.faults(wib=xdp()) == [("fails", "kernel", None)]
    assert server.faults(wib=xdp(largest_packet=1400)) == [("fails", "kernel", "sudo ip link set dev data mtu 3000")]
    server.set_link(mtu=3000)
    assert server.faults(wib=xdp(largest_packet=2972)) == []
    server.bind("r8169")
    assert server.faults(wib=xdp(largest_packet=1400)) == [("advice", "driver", None)]
    server.write({"proc/sys/kernel/osrelease": "5.15.0"})
    assert server.faults(wib=xdp(largest_packet=1400))[-1] == ("fails", "kernel", None)


def test_few_drivers_have_zero_copy_for_jumbo_frames(server):
    server.grant(XDP_RIGHTS)
    server.bind("mlx5_core")
    assert server.faults(wib=xdp()) == [("advice", "driver", None)]
    server.set_link(mtu=1500)
    assert server.faults(wib=xdp(largest_packet=1400)) == []


@pytest.mark.parametrize(
    ("card", "device", "needed"),
    [
        ("data", "net_af_packet0,iface=data", "CAP_NET_RAW"),
        ("data", "net_af_xdp0,iface=data", "CAP_BPF, CAP_NET_ADMIN, CAP_NET_RAW"),
        ("", "net_tap0", "CAP_NET_ADMIN"),
        (PCI, PCI, "CAP_NET_ADMIN, CAP_NET_RAW"),
    ],
)
def test_a_dpdk_device_that_the_kernel_drives_needs_capabilities(server, card, device, needed):
    server.bind("mlx5_core")
    reader = dpdk(card, device=device, huge_pages=False)
    (finding,) = (each for each in server.examine(wib=reader) if each.topic == "capabilities")
    assert (finding.level, finding.text) == ("fails", f"wib: its device needs {needed}.")
    server.grant(XDP_RIGHTS)
    assert server.faults(wib=reader) == []


def test_an_unlocked_ring_matters_only_with_swap_but_dpdk_must_lock(server):
    mend = "sudo prlimit --memlock=unlimited --pid $$"
    server.write({"proc/self/limits": f"Max locked memory  {8 * MIB}  {8 * MIB}  bytes"})
    assert server.faults(wib=udp()) == [("advice", "memlock", mend)]
    server.write({"proc/meminfo": "SwapTotal: 0 kB"})
    assert server.faults(wib=udp()) == []
    server.bind("vfio-pci")
    assert server.faults(wib=dpdk()) == [("fails", "memlock", mend)]


def test_dpdk_needs_vfio_and_an_iommu_but_for_mellanox(server):
    bind = ("fails", "driver", f"sudo modprobe vfio-pci && sudo dpdk-devbind.py --bind=vfio-pci {PCI}")
    assert server.faults(wib=dpdk()) == [bind]
    (server.root / DEVICE / "iommu_group").unlink()
    grubby = "sudo grubby --update-kernel=ALL '--args=intel_iommu=on iommu=pt'"
    assert server.faults(wib=dpdk()) == [("fails", "IOMMU", grubby), bind]
    server.write({"etc/debian_version": 12})
    assert shlex.split(server.faults(wib=dpdk())[0][2])[1].startswith('GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX ')
    server.bind("mlx5_core")
    server.grant(XDP_RIGHTS)
    assert server.faults(wib=dpdk()) == []


def test_dpdk_wants_huge_pages_on_the_cards_node(server):
    server.bind("vfio-pci")
    server.write({f"{HUGE_PAGES}/free_hugepages": 200})
    file = f"sudo tee /{HUGE_PAGES}/nr_hugepages"
    assert server.faults(wib=dpdk()) == [("advice", "huge pages", f"echo 312 | {file}")]
    assert server.faults(wib=dpdk(huge_pages=True, memory=1024 * MIB)) == [
        ("fails", "huge pages", f"echo 568 | {file}")
    ]
    assert server.faults(wib=dpdk(huge_pages=False)) == []


def test_rings_get_huge_pages_from_a_new_kernel_or_from_the_mount(server):
    server.write({"proc/sys/kernel/osrelease": "5.14.0-427.el9"})
    assert server.faults() == [("advice", "huge pages", "sudo mount -o remount,huge=within_size /dev/shm")]
    server.write({"proc/mounts": "tmpfs /dev/shm tmpfs rw,huge=within_size 0 0"})
    assert server.faults() == []
    server.write({f"{THP}/shmem_enabled": "never [deny]", f"{THP}/enabled": "madvise [never]"})
    commands = [f"echo advise | sudo tee /{THP}/shmem_enabled", f"echo madvise | sudo tee /{THP}/enabled"]
    assert [command for _, _, command in server.faults()] == commands


def test_rings_must_fit_the_memory(server):
    server.write({"proc/meminfo": "MemTotal: 512 kB"})
    assert server.faults(wib=udp()) == [("fails", "/dev/shm", None)]


@pytest.mark.parametrize("cpus", ["13", "0", "0-15"], ids=["hyperthread of a worker", "other node", "anywhere"])
def test_its_command_moves_interrupts_to_the_idle_cores_by_the_card(server, cpus):
    server.host = replace(server.host, user=0)
    server.write({"proc/irq/71/smp_affinity_list": cpus, "proc/irq/71/effective_affinity_list": cpus})
    ((level, topic, command),) = server.faults(wib=udp(cpus=[5, 6]))
    assert (level, topic) == ("advice", "interrupts")
    assert command == "for irq in 71; do echo 4,7,12,15 | tee /proc/irq/$irq/smp_affinity_list; done"
    subprocess.run(["sh", "-c", command.replace("/proc", "proc")], cwd=server.root, check=True)
    assert server.faults(wib=udp(cpus=[5, 6])) == []


def test_interrupts_need_a_core_and_irqbalance_matters_once_modules_are_pinned(server):
    assert server.faults(wib=udp(cpus=[4, 5, 6, 7])) == [("advice", "interrupts", None)]
    server.write({"proc/812/comm": "irqbalance"})
    assert server.faults(wib=udp()) == []
    assert server.faults(wib=udp(cpus=[5])) == [("advice", "interrupts", "sudo systemctl stop irqbalance")]


def test_each_thread_needs_a_core_that_exists(server):
    assert server.faults(wib=udp(cpus=[5, 16])) == [("fails", "cores", None)]
    assert server.faults(wib={**udp(cpus=[5, 16]), "workers": 1}) == [("advice", "cores", None)]


def test_a_disk_is_measured_in_the_time_that_a_raw_stream_takes_to_fill_it(server):
    recorder = {"type": "recorder", "inputs": ["wib"], "settings": {"directory": None}}
    found = server.examine(wib={**udp(), "bytes_per_second": 2.0**60}, disk=recorder)
    (finding,) = (each for each in found if each.topic == "disk")
    assert finding.level == "advice"
    assert "which lasts 0 s at 1 EiB/s" in finding.text
