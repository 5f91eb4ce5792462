"""What the displays show of sampled events, records and hits. Each is small, however large the data."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from daqling import wib
from daqling.drawing.waveforms import drawable_packets, gather_waveforms, layouts_in
from daqling.offline_channels import OfflineChannels, described_in, with_frame_channels
from daqling.records import Event, Kind, Record

_MOST_SAMPLES = 4_000_000
_MOST_PIXELS = (512, 1024)
_MOST_HITS = 1000
_MOST_BARS = 256
_DUMPED_BYTES = 256
_SPECTRUM_BINS = 128
_MOST_CHANNELS = 1024
WAVEFORM_COLOURS = ("#2166ac", "#92c5de", "#f7f7f7", "#f4a582", "#b2182b")
HIT_COLOURS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")


@dataclass
class Sample:
    """An event, or a few records in a row."""

    run: int
    time: float
    title: str
    is_whole: bool
    bytes_by_source: list[tuple[int, int]]
    dump: str
    """The start of the first payload."""
    waveforms: dict[str, Any] | None = None


@dataclass
class HitMap:
    run: int
    hits: int
    sources: list[int]
    channels: int
    most: int
    image: str
    """A PNG, as a data URL: a row for each source from the bottom, and a column for each channel."""
    spectrum: list[tuple[float, int]] = field(default_factory=list)
    """Hits by their peak, in ADC counts."""


def _png(shares: NDArray[np.floating[Any]], colours: Sequence[str]) -> str:
    """Shares from 0 to 1 take the colours, and NaN is left clear. The first row is at the bottom."""
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in colours])
    palette = [np.interp(np.linspace(0, 1, 255), np.linspace(0, 1, len(stops)), part) for part in stops.T]
    indices = np.nan_to_num(np.clip(shares[::-1], 0, 1) * 254 + 0.5, nan=255).astype(np.uint8)
    image = Image.fromarray(indices)
    image.putpalette(np.array(palette, np.uint8).T.tobytes() + bytes(3))
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1, transparency=255)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _shrink(adc: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each pixel keeps the sample that is furthest from 0, so that a thin track does not fade."""
    for axis, most in enumerate(_MOST_PIXELS):
        if adc.shape[axis] > most:
            starts = np.arange(most) * adc.shape[axis] // most
            high, low = np.fmax.reduceat(adc, starts, axis), np.fmin.reduceat(adc, starts, axis)
            adc = np.where(high >= -low, high, low)
    return adc


def _waveforms(event: Event, stream: dict[str, Any], offline: OfflineChannels | None) -> dict[str, Any] | None:
    layouts = layouts_in(event, stream["groups"])
    if not (packets := drawable_packets(event, layouts)):
        return None
    most_ticks = _MOST_SAMPLES // sum(layout.channels for layout in layouts.values()) * wib.TICKS_PER_SAMPLE
    first = min(packet.timestamp for packet in packets)
    shown = [packet for packet in packets if packet.timestamp <= first + most_ticks]
    waveforms = gather_waveforms(shown, layouts)
    adc, tick = waveforms.adc, 1e6 / stream["clock_hz"]
    reach = max(20, round(0.7 * float(np.nanmax(np.abs(adc)))))
    hits, rows = waveforms.place(with_frame_channels(event.hits[:_MOST_HITS], offline))
    # Ticks are too large for a float, so they are subtracted first.
    starts = (hits["time_start"] - np.uint64(event.timestamp)).astype(np.int64) * tick
    # Each source is one unit high, whatever its number of channels.
    heights = np.interp(rows + 0.5, waveforms.edges, range(len(waveforms.edges)))
    tallest = max(layout.channels for layout in layouts.values())
    stretches = [tallest // layout.channels for layout in layouts.values() for _ in range(layout.channels)]
    image = np.repeat(adc, stretches, axis=0) if max(stretches) > 1 else adc
    row = int(np.nan_to_num(adc).max(axis=1).argmax())
    source, channel = waveforms.channel_at(row)
    trace = np.nan_to_num(_shrink(adc[np.newaxis, row])[0])
    return {
        "image": _png(0.5 + _shrink(image) / (2 * reach), WAVEFORM_COLOURS),
        "reach": reach,
        "sources": waveforms.sources,
        "channels": waveforms.channel_counts,
        "start_us": (waveforms.first_tick - event.timestamp) * tick,
        "end_us": (waveforms.end_tick - event.timestamp) * tick,
        "is_shortened": len(shown) < len(packets),
        "hits": list(zip(starts.round(2).tolist(), heights.round(4).tolist(), strict=True)),
        "trace": tuple(trace.round().tolist()),
        "trace_of": f"source {source}, channel {channel}",
    }


def _dump(record: Record) -> str:
    data = bytes(record.payload[:_DUMPED_BYTES])
    heading = (
        f"source {record.source}, sequence {record.sequence}, tick {record.timestamp}, {len(record.payload)} bytes"
    )
    return "\n".join([heading, *(f"{at:04x}  {data[at : at + 32].hex(' ')}" for at in range(0, len(data), 32))])


def _sample(run: int, time: float, title: str, event: Event, waveforms: dict[str, Any] | None) -> Sample:
    records = event.fragments + event.hit_records
    sizes = Counter(dict.fromkeys(event.missing, 0))
    for record in records:
        sizes[record.source] += len(record.payload)
    bars = sorted(sizes.items())[:_MOST_BARS]
    dump = _dump(records[0]) if records else ""
    return Sample(run, time, title, event.complete or event.cut, bars, dump, waveforms)


def sample_of_event(
    run: int, time: float, event: Event, stream: dict[str, Any], offline: OfflineChannels | None
) -> Sample:
    missing = ", ".join(map(str, event.missing[:8])) + (", ..." if len(event.missing) > 8 else "")
    verdict = "complete" if event.complete else f"{'cut' if event.cut else 'INCOMPLETE'}, short of source {missing}"
    return _sample(run, time, f"Event {event.number}: {verdict}", event, _waveforms(event, stream, offline))


def sample_of_records(run: int, time: float, records: list[Record], stream: dict[str, Any]) -> Sample:
    fragments = [record for record in records if record.kind == Kind.FRAGMENT] or records
    first = min(record.timestamp for record in fragments)
    as_event = Event(0, first, (first, first), complete=True, fragments=fragments)
    return _sample(
        run, time, f"{len(fragments)} records from tick {first}", as_event, _waveforms(as_event, stream, None)
    )


class HitTally:
    """Counts hits by source and by the channel of its frames."""

    def __init__(self, run: int) -> None:
        self.run = run
        self._channels: dict[int, NDArray[np.int64]] = {}
        self._width = 0
        self._peaks = np.zeros(2**16, np.int64)

    def add(self, hits: NDArray[np.void], stream: dict[str, Any]) -> None:
        """`stream` is that of the module that found them."""
        self._peaks += np.bincount(hits["adc_peak"], minlength=len(self._peaks))
        hits = with_frame_channels(hits, described_in(stream))
        hits = hits[hits["channel"] < _MOST_CHANNELS]
        sources = np.unique(hits["source"]).tolist()
        # A source or a channel without a hit must show as empty.
        for group in stream["groups"]:
            self._add_rows(group["sources"])
            if layout := wib.LAYOUTS.get(group["format"]["name"]):
                self._width = max(self._width, layout.channels)
        self._add_rows(sources)
        for source in self._channels.keys() & sources:
            self._channels[source] += np.bincount(hits["channel"][hits["source"] == source], minlength=_MOST_CHANNELS)

    def _add_rows(self, sources: Sequence[int]) -> None:
        for source in sources:
            if source not in self._channels and len(self._channels) < _MOST_PIXELS[0]:
                self._channels[source] = np.zeros(_MOST_CHANNELS, np.int64)

    def picture(self) -> HitMap | None:
        total = int(self._peaks.sum())
        if total == 0 or not self._channels:
            return None
        sources = sorted(self._channels)
        counts = np.array([self._channels[source] for source in sources])
        channels = max(self._width, (int(np.flatnonzero(counts.any(axis=0)).max(initial=0)) // 8 + 1) * 8)
        counts, most = counts[:, :channels], max(1, int(counts.max()))
        image = _png(np.where(counts > 0, counts / most, np.nan), HIT_COLOURS)
        width = 2 ** (int(np.flatnonzero(self._peaks).max()) // _SPECTRUM_BINS).bit_length()
        bins = self._peaks[: width * _SPECTRUM_BINS].reshape(-1, width).sum(axis=1).tolist()
        spectrum = [((index + 0.5) * width, count) for index, count in enumerate(bins)]
        return HitMap(self.run, total, sources, channels, most, image, spectrum)
