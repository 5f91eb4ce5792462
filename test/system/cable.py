"""A detector and a host, each a network namespace of the test's own, with a veth pair between them."""

import contextlib
import ctypes
import os
import socket
import subprocess

import pytest

from harness import wait_until
from wire import PORT

CLONE_NEWNET = 0x40000000
HOST = "10.0.0.3"
BOARD = "10.0.0.1"
_libc = ctypes.CDLL(None, use_errno=True)


def sh(command):
    path = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    return subprocess.run(["sh", "-ec", command], env=path, stdout=subprocess.PIPE, text=True, check=True).stdout


def _here():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def _enter(namespace):
    assert _libc.setns(namespace, CLONE_NEWNET) == 0


def _enter_new():
    if _libc.unshare(CLONE_NEWNET) != 0:
        pytest.skip("needs network namespaces and raw access to them: run as root")
    return _here()


class Cable:
    """While it is plugged in, the test and all that it starts are on the host, whose card is `card0`."""

    def __init__(self, stack):
        outside = _here()
        stack.callback(os.close, outside)
        self.detector = _enter_new()
        stack.callback(os.close, self.detector)
        stack.callback(_enter, outside)
        self.host = _enter_new()
        stack.callback(os.close, self.host)
        queues = "mtu 9000 numrxqueues 2 numtxqueues 2"
        detector = f"/proc/{os.getpid()}/fd/{self.detector}"
        sh(f"ip link add card0 {queues} type veth peer name board0 {queues} netns {detector}")
        sh("ip link set lo up; ip link set card0 up")
        with self.at_detector():
            # Frames as a wire has them: cut to size, with their checksums.
            sh(f"ip address add {BOARD}/24 dev board0; ip link set board0 up; ethtool -K board0 tx off")

    @contextlib.contextmanager
    def at_detector(self):
        _enter(self.detector)
        try:
            yield
        finally:
            _enter(self.host)

    def give_kernel_an_address(self):
        sh(f"ip address add {HOST}/24 dev card0")

    def udp_socket(self):
        """One on the detector, once somebody on the host has answered its ARP."""
        with self.at_detector():
            sender = socket.socket(type=socket.SOCK_DGRAM)
            sender.sendto(b"", (HOST, 9))
            wait_until(lambda: "lladdr" in sh(f"ip neighbour show {HOST}") or sender.sendto(b"", (HOST, 9)))
        return sender

    def send(self, packets, port=PORT):
        with self.udp_socket() as sender:
            for packet in packets:
                sender.sendto(packet, (HOST, port))

    def raw_socket(self, protocol=0):
        with self.at_detector():
            raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        raw.bind(("board0", protocol))
        return raw

    def send_frames(self, frames, queue=0):
        """The kernel picks a raw frame's queue by the core that sends it."""
        cores = os.sched_getaffinity(0)
        chosen = [core for core in cores if core % 2 == queue]
        if not chosen:
            pytest.skip("needs two cores")
        with self.raw_socket() as raw:
            raw.setsockopt(263, 20, 1)  # PACKET_QDISC_BYPASS
            os.sched_setaffinity(0, chosen)
            try:
                for frame in frames:
                    raw.send(frame)
            finally:
                os.sched_setaffinity(0, cores)

    def reader(self, kind, **settings):
        """A reader of `card0`, with room for all that any test sends before it gets a core."""
        own = {
            "udp": {"address": HOST, "socket_buffer": "64MiB"},
            "xdp": {"interface": "card0"},
            "dpdk": {"device": "net_af_packet0,iface=card0", "address": HOST, "descriptors": 8192},
        }[kind]
        if kind != "dpdk" and HOST not in sh("ip address show card0"):
            self.give_kernel_an_address()
        return {"type": f"{kind}_reader", "settings": {"port": PORT, **own, **settings}}
