"""Packets for the readers: as frames in a capture, or over loopback."""

import contextlib
import itertools
import os
import socket
import struct
from pathlib import Path

from harness import wait_until

PORT = 6006
_PORTS_PER_WORKER = 1500
_turns = itertools.count(os.getpid())


def free_port(address, kind):
    """It stays free: the kernel gives other sockets ports from 32768 on, and each of pytest's workers has its own."""
    first = 20_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 8 * _PORTS_PER_WORKER
    for turn in itertools.islice(_turns, _PORTS_PER_WORKER):
        port = first + turn % _PORTS_PER_WORKER
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        with socket.socket(family, kind) as probe, contextlib.suppress(OSError):
            probe.bind((address, port))
            return port
    raise OSError(f"no port is free on {address}")


def checksum(data):
    data += bytes(len(data) % 2)
    return struct.pack(">H", -sum(struct.unpack(f">{len(data) // 2}H", data)) % 0xFFFF or 0xFFFF)


def udp(payload, addresses, port):
    header = struct.pack(">HHH", 4000, port, 8 + len(payload))
    return (
        header + checksum(addresses + struct.pack(">HH", 17, 8 + len(payload)) + header + b"\0\0" + payload) + payload
    )


def ip_packets(payload, *, version=4, port=PORT, options=b"", most=65000, number=0):
    """The IP packets of one datagram, each with up to `most` of its bytes."""
    addresses = bytes([10, 0, 0, 1, 10, 0, 0, 3]) if version == 4 else bytes(15) + b"\1" + bytes(15) + b"\3"
    datagram = udp(payload, addresses, port)
    for offset in range(0, len(datagram), most):
        piece, more = datagram[offset : offset + most], offset + most < len(datagram)
        if version == 4:
            length = 20 + len(options)
            start = struct.pack(
                ">BBHHHBB", 0x40 + length // 4, 0, length + len(piece), number, more << 13 | offset // 8, 64, 17
            )
            yield start + checksum(start + addresses + options) + addresses + options + piece
        else:
            extensions = bytes([44, 0, 1, 4, 0, 0, 0, 0]) + struct.pack(">BBHI", 17, 0, offset | more, number)
            yield struct.pack(">IHBB", 6 << 28, 16 + len(piece), 0, 64) + addresses + extensions + piece


def on_link(packet, link="ethernet"):
    kind = b"\x08\x00" if packet[0] >> 4 == 4 else b"\x86\xdd"
    before = {
        "ethernet": bytes(12) + kind,
        "vlan": bytes(12) + b"\x88\xa8\0\1\x81\x00\0\2" + kind,
        "cooked": bytes(14) + kind,
        "cooked2": kind + bytes(18),
        "raw": b"",
    }
    return (before[link] + packet).ljust(60, b"\xee")


def write_capture(path, frames, link="ethernet", microseconds_apart=1):
    number = {"ethernet": 1, "vlan": 1, "cooked": 113, "cooked2": 276, "raw": 101}[link]
    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262144, number))
        for index, frame in enumerate(frames):
            file.write(
                struct.pack("<IIII", *divmod(10**15 + index * microseconds_apart, 10**6), len(frame), len(frame))
                + frame
            )


class Sender:
    """Sends to a free port on loopback."""

    def __init__(self, address="127.0.0.1"):
        self.address = address
        self.family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self.port = free_port(address, socket.SOCK_DGRAM)

    def is_drained(self):
        table = Path("/proc/net/udp6" if self.family == socket.AF_INET6 else "/proc/net/udp").read_text()
        return all(
            row[4].endswith(":00000000")
            for row in map(str.split, table.splitlines())
            if row[1].endswith(f":{self.port:04X}")
        )

    def send(self, packets, *, wait=True, segment=0):
        """With `wait`, never faster than they are read, so that the kernel drops none."""
        with socket.socket(self.family, socket.SOCK_DGRAM) as sender:
            if segment:
                sender.setsockopt(socket.IPPROTO_UDP, 103, segment)  # UDP_SEGMENT
            unread = 0
            for packet in packets:
                sender.sendto(packet, (self.address, self.port))
                unread += 2 * len(packet) + 1024
                if wait and unread > 60_000:
                    wait_until(self.is_drained)
                    unread = 0
