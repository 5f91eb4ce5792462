"""Draws collection time, and loss, against the depth of the collector's queue."""

import statistics

from matplotlib.figure import Figure

from daqling.switch_bench.traffic import SEGMENTS_OF_A_FRAGMENT
from daqling.switch_bench.trials import CONNECTIONS, Hub, Outcome


def draw(sweep: dict[Hub, dict[int, Outcome]], seconds_on_link: float, bits_per_second: float) -> Figure:
    figure = Figure(figsize=(7, 5.5), layout="constrained")
    times, losses = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    for (hub, outcomes), marker in zip(sweep.items(), "os", strict=True):
        depths = sorted(outcomes)
        events = [[1000 * each for each in outcomes[depth].seconds[0]] for depth in depths]
        (line,) = times.plot(depths, list(map(statistics.mean, events)), marker=marker, label=hub)
        times.fill_between(depths, list(map(min, events)), list(map(max, events)), color=line.get_color(), alpha=0.15)
        losses.plot(depths, [outcomes[depth].lost / outcomes[depth].events for depth in depths], marker=marker)
    times.axhline(1000 * seconds_on_link, color="black", linestyle="--", linewidth=1, label="the bytes on the link")
    for axes in (times, losses):
        axes.axvline(CONNECTIONS * SEGMENTS_OF_A_FRAGMENT, color="grey", linestyle=":", label="packets in an event")
        axes.grid(alpha=0.3)
    times.set_title(f"{CONNECTIONS} connections answer one collector with 128 KiB, at {bits_per_second / 1e6:g} Mb/s")
    times.set_ylabel("collection time (ms): mean and range")
    times.set_ylim(bottom=0)
    figure.legend(*times.get_legend_handles_labels(), loc="outside lower center", ncols=4, fontsize="small")
    losses.set_ylabel("packets lost per event")
    losses.set_xlabel("queue depth (packets)")
    losses.set_xscale("log")
    ticks = sorted(sweep[Hub.SWITCH])
    losses.set_xticks(ticks, list(map(str, ticks)))
    losses.minorticks_off()
    return figure
