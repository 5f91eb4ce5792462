"""A sender that makes up a new source id for every packet."""

import re
import struct
from pathlib import Path

import pytest

from daqling.web.metrics import write_metrics
from harness import chain, recording
from test_limits import stated
from test_restart import RESTART, kill, until
from test_tcp_reader import Port, packet
from wire import Sender

LEARNED = stated("sources that a reader learns")
FLOOD = 20_000


def counted(source, number=0, time=0):
    return struct.pack("<QQIIQ", number, 0, source, 32, 10**9 + time)


def wibeth(index):
    crate, slot, stream = 1 + index // 4096, index // 256 % 16, index % 256
    return struct.pack("<QQ", crate << 12 | slot << 22 | stream << 26, 10**9).ljust(7200, b"\0")


def udp_reader(sender, **settings):
    return {
        "type": "udp_reader",
        "settings": {"address": sender.address, "port": sender.port, "format": "counter", **settings},
    }


def reading(type, *inputs, **settings):
    return {"type": type, "inputs": inputs, "settings": settings, "process": "rest"}


def until_unlearned(system, reader, count):
    until(system, lambda modules: modules[reader]["counters"]["unlearned"] == count)


def own_memory(system):
    """Of all its processes, without the rings."""
    pids = {module["pid"] for module in system.status()["modules"].values()}
    return sum(int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10 for pid in pids)


def assert_excess_is_reported(report, reader, excess):
    assert report["status"] == "lossy", report["problems"]
    assert report["modules"][reader]["counters"]["unlearned"] == excess
    reason = f"{reader}: {excess} packets came from more sources than can be learned: {LEARNED}"
    assert any(problem.startswith(reason) for problem in report["problems"])
    assert len(report["problems"]) + len(report["remarks"]) < 400


@pytest.mark.parametrize("listed", [[], [0]], ids=["all learned", "one listed"])
def test_nothing_behind_a_reader_sees_more_sources_than_it_may_learn(daq, listed):
    sender = Sender()
    layout = {"entry_size": 32, "channel": {"offset": 16, "bytes": 1}, "value": {"offset": 20, "bytes": 1}}
    modules = {
        "gen": udp_reader(sender, **({"sources": listed} if listed else {})),
        "trigger": reading("periodic_trigger", "gen", period="1ms", after="1ms"),
        "buffer": reading("latency_buffer", "gen", "trigger"),
        "triggered": reading("event_builder", "buffer", "trigger"),
        "by_sequence": reading("event_builder", "gen", match="sequence"),
        "by_time": reading("event_builder", "gen", match="timestamp"),
        "thinned": reading("prescaler", "gen", factor=2),
        "spectra": reading("histogram", "gen", layout=layout, channels=256, bins=256),
        "disk": reading("recorder", "gen", "triggered", "by_sequence", "by_time", "thinned", "spectra"),
    }
    with daq.system(modules) as system:
        sender.send(counted(source) for source in range(1, LEARNED + 2))
        until_unlearned(system, "gen", 1)
        until(
            system, lambda now: all(now[each]["counters"]["records_in"] == LEARNED for each in ("thinned", "spectra"))
        )
        before = own_memory(system)
        sender.send(counted(source) for source in range(LEARNED + 2, LEARNED + FLOOD + 1))
        until_unlearned(system, "gen", FLOOD)
        assert own_memory(system) < before + (12 << 20)
        metrics = write_metrics(system.status()).decode()
        assert metrics.count("\ndaqling_source_lost_packets{") == LEARNED + len(listed)
        assert f'kind="unlearned",module="gen",system="lab"}} {FLOOD}.0' in metrics
        sender.send(counted(source, number, number * 10**6) for number in range(10) for source in listed)
    run = daq.last_run()
    assert_excess_is_reported(run.report, "gen", FLOOD)
    assert sorted(record.source for record in run.records("gen")) == [*listed * 10, *range(1, LEARNED + 1)]
    assert len(run.report["modules"]["gen"]["sources"]) == LEARNED + len(listed)
    assert run.histogram().sum() == LEARNED + 10 * len(listed)


def test_a_hit_finder_keeps_state_for_the_learned_sources_only(daq):
    port = Port()
    with daq.system(chain({**port.reader(format="wibeth"), "ring": "128MiB"})) as system, port.connect() as client:
        for index in range(LEARNED + FLOOD):
            client.sendall(wibeth(index))
        until_unlearned(system, "wib", FLOOD)
    report = daq.last_run().report
    assert_excess_is_reported(report, "wib", FLOOD)
    assert report["modules"]["tpg"]["counters"]["records_in"] == LEARNED


def test_the_count_of_learned_sources_goes_on_across_a_restart(daq):
    sender = Sender()
    with daq.system(recording({**udp_reader(sender), **RESTART})) as system:
        sender.send(counted(source) for source in range(LEARNED + 1))
        until_unlearned(system, "gen", 1)
        kill(system, "gen")
        sender.send([*(counted(10**6 + source) for source in range(1000)), counted(7, 1)])
        until(system, lambda modules: modules["gen"]["sources"]["7"]["received"] == 2)
    report = daq.last_run().report
    assert (report["status"], report["modules"]["gen"]["restarts"]) == ("lossy", 1)
    assert report["modules"]["gen"]["counters"]["unlearned"] == 1001
    assert len(report["modules"]["gen"]["sources"]) == LEARNED


def test_large_packets_are_learned_from_fewer_sources(daq):
    port, size = Port(), 4 << 20
    fitting = stated("the largest packet of each learned source, together") // size
    with daq.system({"gen": port.reader(sources=[0])}) as system, port.connect() as client:
        for source in [*range(1, fitting + 4), 0]:
            client.sendall(packet(0, size, source))
        until(system, lambda modules: modules["gen"]["sources"]["0"]["received"] == 1)
    report = daq.last_run().report
    assert_excess_is_reported(report, "gen", 3)
    assert len(report["modules"]["gen"]["sources"]) == fitting + 1
