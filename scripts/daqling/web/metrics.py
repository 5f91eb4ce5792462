"""A status as Prometheus metrics. docs/interfaces.md lists them."""

from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from daqling.hosts.names import link_end
from daqling.web.history import Status

_STATES = ("booted", "ready", "running", "paused", "error")
_HOST_STATES = ("up", "away", "lost")
_VERDICTS = ("clean", "lossy", "failed")
_STANDARD = ("records_in", "bytes_in", "records_out", "bytes_out", "cpu_seconds")
_HELP = {
    "state": "1 for the state that the system is in.",
    "verdict": "1 for the verdict on the run so far, else on the last.",
    "run": "The number of the run, else of the last.",
    "alarms": "How many alarms are active.",
    "alarm": "1 while the alarm is active.",
    "module_failed": "1 if the module has failed.",
    "module_bottleneck": "1 if the module holds the others back.",
    "module_counter": "A counter or gauge of the module's own.",
    "module_losses_total": "What makes the run lossy, by kind.",
    "link_fill_ratio": "How much of the producer's ring the consumer holds.",
    "link_records_total": "Records that were written, read or skipped.",
    "source_packets_total": "Packets that were received, duplicate or reordered, and resyncs.",
    "source_lost_packets": "Packets that are missing. It falls when a late one fills a gap.",
    "module_host": "1 for the host that the module is on.",
    "host_state": "1 for the state that the host is in.",
    "host_clock_offset_seconds": "How far the host's clock is ahead of the controller's, at least.",
    "crossing_records_total": "Records that were sent to another host, and received there.",
    "crossing_bytes_total": "Payload bytes that were received from another host.",
    "crossing_queue_fill_ratio": "How full the queue of a link between hosts is.",
    "crossing_resent_batches_total": "Batches that were sent again after a broken connection.",
    "crossing_bottleneck": "1 if the link between hosts holds the modules back.",
    **{f"module_{name}_total": f"The module's {name} in this run." for name in _STANDARD},
}


def _samples(status: Status) -> Iterator[tuple[str, dict[str, str], float]]:
    yield from (("state", {"state": state}, status["state"] == state) for state in _STATES)
    yield from (("verdict", {"verdict": verdict}, status["verdict"] == verdict) for verdict in _VERDICTS)
    yield "run", {}, status["run"] or 0
    yield "alarms", {}, sum(alarm["active"] for alarm in status["alarms"])
    for alarm in status["alarms"]:
        yield "alarm", {"module": alarm["module"] or "", "alarm": alarm["name"]}, alarm["active"]
    for name, module in status["modules"].items():
        own = {"module": name}
        yield "module_failed", own, module["state"] == "error"
        yield "module_bottleneck", own, status["bottleneck"] == name
        for counter, count in module["counters"].items():
            if counter in _STANDARD:
                yield f"module_{counter}_total", own, count
            else:
                yield "module_counter", {**own, "counter": counter}, count
        for kind, count in module.get("losses", {}).items():
            yield "module_losses_total", {**own, "kind": kind}, count
        for source, counts in module.get("sources", {}).items():
            yield "source_lost_packets", {**own, "source": source}, counts["lost"]
            for kind in ("received", "duplicate", "reordered", "resyncs"):
                yield "source_packets_total", {**own, "source": source, "kind": kind}, counts[kind]
    for link in status["links"]:
        ends = {"from": link["from"], "to": link["to"]}
        yield "link_fill_ratio", ends, link["fill"]
        yield from (
            ("link_records_total", {**ends, "kind": kind}, link[kind]) for kind in ("written", "read", "skipped")
        )


def _samples_of_hosts(status: Status) -> Iterator[tuple[str, dict[str, str], float]]:
    for name, module in status["modules"].items():
        if "host" in module:
            yield "module_host", {"module": name, "host": module["host"]}, 1
    for name, host in status.get("hosts", {}).items():
        yield from (("host_state", {"host": name, "state": state}, host["state"] == state) for state in _HOST_STATES)
        yield "host_clock_offset_seconds", {"host": name}, host["clock_offset"]
    bottleneck = link_end(status["bottleneck"])
    for name, crossing in status.get("crossings", {}).items():
        own = {key: crossing[key] for key in ("from", "from_host", "to_host")}
        yield from (("crossing_records_total", {**own, "kind": kind}, crossing[kind]) for kind in ("sent", "received"))
        yield "crossing_bytes_total", own, crossing["bytes"]
        yield "crossing_queue_fill_ratio", own, min(1, crossing["queued"] / crossing["queue"])
        yield "crossing_resent_batches_total", own, crossing["resent_batches"]
        yield "crossing_bottleneck", own, bottleneck is not None and bottleneck.crossing == name


class _StatusCollector(Collector):
    def __init__(self, status: Status | None) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("daqling_up", "1 if the system answers.", float(self._status is not None))
        if self._status is None:
            return
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
        for name, labels, value in (*_samples(self._status), *_samples_of_hosts(self._status)):
            if name not in families:
                family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                families[name] = family(f"daqling_{name}", _HELP[name], labels=["system", *labels])
            families[name].add_metric([self._status["name"], *labels.values()], float(value))
        yield from families.values()


def write_metrics(status: Status | None) -> bytes:
    return generate_latest(_StatusCollector(status))
