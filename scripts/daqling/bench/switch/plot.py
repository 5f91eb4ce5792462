"""Draws collection time, and loss, against the depth of the collector's queue."""

from typing import NamedTuple

from matplotlib.figure import Figure

from daqling.bench.switch.traffic import SEGMENTS_OF_A_FRAGMENT
from daqling.bench.switch.trials import CONNECTIONS, Hub


class Point(NamedTuple):
    depth: int
    mean_ms: float
    worst_ms: float
    lost_per_event: float


def draw(sweep: dict[Hub, list[Point]], seconds_on_link: float, bits_per_second: float) -> Figure:
    figure = Figure(figsize=(7, 5.5), layout="constrained")
    times, losses = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    for (hub, points), marker in zip(sweep.items(), "os", strict=True):
        depths, means, worst, lost = zip(*sorted(points), strict=True)
        (line,) = times.plot(depths, means, marker=marker, label=hub)
        times.fill_between(depths, means, worst, color=line.get_color(), alpha=0.15)
        losses.plot(depths, lost, marker=marker)
    times.axhline(1000 * seconds_on_link, color="black", linestyle="--", linewidth=1, label="the bytes on the link")
    for axes in (times, losses):
        axes.axvline(CONNECTIONS * SEGMENTS_OF_A_FRAGMENT, color="grey", linestyle=":", label="packets in an event")
        axes.grid(alpha=0.3)
    times.set_title(f"{CONNECTIONS} connections answer one collector with 128 KiB, at {bits_per_second / 1e6:g} Mb/s")
    times.set_ylabel("collection time (ms): mean to worst")
    times.set_ylim(bottom=0)
    figure.legend(*times.get_legend_handles_labels(), loc="outside lower center", ncols=4, fontsize="small")
    losses.set_ylabel("lost per event")
    losses.set_xlabel("queue depth (packets)")
    losses.set_xscale("log")
    ticks = sorted(point.depth for point in sweep[Hub.SWITCH])
    losses.set_xticks(ticks, list(map(str, ticks)))
    losses.minorticks_off()
    return figure
