"""The experiments of the switch's benchmark. Each has a network of its own."""

import contextlib
import json
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from daqling import _core
from daqling.bench.switch.network import Star
from daqling.bench.switch.traffic import FRAGMENT_BYTES, SEGMENTS_OF_A_FRAGMENT, Collector, collect
from daqling.local_system import LocalSystem

SERVER_HOSTS = 11
CONNECTIONS = 110
DEEP = 16384
_PAPERS_RATE = 780e6
_BURST_BYTES = 64 << 10
_FRAME_BYTES = 1514


class Hub(StrEnum):
    SWITCH = "lossless_switch"
    BRIDGE = "Linux bridge"


@dataclass
class Outcome:
    seconds: list[list[float]] = field(default_factory=list)
    """By collector and event."""
    events: int = 0
    """Those that the counts below are of."""
    lost: int = 0
    """Segments that one host's kernel sent, and no other's received."""
    retransmitted: int = 0
    timeouts: int = 0


def incast(hub: Hub, bits_per_second: float, depth: int, events: int, *, open_window: bool = True) -> Outcome:
    """Host 0 collects from all the others. A first event counts for the losses, but is not timed."""
    with contextlib.ExitStack() as stack:
        star = Star(stack, 1 + SERVER_HOSTS)
        _set_up_hosts(star, hub, open_window, bits_per_second)
        if hub is Hub.SWITCH:
            stack.enter_context(_switch(star, rate=f"{bits_per_second} b/s", depth=depth, spare_queues=1))
        else:
            _bridge(star, bits_per_second, depth)
        collector = Collector(stack, star, 0, star.address(0), [1 + n % SERVER_HOSTS for n in range(CONNECTIONS)])
        with _counting(star) as outcome:
            collect([collector], lambda each: len(each.seconds) <= events)
        outcome.seconds, outcome.events = [collector.seconds[1:]], len(collector.seconds)
        return outcome


def all_to_all(hosts: int, per_host: int, bits_per_second: float | None, seconds: float) -> Outcome:
    """Each host has several collectors, which collect from every other host. The rate is that of each collector."""
    with contextlib.ExitStack() as stack:
        star = Star(stack, hosts, per_host)
        _set_up_hosts(
            star,
            Hub.SWITCH,
            open_window=True,
            bits_per_second=len(star.hosts) * per_host * (bits_per_second or _PAPERS_RATE),
        )
        rate = f"{bits_per_second} b/s" if bits_per_second else "max"
        stack.enter_context(_switch(star, rate=rate, depth=4096, spare_queues=hosts * per_host))
        collectors = [
            Collector(stack, star, host, star.address(host, which), [n for n in range(hosts) if n != host])
            for host in range(hosts)
            for which in range(per_host)
        ]
        with _counting(star) as outcome:
            end = time.monotonic() + seconds
            collect(collectors, lambda _: time.monotonic() < end)
        outcome.seconds = [collector.seconds for collector in collectors]
        outcome.events = sum(map(len, outcome.seconds))
        return outcome


def _set_up_hosts(star: Star, hub: Hub, open_window: bool, bits_per_second: float) -> None:
    """With `open_window`, TCP sends a whole fragment at once, and sends nothing again unless it has a sign of loss."""
    # On a slower link everything takes longer, and TCP would take the wait in a queue for a loss.
    timeout = f"rto_min {200 * _PAPERS_RATE / bits_per_second:.0f}ms" if bits_per_second < _PAPERS_RATE else ""
    for n, host in enumerate(star.hosts):
        for buffers in ("tcp_rmem", "tcp_wmem"):
            host.set(f"ipv4/{buffers}", f"4096 {8 * FRAGMENT_BYTES} {32 * FRAGMENT_BYTES}")
        way = f"via 10.0.{n}.1" if hub is Hub.SWITCH else "dev eth0"
        window = ""
        if open_window:
            host.set("ipv4/tcp_early_retrans", "0")
            window = f"initcwnd {2 * SEGMENTS_OF_A_FRAGMENT} initrwnd {2 * SEGMENTS_OF_A_FRAGMENT}"
        host.sh(f"ip route replace default {way} congctl cubic {window} {timeout}")


@contextlib.contextmanager
def _switch(star: Star, **settings: object) -> Iterator[None]:
    settings = {"ports": star.switch_ports(), "rate_burst": _BURST_BYTES, **settings}
    with tempfile.TemporaryDirectory(prefix="daq-bench-") as folder, contextlib.ExitStack() as stack:
        topology = Path(folder, "switch.json")
        topology.write_text(json.dumps({"modules": {"switch": {"type": "lossless_switch", "settings": settings}}}))
        with star.hub.entered():
            system = stack.enter_context(LocalSystem(_core.Plan(topology, []), Path(folder)))
        system.controller.start()
        yield
        system.controller.stop()
        if (report := system.report()) and report["status"] == "failed":
            raise _core.Error(f"the switch failed: {'; '.join(report['problems'])}")


def _bridge(star: Star, bits_per_second: float, depth: int) -> None:
    ports = "; ".join(f"ip link set port{n} master bridge0" for n in range(len(star.hosts)))
    limit = f"rate {bits_per_second:.0f}bit burst {_BURST_BYTES} limit {depth * _FRAME_BYTES} overhead 24"
    star.hub.sh(f"ip link add bridge0 up type bridge; {ports}; tc qdisc add dev port0 root tbf {limit}")


@contextlib.contextmanager
def _counting(star: Star) -> Iterator[Outcome]:
    """By the hosts' kernels, which see a loss wherever it was."""
    outcome = Outcome()
    yield outcome
    counts = star.settled_tcp_counts()
    outcome.lost = counts["OutSegs"] + counts["RetransSegs"] - counts["InSegs"]
    outcome.retransmitted = counts["RetransSegs"]
    outcome.timeouts = counts["TCPTimeouts"]
