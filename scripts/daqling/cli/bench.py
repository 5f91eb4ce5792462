import json
import statistics
import subprocess
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from daqling import _core
from daqling.bench.hosts import measure_hosts
from daqling.bench.in_line import measure_in_line
from daqling.bench.page import measure_page
from daqling.bench.soak import measure_soak
from daqling.bench.startup import measure_startup
from daqling.bench.switch import measure_switch
from daqling.bench.system import measure_chain, measure_idle_cpu
from daqling.cli.terminal import JsonOption, install_missing_parts, refuse, say

Result = dict[str, Any]


class Part(StrEnum):
    RING = "ring"
    BUILDER = "builder"
    TPG = "tpg"
    HISTOGRAM = "histogram"
    INLINE = "inline"
    RECORDER = "recorder"
    UDP = "udp"
    XDP = "xdp"
    DPDK = "dpdk"
    LINK = "link"
    HOSTS = "hosts"
    SWITCH = "switch"
    SYSTEM = "system"
    PAGE = "page"
    STARTUP = "startup"
    SOAK = "soak"


def bench(
    parts: Annotated[list[Part] | None, typer.Argument(help="What to measure. Default: all but soak.")] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="One short round: a check that it works, not a figure.")
    ] = False,
    tpg_peer: Annotated[
        Path | None,
        typer.Option(
            metavar="PROGRAM", exists=True, dir_okay=False, help="Another hit finder, to run on the same frames."
        ),
    ] = None,
    directory: Annotated[
        Path,
        typer.Option(
            metavar="DIR", exists=True, file_okay=False, help="A folder on the disk for the recorder and the soak."
        ),
    ] = Path(),
    link_mbps: Annotated[
        int, typer.Option(metavar="N", min=50, max=100_000, help="The collector's link behind the switch, in Mb/s.")
    ] = 780,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Draw the switch's collection time against queue depth."),
    ] = None,
    minutes: Annotated[float, typer.Option(metavar="N", min=0.01, max=1e6, help="How long the soak runs.")] = 30,
    as_json: JsonOption = False,
) -> None:
    """Measure this machine: the parts against their peers, and a whole system. It takes a few minutes."""
    parts = parts or [part for part in Part if part is not Part.SOAK]
    if plot and (plot.suffix.lower() not in (".png", ".pdf", ".svg") or not plot.parent.is_dir()):
        refuse(f"{plot} must end in .png, .pdf or .svg, and be in a folder that exists.")
    if plot and Part.SWITCH not in parts:
        refuse("--plot is for the part `switch`.")
    missing = {part: reason for part in parts if (reason := _why_missing(part))}
    install_missing_parts(" ".join(missing.values()))
    results = []
    for part in parts:
        if part in missing:
            measured: Iterable[Result] = [{"note": missing[part]}]
        elif part is Part.SWITCH:
            measured = measure_switch(link_mbps * 1e6, plot, quick=quick)
        elif part is Part.SOAK:
            measured = measure_soak(1 if quick else 60 * minutes, directory)
        else:
            measured = _measure(part, quick, tpg_peer, directory)
        for result in measured:
            results.append(result)
            if not as_json:
                _print(result)
    if as_json:
        say(json.dumps(results, indent=2))


def _why_missing(part: Part) -> str | None:
    try:
        if part in (Part.XDP, Part.DPDK):
            _core.describe_module_type(f"{part}_reader")
        if part is Part.SWITCH:
            _core.describe_module_type("lossless_switch")
    except _core.Error as error:
        return f"Left out, as {error}"
    return None


def _measure(part: Part, quick: bool, tpg_peer: Path | None, directory: Path) -> Iterator[Result]:
    if part is Part.STARTUP:
        return measure_startup(quick)
    if part is Part.HOSTS:
        return measure_hosts(quick)
    if part is Part.PAGE:
        return measure_page(quick)
    if part is Part.INLINE:
        return measure_in_line(1 if quick else 5, 0.05 if quick else 1.5, with_dpdk=not _why_missing(Part.DPDK))
    if part is Part.SYSTEM:
        return _measure_system(quick, tpg_peer)
    return _run_program(part, quick, tpg_peer, directory)


def _run_program(part: str, quick: bool, tpg_peer: Path | None, directory: Path) -> Iterator[Result]:
    effort = ["1", "0.05"] if quick else ["9", "0.25"]
    command = [
        str(_core.installation_prefix() / "bin/daq-bench"),
        part,
        *effort,
        str(tpg_peer.resolve() if tpg_peer else ""),
        str(directory.resolve()),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield from map(json.loads, process.stdout or [])
    if process.returncode != 0:
        raise _core.Error(f"the benchmark of {part} failed")


def _measure_system(quick: bool, tpg_peer: Path | None) -> Iterator[Result]:
    seconds = 1 if quick else 5
    chains = []
    peer_rates = []
    for _ in range(1 if quick else 5):
        chains.append(measure_chain(seconds))
        if tpg_peer:
            peer_rates += [turn["rate"] for turn in _run_program("tpg-peer", quick, tpg_peer, Path())]
    yield {
        "work": "emulator to recorder, 40 streams",
        "rate": statistics.median(chain.gigabits_per_second for chain in chains),
        "unit": "Gb/s",
        "baselines": [{"name": f"{tpg_peer.name} on one core", "rate": statistics.median(peer_rates), "target": 3}]
        if tpg_peer
        else [],
    }
    chain = max(chains, key=lambda each: each.late_node_bytes)
    for when, size in ((seconds / 10, chain.early_node_bytes), (seconds, chain.late_node_bytes)):
        yield {"work": f"a node beside its rings, at {when:g} s", "cost": size / 1e6, "unit": "MB", "limit": 50}
    yield {
        "work": "an idle run of six modules",
        "cost": 100 * measure_idle_cpu(seconds),
        "unit": "% of a core",
        "limit": 1,
    }


def _print(result: Result) -> None:
    if "note" in result:
        say(result["note"] + "\n", "dim")
    elif "cost" in result and result["limit"] is None:
        say(f"{result['work']:44}{result['cost']:8.2f} {result['unit']}")
    elif "figures" in result:
        figures = ", ".join(f"{round(figure, 1)} {unit}" for unit, figure in result["figures"].items())
        say(f"{result['work']:44}{figures}", "bold" if "goal" in result else "")
        if "goal" in result:
            _print_judged("", f"target {result['goal']}", result["met"])
    elif "cost" in result:
        _print_judged(
            f"{result['work']:44}{result['cost']:8.2f} {result['unit']:13}",
            f"limit {result['limit']}",
            result["cost"] < result["limit"],
        )
    else:
        say(f"{result['work']:44}{result['rate']:8.1f} {result['unit']}", "bold")
        for baseline in result["baselines"]:
            ratio = result["rate"] / baseline["rate"]
            line = f"  against {baseline['name']:34}{baseline['rate']:8.1f} {result['unit']:8}{ratio:7.2f}x"
            if baseline["target"] is None:
                say(line)
            else:
                _print_judged(line, f"target {baseline['target']}x", ratio >= baseline["target"])


def _print_judged(line: str, goal: str, met: bool) -> None:
    say(f"{line}  {goal}: {'met' if met else 'MISSED'}", "green" if met else "red")
