"""DUNE's WIBEth frames: 64 channels by 64 samples of 14 bits. `daqling.wib` has the other formats too."""

import numpy as np
from numpy.typing import NDArray

from daqling import wib


def unpack(frames: bytes | bytearray | memoryview) -> NDArray[np.int16]:
    """The ADC values of one frame, or of several of one source in a row, as [channel, sample]."""
    return wib.LAYOUTS["wibeth"].unpack(frames)
