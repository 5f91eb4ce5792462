"""An event's WIBEth frames as one array."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from daqling import wibeth
from daqling._core import Error
from daqling.records import Event, Flag

_MOST_SAMPLES = 40_000_000


@dataclass
class Waveforms:
    """An event's samples on one grid, less each channel's median. Where there is no frame they are NaN."""

    sources: list[int]
    first_tick: int
    adc: NDArray[np.float32]
    """[64 x the source's place in `sources` + channel, sample]"""

    @property
    def end_tick(self) -> int:
        return self.first_tick + int(self.adc.shape[1]) * wibeth.TICKS_PER_SAMPLE


def gather_waveforms(event: Event, sources: list[int]) -> Waveforms:
    frames = [
        fragment
        for fragment in event.fragments
        if fragment.source in sources
        and len(fragment.payload) == wibeth.FRAME_BYTES
        and not fragment.flags & Flag.DUPLICATE
    ]
    if not frames:
        raise Error(f"event {event.number} has no WIBEth frame, and those are what can be drawn")
    first = min(frame.timestamp for frame in frames)
    columns = (max(frame.timestamp for frame in frames) - first) // wibeth.TICKS_PER_SAMPLE + wibeth.SAMPLES
    if len(sources) * wibeth.CHANNELS * columns > _MOST_SAMPLES:
        raise Error(f"event {event.number} has more than {_MOST_SAMPLES} samples to draw. Pick some with --source")
    adc = np.full((len(sources), wibeth.CHANNELS, columns), np.nan, np.float32)
    places = {source: place for place, source in enumerate(sources)}
    for frame in frames:
        column = (frame.timestamp - first) // wibeth.TICKS_PER_SAMPLE
        adc[places[frame.source], :, column : column + wibeth.SAMPLES] = wibeth.unpack(frame.payload)
    for source in {frame.source for frame in frames}:
        own = adc[places[source]]
        # A frame has all channels, so gaps are whole columns. This is several times as fast as `nanmedian`.
        own -= np.median(own[:, ~np.isnan(own[0])], axis=1, keepdims=True)
    return Waveforms(sources, first, adc.reshape(-1, columns))
