"""An event's WIB packets as one array."""

import bisect
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daqling import wib
from daqling._core import Error
from daqling.records import Event, Flag, Record

_MOST_SAMPLES = 40_000_000


@dataclass
class Waveforms:
    """An event's samples on one grid, less each channel's median. Where there is no packet they are NaN."""

    sources: list[int]
    """In rising order."""
    edges: list[int]
    """The first row of each source, and then the number of rows."""
    first_tick: int
    adc: NDArray[np.float32]
    """[row, sample]"""

    @property
    def end_tick(self) -> int:
        return self.first_tick + int(self.adc.shape[1]) * wib.TICKS_PER_SAMPLE

    @property
    def channel_counts(self) -> str:
        return " or ".join(map(str, np.unique(np.diff(self.edges))))

    def channel_at(self, row: int) -> tuple[int, int]:
        """The source, and the channel within it."""
        place = bisect.bisect_right(self.edges, row) - 1
        return self.sources[place], row - self.edges[place]

    def place(self, hits: NDArray[np.void]) -> tuple[NDArray[np.void], NDArray[np.int64]]:
        """Those of the hits that are of these sources, and their rows."""
        hits = hits[np.isin(hits["source"], self.sources)]
        places = np.searchsorted(self.sources, hits["source"])
        if np.any(hits["channel"] >= np.diff(self.edges)[places]):
            return hits[:0], places[:0]  # They were found in an earlier run, with a map that is not known.
        return hits, np.array(self.edges)[places] + hits["channel"]


def layouts_in(event: Event, groups: Iterable[dict[str, Any]]) -> dict[int, wib.Layout]:
    """Of each source of the event that gives WIB packets, missing or not. `groups` are those of its stream."""
    formats = [(wib.LAYOUTS.get(group["format"]["name"]), group["sources"]) for group in groups]
    declared = {source: layout for layout, sources in formats for source in sources}
    # A reader that learns its sources declares none. Each layout has a size of its own.
    by_size = {layout.packet_bytes: layout for layout, sources in formats if layout and not sources}
    found = {source: declared.get(source) for source in event.missing}
    for fragment in event.fragments:
        if layout := declared.get(fragment.source, by_size.get(len(fragment.payload))):
            found[fragment.source] = layout
    return {source: layout for source, layout in sorted(found.items()) if layout}


def drawable_packets(event: Event, layouts: dict[int, wib.Layout]) -> list[Record]:
    return [
        fragment
        for fragment in event.fragments
        if fragment.source in layouts
        and len(fragment.payload) == layouts[fragment.source].packet_bytes
        and not fragment.flags & Flag.DUPLICATE
    ]


def gather_waveforms(packets: list[Record], layouts: dict[int, wib.Layout]) -> Waveforms:
    """There must be a packet. Each source in `layouts` gets its rows."""
    sources = sorted(layouts)
    edges = [0, *itertools.accumulate(layouts[source].channels for source in sources)]
    first = min(packet.timestamp for packet in packets)
    starts = [(packet.timestamp - first) // wib.TICKS_PER_SAMPLE for packet in packets]
    columns = max(start + layouts[packet.source].samples for start, packet in zip(starts, packets, strict=True))
    if edges[-1] * columns > _MOST_SAMPLES:
        raise Error(f"the event has more than {_MOST_SAMPLES} samples to draw. Pick some with --source")
    adc = np.full((edges[-1], columns), np.nan, np.float32)
    rows = dict(zip(sources, np.split(adc, edges[1:-1]), strict=True))
    for start, packet in zip(starts, packets, strict=True):
        layout = layouts[packet.source]
        rows[packet.source][:, start : start + layout.samples] = layout.unpack(packet.payload)
    for source in {packet.source for packet in packets}:
        own = rows[source]
        # A packet has all channels, so gaps are whole columns. This is several times as fast as `nanmedian`.
        own -= np.median(own[:, ~np.isnan(own[0])], axis=1, keepdims=True)
    return Waveforms(sources, edges, first, adc)
