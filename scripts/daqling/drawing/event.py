"""Draws an event's waveforms with its hits."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from daqling import wib
from daqling._core import Error
from daqling.drawing.waveforms import Waveforms, drawable_packets, gather_waveforms, layouts_in
from daqling.offline_channels import offline_channels_of, with_frame_channels
from daqling.records import Event
from daqling.run import Run

_MOST_SOURCE_LABELS = 16
_TRACES = 4
_LONGEST_HIT_TICKS = 4096 * wib.TICKS_PER_SAMPLE


def draw_event(run: Run, event: Event, sources: list[int] | None = None) -> Figure:
    """All channels as an image with the hits on top, and below it the traces of the channels that saw the most."""
    groups = [(stream, group) for stream in run.streams.values() for group in stream["groups"]]
    layouts = layouts_in(event, (group for _, group in groups))
    if sources and (absent := set(sources) - set(layouts)):
        raise Error(f"event {event.number} has no WIB source {min(absent)}. It has {list(layouts)}")
    layouts = {source: layouts[source] for source in sources or layouts}
    if not (packets := drawable_packets(event, layouts)):
        raise Error(f"event {event.number} has no WIBEth or WIB2 packet, and those are what can be drawn")
    waveforms = gather_waveforms(packets, layouts)
    clock_hz = next(stream["clock_hz"] for stream, group in groups if group["format"]["name"] in wib.LAYOUTS)

    figure = Figure(figsize=(12, 8), dpi=110, layout="constrained")
    axes = figure.subplots(2, 2, height_ratios=[3, 1], width_ratios=[50, 1])
    axes[1, 0].sharex(axes[0, 0])
    axes[1, 1].set_axis_off()
    display = _Display(event, waveforms, clock_hz)
    for name in (name for name, stream in run.streams.items() if stream["content"] == "hits"):
        offline = offline_channels_of(name, run.topology, run.streams.get)
        hits = run.hits(name, start=waveforms.first_tick - _LONGEST_HIT_TICKS, end=waveforms.end_tick)
        display.add_hits(with_frame_channels(hits, offline))
        display.lacks_map |= offline == {}
    display.draw_image(figure, axes[0, 0], axes[0, 1])
    display.draw_traces(axes[1, 0])
    number = run.files[0].description["run"]
    figure.suptitle(f"Run {number}, event {event.number} at tick {event.timestamp}: {_verdict(event)}")
    return figure


def _verdict(event: Event) -> str:
    if event.complete:
        return "complete"
    reasons = ", ".join(sorted({reason.name.lower().replace("_", " ") for reason in event.reasons.values()}))
    return f"{'cut' if event.cut else 'incomplete'} ({reasons or 'its end is not in the file'})"


class _Display:
    """Times are microseconds from the event's own."""

    def __init__(self, event: Event, waveforms: Waveforms, clock_hz: float) -> None:
        self.event = event
        self.waveforms = waveforms
        self.tick = 1e6 / clock_hz
        self.sample = wib.TICKS_PER_SAMPLE * self.tick
        self.start = (waveforms.first_tick - event.timestamp) * self.tick
        self.end = (waveforms.end_tick - event.timestamp) * self.tick
        self.hit_rows = np.empty(0, np.int64)
        self.hit_starts = self.hit_ends = np.empty(0, np.float64)
        self.lacks_map = False

    def add_hits(self, hits: NDArray[np.void]) -> None:
        hits, rows = self.waveforms.place(hits)
        # Ticks are too large for a float, so they are subtracted first.
        starts = (hits["time_start"] - np.uint64(self.event.timestamp)).astype(np.int64) * self.tick
        ends = starts + hits["samples_over"] * self.sample
        shown = ends > self.start
        self.hit_rows = np.append(self.hit_rows, rows[shown])
        self.hit_starts = np.append(self.hit_starts, starts[shown])
        self.hit_ends = np.append(self.hit_ends, ends[shown])

    def draw_image(self, figure: Figure, axes: Axes, colour_axes: Axes) -> None:
        adc, sources = self.waveforms.adc, self.waveforms.sources
        reach = max(20.0, 0.7 * float(np.nanmax(np.abs(adc))))
        image = axes.imshow(
            adc,
            cmap=colormaps["RdBu_r"].with_extremes(bad="0.75"),
            vmin=-reach,
            vmax=reach,
            aspect="auto",
            origin="lower",
            extent=(self.start, self.end, -0.5, len(adc) - 0.5),
        )
        figure.colorbar(image, cax=colour_axes, label="ADC counts above the channel's median", extend="both")
        ends = np.concatenate([self.hit_starts, self.hit_ends])
        label = f"start and end of a hit ({len(self.hit_rows)})"
        if self.lacks_map:
            label += "; those with offline channels need the tpg's own output in the run"
        axes.scatter(ends, np.tile(self.hit_rows, 2), s=5, color="black", linewidths=0, label=label)
        axes.axvline(0, color="green", linewidth=1, label="decision")
        window = [(tick - self.event.timestamp) * self.tick for tick in self.event.window]
        axes.vlines(window, -0.5, len(adc) - 0.5, color="green", linewidth=1, linestyle=":", label="window")
        margin = (self.end - self.start) / 4
        axes.set_xlim(
            max(min(self.start, window[0]), self.start - margin), min(max(self.end, window[1]), self.end + margin)
        )
        axes.set_facecolor("0.75")

        step = -(-len(sources) // _MOST_SOURCE_LABELS)
        axes.set_yticks([edge - 0.5 for edge in self.waveforms.edges[:-1:step]], list(map(str, sources[::step])))
        axes.grid(axis="y", color="0.5", linewidth=0.5)
        axes.set_ylabel(f"source, with its {self.waveforms.channel_counts} channels upward from the line")
        axes.tick_params(labelbottom=False)
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, markerscale=2)

    def draw_traces(self, axes: Axes) -> None:
        adc = self.waveforms.adc
        peaks = np.nan_to_num(adc).max(axis=1)
        times = self.start + (np.arange(adc.shape[1]) + 0.5) * self.sample
        # The strongest of each quarter, as the four strongest of all are usually neighbours with the same pulse.
        for rows in np.array_split(np.arange(len(adc)), _TRACES):
            row = int(rows[np.argmax(peaks[rows])])
            source, channel = self.waveforms.channel_at(row)
            label = f"{source}, channel {channel}"
            (line,) = axes.plot(times, adc[row], linewidth=1, label=label)
            for start, end in zip(
                self.hit_starts[self.hit_rows == row], self.hit_ends[self.hit_rows == row], strict=True
            ):
                inside = (times >= start) & (times < end)
                axes.fill_between(times[inside], adc[row][inside], color=line.get_color(), alpha=0.3, linewidth=0)
        axes.set_xlabel("time from the decision (µs)")
        axes.set_ylabel("ADC counts; hits shaded")
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=_TRACES, frameon=False)
