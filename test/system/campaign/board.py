"""Counter packets as the emulator's README defines them, and a board that sends them over TCP."""

import contextlib
import itertools
import socket
import struct
import time

from campaign.topologies import COUNTER_TICKS, RATE

_BURST = 10


def counter_packet(source, counter, size):
    first = (counter + (source << 32) + 1) * 0x9E3779B97F4A7C15
    words = [(first + index * 0x0101010101010101) % 2**64 for index in range((size - 25) // 8)]
    return struct.pack(f"<QQIIQ{len(words)}Q", counter, 0, source, size, counter * COUNTER_TICKS, *words)[:size]


def send_for_ever(port, sources):
    """It knows nothing of runs, and connects again whenever it must."""
    counters = itertools.count()
    while True:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as connection:
            while True:
                burst = itertools.islice(counters, _BURST)
                connection.sendall(b"".join(counter_packet(source, each, 48) for each in burst for source in sources))
                time.sleep(_BURST / RATE)
        time.sleep(0.05)
