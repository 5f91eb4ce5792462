"""The packets of DUNE's warm interface boards: a row of 14-bit values, one of each channel, for each sample."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

TICKS_PER_SAMPLE = 32
_ADC_BITS = 14


@dataclass(frozen=True)
class Layout:
    """A packet is a header and then its rows. Lengths are in bytes."""

    channels: int
    samples: int
    value_bits: int
    header: int = 0
    row_header: int = 0
    row_trailer: int = 0

    @property
    def row_bytes(self) -> int:
        return self.row_header + self.channels * self.value_bits // 8 + self.row_trailer

    @property
    def packet_bytes(self) -> int:
        return self.header + self.samples * self.row_bytes

    def unpack(self, packets: bytes | bytearray | memoryview) -> NDArray[np.int16]:
        data = np.frombuffer(packets, np.uint8)
        if data.size % self.packet_bytes:
            raise ValueError(f"{data.size} bytes are no whole number of {self.packet_bytes}-byte packets")
        rows = data.reshape(-1, self.packet_bytes)[:, self.header :].reshape(-1, self.row_bytes)
        # Four values take seven or eight bytes, and so fit one word.
        fours = rows[:, self.row_header : self.row_bytes - self.row_trailer].reshape(-1, self.value_bits // 2)
        words = np.zeros((len(fours), 8), np.uint8)
        words[:, : fours.shape[1]] = fours
        shifts = np.arange(0, 4 * self.value_bits, self.value_bits, dtype=np.uint64)
        values = (words.view("<u8") >> shifts) & np.uint64(2**_ADC_BITS - 1)
        return np.asarray(values, np.int16).reshape(-1, self.channels).T


LAYOUTS = {
    "wibeth": Layout(channels=64, samples=64, value_bits=14, header=32),
    "wib2": Layout(channels=256, samples=12, value_bits=14, row_header=20, row_trailer=4),
    "wibeth_unpacked": Layout(channels=64, samples=64, value_bits=16, header=32),
    "wib2_unpacked": Layout(channels=256, samples=12, value_bits=16, row_header=20, row_trailer=4),
}
"""By the name of the format."""


def unpack(packets: bytes | bytearray | memoryview, format: str) -> NDArray[np.int16]:
    """The ADC values of one packet, or of several of one source in a row, as [channel, sample]."""
    if format not in LAYOUTS:
        raise ValueError(f"the format must be one of {', '.join(LAYOUTS)}, not {format!r}")
    return LAYOUTS[format].unpack(packets)
