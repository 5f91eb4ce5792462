"""Measures incast with the kernel's own TCP: through a lossless_switch, and through a Linux bridge."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from daqling.bench.switch.network import why_impossible
from daqling.bench.switch.traffic import seconds_on_link
from daqling.bench.switch.trials import CONNECTIONS, DEEP, Hub, Outcome, all_to_all, incast

Result = dict[str, Any]

_DEPTHS = (256, 1024, 4096, 8192)
_MOST_OVER_THE_LINK = 1.05
_LEAST_SHARE = 0.9
_HOSTS = 4
_COLLECTORS_PER_HOST = 3


def measure_switch(bits_per_second: float, plot: Path | None, *, quick: bool) -> Iterator[Result]:
    if reason := why_impossible():
        yield {"note": f"lossless_switch is left out: {reason}."}
        return
    on_link = seconds_on_link(CONNECTIONS, bits_per_second)
    yield {
        "work": f"{CONNECTIONS} x 128 KiB on a link of {bits_per_second / 1e6:g} Mb/s",
        "figures": {"ms": 1000 * on_link},
    }
    deep = incast(Hub.SWITCH, bits_per_second, DEEP, 1 if quick else 30)
    in_time = statistics.mean(deep.seconds[0]) <= _MOST_OVER_THE_LINK * on_link
    yield {
        **_of_incast(Hub.SWITCH, DEEP, deep),
        "goal": "none lost or sent again, within 5% of the link",
        "met": in_time and deep.lost == deep.retransmitted == 0,
    }

    events = 1 if quick else 10
    sweep: dict[Hub, dict[int, Outcome]] = {Hub.SWITCH: {DEEP: deep}, Hub.BRIDGE: {}}
    for depth in _DEPTHS[:1] if quick else (*_DEPTHS, DEEP):
        for hub, outcomes in sweep.items():
            if depth not in outcomes:
                outcomes[depth] = incast(hub, bits_per_second, depth, events)
                yield _of_incast(hub, depth, outcomes[depth])
    if plot:
        _draw(sweep, on_link, bits_per_second, plot)
        yield {"note": f"Drew collection time against queue depth to {plot}"}
    for hub, depth in () if quick else ((Hub.SWITCH, DEEP), (Hub.BRIDGE, _DEPTHS[0])):
        yield _of_incast(hub, depth, incast(hub, bits_per_second, depth, events, open_window=False), ", stock TCP")

    each = bits_per_second / (_HOSTS * _COLLECTORS_PER_HOST)
    for limit in (each,) if quick else (each, None):
        yield _of_all_to_all(limit, all_to_all(_HOSTS, _COLLECTORS_PER_HOST, limit, 0.1 if quick else 4))


def _draw(sweep: dict[Hub, dict[int, Outcome]], on_link: float, bits_per_second: float, file: Path) -> None:
    from daqling.bench.switch.plot import Point, draw  # Matplotlib is slow to load.

    points = {
        hub: [Point(depth, *_times(each), each.lost / each.events) for depth, each in outcomes.items()]
        for hub, outcomes in sweep.items()
    }
    draw(points, on_link, bits_per_second).savefig(file)


def _times(outcome: Outcome) -> tuple[float, float]:
    """The mean and the worst, in milliseconds."""
    (seconds,) = outcome.seconds
    return 1000 * statistics.mean(seconds), 1000 * max(seconds)


def _of_incast(hub: Hub, depth: int, outcome: Outcome, remark: str = "") -> Result:
    mean, worst = _times(outcome)
    return {"work": f"{hub}, {depth} deep{remark}", "figures": {"ms": mean, "ms at worst": worst} | _losses(outcome)}


def _of_all_to_all(limit: float | None, outcome: Outcome) -> Result:
    megabits = seconds_on_link(_HOSTS - 1, bits_per_second=1e6)
    rates = [megabits / statistics.mean(seconds) for seconds in outcome.seconds]
    return {
        "work": f"all to all, {len(rates)} collectors" + (f" of {limit / 1e6:.3g} Mb/s" if limit else ", no limit"),
        "figures": {"Mb/s each": statistics.mean(rates), "Mb/s at worst": min(rates)} | _losses(outcome),
        "goal": "none lost, the slowest within 10% of the mean",
        "met": outcome.lost == 0 and min(rates) >= _LEAST_SHARE * statistics.mean(rates),
    }


def _losses(outcome: Outcome) -> dict[str, float]:
    return {"lost": outcome.lost, "sent again": outcome.retransmitted, "timeouts": outcome.timeouts}
