"""DUNE's WIBEth frames: 64 channels by 64 samples of 14 bits. `daqling.wib` has the other formats too."""

import numpy as np
from numpy.typing import NDArray

from daqling import wib

_LAYOUT = wib.LAYOUTS["wibeth"]
FRAME_BYTES = _LAYOUT.packet_bytes
CHANNELS = _LAYOUT.channels
SAMPLES = _LAYOUT.samples
TICKS_PER_SAMPLE = wib.TICKS_PER_SAMPLE


def unpack(frames: bytes | bytearray | memoryview) -> NDArray[np.int16]:
    """The ADC values of one frame, or of several of one source in a row, as [channel, sample]."""
    return _LAYOUT.unpack(frames)
