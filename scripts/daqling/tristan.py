"""TRISTAN's packets, in its four modes. Each function takes one packet, or several in a row."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

PACKET_BYTES = 3392
EVENT_DTYPE = np.dtype(
    [
        ("id", "u2"),
        ("channel", "u2"),
        ("energy", "u4"),
        ("flags", "u1"),
        ("class", "u1"),
        ("multiplicity", "u1"),
        ("timestamp", "u8"),
    ]
)
WAVEFORM_DTYPE = np.dtype([("id", "u2"), ("channel", "u2"), ("sub_counter", "u1")])

Packets = bytes | bytearray | memoryview
ByteOrder = Literal["little", "big"]

_EVENT_BYTES = 16
_WAVEFORM_HEADER_BYTES = 8
_CLASS_MASK = 7
# Where each field begins and ends.
_PLACES = {
    "id": (0, 2),
    "channel": (2, 4),
    "sub_counter": (4, 5),
    "energy": (4, 7),
    "flags": (7, 8),
    "class": (8, 9),
    "multiplicity": (9, 10),
    "timestamp": (10, 16),
}


def events(packets: Packets, *, byte_order: ByteOrder = "little") -> NDArray[np.void]:
    """The events of the list or the histogram mode."""
    return _events(_rows(packets, _EVENT_BYTES, "events"), byte_order)


def list_waves(
    packets: Packets, *, byte_order: ByteOrder = "little", packet_bytes: int = PACKET_BYTES
) -> tuple[NDArray[np.void], NDArray[np.uint16]]:
    """Each packet's event, and the samples as [packet, sample]."""
    rows = _rows(packets, packet_bytes, "packets")
    samples = _samples(rows, _EVENT_BYTES, byte_order)
    return _events(rows, byte_order), samples


def waveforms(
    packets: Packets, *, byte_order: ByteOrder = "little", packet_bytes: int = PACKET_BYTES
) -> tuple[NDArray[np.void], NDArray[np.uint16]]:
    """Each packet's id, channel and sub-counter, and the samples as [packet, sample]."""
    rows = _rows(packets, packet_bytes, "packets")
    samples = _samples(rows, _WAVEFORM_HEADER_BYTES, byte_order)
    return _fields(rows, WAVEFORM_DTYPE, byte_order), samples


def _rows(packets: Packets, size: int, what: str) -> NDArray[np.uint8]:
    data = np.frombuffer(packets, np.uint8)
    if size <= 0 or data.size % size:
        raise ValueError(f"{data.size} bytes are no whole number of {size}-byte {what}")
    return data.reshape(-1, size)


def _events(rows: NDArray[np.uint8], byte_order: ByteOrder) -> NDArray[np.void]:
    decoded = _fields(rows, EVENT_DTYPE, byte_order)
    decoded["class"] &= _CLASS_MASK
    return decoded


def _fields(rows: NDArray[np.uint8], dtype: np.dtype[np.void], byte_order: ByteOrder) -> NDArray[np.void]:
    decoded = np.zeros(len(rows), dtype)
    step = -1 if _is_big(byte_order) else 1
    for name in dtype.names or ():
        begin, end = _PLACES[name]
        words = np.zeros((len(rows), dtype[name].itemsize), np.uint8)
        words[:, : end - begin] = rows[:, begin:end][:, ::step]
        decoded[name] = words.view(dtype[name].newbyteorder("<"))[:, 0]
    return decoded


def _samples(rows: NDArray[np.uint8], header_bytes: int, byte_order: ByteOrder) -> NDArray[np.uint16]:
    if rows.shape[1] < header_bytes or rows.shape[1] % 2:
        raise ValueError(f"a packet of {rows.shape[1]} bytes is not {header_bytes} bytes followed by 16-bit samples")
    return rows[:, header_bytes:].view(">u2" if _is_big(byte_order) else "<u2").astype(np.uint16)


def _is_big(byte_order: ByteOrder) -> bool:
    if byte_order not in ("little", "big"):
        raise ValueError(f'byte_order must be "little" or "big", not {byte_order!r}')
    return byte_order == "big"
