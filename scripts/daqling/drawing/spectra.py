"""Draws a histogram's table, and the monitoring plots of modules."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from daqling._core import Error
from daqling.histograms import Snapshot

_MOST_BINS = 1024
_MOST_ROWS = 2048
_MOST_CLASSES_NAMED = 16
_CELLS_AT_ONCE = 1 << 24
_MOST_PLOTS = 36
_COLUMNS = 3
_MOST_MARKERS = 32


@dataclass
class Projections:
    """The sums of a table over some of its channels. Neighbouring bins, and channels, are added up to fit a picture."""

    channels: range
    bin_starts: NDArray[np.int64]
    row_height: int
    """How many channels make a row."""
    by_class: NDArray[np.uint64]
    """[class, group of bins]"""
    by_row: NDArray[np.uint64]
    """[row, group of bins]"""
    per_channel: NDArray[np.uint64]


def project(snapshot: Snapshot, channels: range | None = None) -> Projections:
    """Goes through the table a stretch at a time, so that it is never in memory whole."""
    count, classes, bins = snapshot.shape
    channels = range(count) if channels is None else channels
    if not 0 <= channels.start < channels.stop <= count:
        raise Error(f"the table has the channels 0 to {count - 1}")
    starts = np.arange(0, bins, math.ceil(bins / _MOST_BINS))
    height = math.ceil(len(channels) / _MOST_ROWS)
    by_class = np.zeros((classes, len(starts)), np.uint64)
    by_row = np.zeros((math.ceil(len(channels) / height), len(starts)), np.uint64)
    per_channel = np.zeros(len(channels), np.uint64)
    step = max(1, _CELLS_AT_ONCE // (classes * bins))
    for first in range(0, len(channels), step):
        block = np.add.reduceat(snapshot.counts(channels[first : first + step]), starts, axis=2, dtype=np.uint64)
        by_class += block.sum(axis=0)
        np.add.at(by_row, np.arange(first, first + len(block)) // height, block.sum(axis=1))
        per_channel[first : first + step] = block.sum(axis=(1, 2))
    return Projections(channels, starts, height, by_class, by_row, per_channel)


def draw_spectra(snapshot: Snapshot, details: dict[str, Any], title: str, channels: range | None = None) -> Figure:
    """Each class's spectrum, and below it that of each channel as an image. `details` are those of its stream."""
    sums = project(snapshot, channels)
    bins, channels = snapshot.shape[2], sums.channels
    low, high = details.get("range", (0, bins))
    edges = low + np.append(sums.bin_starts, bins) * ((high - low) / bins)
    group = int(np.append(sums.bin_starts, bins)[1])
    counts_label = "counts" if group == 1 else f"counts in {group} bins"

    figure = Figure(figsize=(12, 8), dpi=110, layout="constrained")
    (spectra, corner), (image, totals) = figure.subplots(2, 2, width_ratios=[6, 1], sharex="col")
    corner.set_axis_off()
    for category, counts in enumerate(sums.by_class):
        spectra.stairs(counts, edges, label=f"class {category}" if counts.any() else None)
    if 1 < len(sums.by_class) <= _MOST_CLASSES_NAMED and sums.by_class.any():
        corner.legend(*spectra.get_legend_handles_labels(), loc="upper left", frameon=False)
    most = max(int(sums.by_class.max()), 1)
    spectra.set_ylim(0.5, 2 * most)
    spectra.set_yscale("log")
    which = f"channel {channels[0]}" if len(channels) == 1 else f"channels {channels[0]} to {channels[-1]}"
    spectra.set_ylabel(f"{counts_label}, {which}")
    _draw_channels(figure, image, totals, sums, edges, counts_label)
    image.set_xlabel(details.get("label", "bin"), parse_math=False)
    filled = np.flatnonzero(sums.by_class.any(axis=0))
    if len(filled):
        image.set_xlim(edges[0], min(edges[-1], edges[0] + 1.05 * (edges[filled[-1] + 1] - edges[0])))
    state = "final table" if snapshot.final else f"snapshot {snapshot.number}, at {snapshot.seconds:.4g} s"
    figure.suptitle(f"{title}: {state}, {int(sums.per_channel.sum()):,} counts", parse_math=False)
    return figure


def _draw_channels(
    figure: Figure, image: Axes, totals: Axes, sums: Projections, edges: NDArray[np.float64], counts_label: str
) -> None:
    channel_edges = np.arange(sums.channels.start, sums.channels.stop + 1) - 0.5
    mesh = image.pcolormesh(
        edges,
        np.append(channel_edges[: -1 : sums.row_height], channel_edges[-1]),
        np.ma.masked_equal(sums.by_row, 0),
        norm=LogNorm(1, max(int(sums.by_row.max()), 10)),
        cmap=colormaps["viridis"],
        rasterized=True,
    )
    figure.colorbar(mesh, ax=image, location="bottom", aspect=60, label=f"{counts_label}, all classes")
    image.set_ylabel("channel")
    image.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    totals.sharey(image)
    totals.stairs(sums.per_channel, channel_edges, orientation="horizontal", fill=True, color="0.5")
    totals.set_xlabel("counts per channel")
    totals.xaxis.set_major_locator(MaxNLocator(2))
    totals.tick_params(labelleft=False)
    image.set_ylim(channel_edges[0], channel_edges[-1])


def draw_plots(plots: dict[str, dict[str, dict[str, Any]]], title: str) -> Figure:
    """A panel for each plot of each module."""
    panels = [(f"{module}: {name}", plot) for module, own in plots.items() for name, plot in own.items()]
    if len(panels) > _MOST_PLOTS:
        raise Error(f"{len(panels)} plots are too many for one picture. Pick a --module of: {', '.join(plots)}")
    columns = min(len(panels), _COLUMNS)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(max(8, 5 * columns), 0.5 + 3.5 * rows), dpi=110, layout="constrained")
    for index, (name, plot) in enumerate(panels):
        axes = figure.add_subplot(rows, columns, index + 1)
        marker = "." if len(plot["x"]) <= _MOST_MARKERS else None
        axes.plot(plot["x"], plot["y"], drawstyle="steps-post", linewidth=1, marker=marker)
        if len(plot["y"]) and plot["y"].min() >= 0:
            axes.set_ylim(0, 1.1 * plot["y"].max() or 1)
        axes.set_title(name, parse_math=False)
        axes.set_xlabel(plot["x_label"], parse_math=False)
        axes.set_ylabel(plot["y_label"], parse_math=False)
    figure.suptitle(title, parse_math=False)
    return figure
