"""Network interfaces as the kernel shows them to this process. /sys may be that of another network namespace."""

import contextlib
import fcntl
import socket
import struct
from dataclasses import dataclass

_SIOCGIFFLAGS = 0x8913
_SIOCGIFMTU = 0x8921
_IFF_UP = 0x1
_IFF_RUNNING = 0x40


@dataclass(frozen=True)
class Link:
    index: int
    mtu: int
    up: bool = True
    carrier: bool = True


def _ask(probe: socket.socket, request: int, name: str, layout: str) -> int:
    answer = fcntl.ioctl(probe, request, struct.pack("40s", name.encode(errors="surrogateescape")))
    return int(struct.unpack_from(layout, answer, 16)[0])


def read_links() -> dict[str, Link]:
    links = {}
    with contextlib.suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for index, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                flags = _ask(probe, _SIOCGIFFLAGS, name, "H")
                mtu = _ask(probe, _SIOCGIFMTU, name, "i")
                links[name] = Link(index, mtu, bool(flags & _IFF_UP), bool(flags & _IFF_RUNNING))
    return links
