"""The packets of the boards of test-beam.json."""

import numpy as np
from numpy.typing import NDArray

CHERENKOV, HODOSCOPE, CALORIMETER = 1, 2, 3
CLOCK_HZ = 40_000_000
HEADER_BYTES = 12
ENTRY = np.dtype([("channel", ">u2"), ("adc", ">u2")])


def pack(board: int, trigger: int, ticks: int, signals: dict[int, int]) -> bytes:
    """`signals` has the ADC values by channel."""
    body = np.array(sorted(signals.items()), ENTRY).tobytes()
    length = HEADER_BYTES + len(body)
    return bytes([board, 0]) + length.to_bytes(2) + (trigger % 2**16).to_bytes(2) + ticks.to_bytes(6) + body


def entries(packet: memoryview) -> NDArray[np.void]:
    """Bytes behind the last whole entry are left out: one bad packet must not end a run."""
    return np.frombuffer(packet, ENTRY, (len(packet) - HEADER_BYTES) // ENTRY.itemsize, HEADER_BYTES)
