"""A star of network namespaces: hosts with the kernel's own TCP, each cabled to a hub by a veth pair."""

import contextlib
import ctypes
import os
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from daqling._core import Error

_CLONE_NEWNET = 0x40000000
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_libc = ctypes.CDLL(None, use_errno=True)


def why_impossible() -> str | None:
    if missing := [tool for tool in ("ip", "tc", "ethtool") if not shutil.which(tool, path=_PATH)]:
        return f"it needs {', '.join(missing)}: apt-get install ethtool iproute2"
    try:
        with contextlib.ExitStack() as stack:
            Namespace(stack)
    except OSError:
        return "a network of its own needs root"
    return None


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _open_current() -> int:
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextlib.contextmanager
def _coming_back() -> Iterator[None]:
    home = _open_current()
    try:
        _check(_libc.setns(home, _CLONE_NEWNET))  # Nobody should leave who may not return.
        try:
            yield
        finally:
            _check(_libc.setns(home, _CLONE_NEWNET))
    finally:
        os.close(home)


class Namespace:
    """It has no name, and so goes with the process at the latest."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        with _coming_back():
            _check(_libc.unshare(_CLONE_NEWNET))
            self._descriptor = _open_current()
        stack.callback(os.close, self._descriptor)
        self.path = f"/proc/{os.getpid()}/fd/{self._descriptor}"
        with contextlib.suppress(FileNotFoundError):
            self.set("ipv6/conf/default/disable_ipv6", "1")

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets and processes that this thread makes meanwhile stay in it."""
        with _coming_back():
            _check(_libc.setns(self._descriptor, _CLONE_NEWNET))
            yield

    def sh(self, command: str) -> str:
        with self.entered():
            result = subprocess.run(["sh", "-ec", command], env={"PATH": _PATH}, capture_output=True, text=True)
        if result.returncode != 0:
            raise Error(f"`{command}` failed: {result.stderr.strip()}")
        return result.stdout

    def set(self, sysctl: str, value: str) -> None:
        with self.entered():
            Path("/proc/sys/net", sysctl).write_text(value)

    def tcp_counts(self) -> Counter[str]:
        """As `nstat` names them, without their prefix."""
        counts: Counter[str] = Counter()
        with self.entered():
            for file in ("snmp", "netstat"):
                lines = [line.split() for line in Path("/proc/thread-self/net", file).read_text().splitlines()]
                for names, values in zip(lines[::2], lines[1::2], strict=True):
                    if names[0].startswith("Tcp"):
                        counts.update(dict(zip(names[1:], map(int, values[1:]), strict=True)))
        return counts


class Star:
    """Host n has the card `eth0` and the addresses 10.0.n.2 and up. Its cable ends at the hub's `port<n>`."""

    def __init__(self, stack: contextlib.ExitStack, hosts: int, addresses: int = 1) -> None:
        self.hub = Namespace(stack)
        self.hosts = [Namespace(stack) for _ in range(hosts)]
        cables = (f"ip link add port{n} up type veth peer eth0 netns {host.path}" for n, host in enumerate(self.hosts))
        self.hub.sh("; ".join(cables))
        for n, host in enumerate(self.hosts):
            own = "; ".join(f"ip address add {self.address(n, each)}/24 dev eth0" for each in range(addresses))
            # Frames as a wire has them: cut to size, with their checksums.
            host.sh(f"{own}; ethtool -K eth0 tx off; ip link set eth0 up; ip route add default via 10.0.{n}.1")

    @staticmethod
    def address(host: int, which: int = 0) -> str:
        return f"10.0.{host}.{2 + which}"

    def switch_ports(self, arguments: str = "") -> list[dict[str, str]]:
        """The `ports` of a lossless_switch in the hub."""
        return [
            {"device": f"net_af_packet{n},iface=port{n}{arguments}", "address": f"10.0.{n}.1/24"}
            for n in range(len(self.hosts))
        ]

    def tcp_counts(self) -> Counter[str]:
        return sum((host.tcp_counts() for host in self.hosts), Counter())

    def settled_tcp_counts(self) -> Counter[str]:
        """Once the last acknowledgements, which TCP delays, have arrived."""
        while True:
            before = self.tcp_counts()
            time.sleep(0.25)
            if self.tcp_counts() == before:
                return before
