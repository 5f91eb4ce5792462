"""DUNE's WIBEth frames: 64 channels by 64 samples of 14 bits."""

import numpy as np
from numpy.typing import NDArray

FRAME_BYTES = 7200
CHANNELS = 64
SAMPLES = 64
TICKS_PER_SAMPLE = 32
_HEADER_BYTES = 32
_ADC_BITS = 14


def unpack(frames: bytes | bytearray | memoryview) -> NDArray[np.int16]:
    """The ADC values of one frame, or of several of one source in a row, as [channel, sample]."""
    data = np.frombuffer(frames, np.uint8)
    if data.size % FRAME_BYTES:
        raise ValueError(f"{data.size} bytes are no whole number of {FRAME_BYTES}-byte frames")
    # Four values take seven bytes, which an eighth makes one word.
    packed = data.reshape(-1, FRAME_BYTES)[:, _HEADER_BYTES:].reshape(-1, 7)
    words = np.pad(packed, ((0, 0), (0, 1))).view("<u8")
    values = (words >> np.arange(0, 4 * _ADC_BITS, _ADC_BITS, dtype=np.uint64)) & np.uint64(2**_ADC_BITS - 1)
    return np.asarray(values, np.int16).reshape(-1, CHANNELS).T
