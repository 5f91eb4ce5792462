"""The latency buffer in a whole chain: long windows, hits, silence, and a clock that wraps."""

import json
import struct
import time

import numpy as np
import pytest

from daqling import Absence
from harness import alarms_of, chain, emulator, file_reader, wait_until
from test_readers import TIMED, every_ten_packets, packet
from wire import PORT, Sender, ip_packets, on_link, write_capture

MIB = 2**20
FRAME_TICKS = 2048


@pytest.mark.parametrize("trigger", ["periodic", "multiplicity"])
def test_an_event_of_128_mb_passes_through_rings_of_8_mib(daq, trigger):
    rows = 9000
    modules = chain(
        emulator(format="wibeth", sources=2, count=rows + 1000, rate="max", tracks=500),
        trigger={"before": 0, "after": rows * FRAME_TICKS},
    )
    if trigger == "periodic":
        modules["trigger"]["type"] = "periodic_trigger"
        modules["trigger"]["inputs"] = ["wib"]
        modules["trigger"]["settings"]["period"] = rows * FRAME_TICKS
    modules["buffer"]["inputs"].append("tpg")
    for name in ("wib", "tpg", "buffer", "builder"):
        modules[name]["ring"] = "8MiB"
    modules["trigger"]["ring"] = 1
    plan = json.loads(daq("check", daq.topology(modules), "--json").stdout)
    assert max(module["ring_bytes"] for module in plan["modules"].values()) == 8 * MIB
    event = daq.run(modules).event(0)
    assert event.complete
    assert len(event.fragments) in (2 * rows, 2 * rows + 2)
    assert sum(len(fragment.payload) for fragment in event.fragments) > 128e6
    assert len(event.hits) > 1000


@pytest.mark.parametrize("inputs", [["wib", "tpg"], ["tpg"]])
def test_an_event_holds_the_hits_that_overlap_its_window(daq, inputs):
    modules = chain(emulator(format="wibeth", sources=2, count=1000, rate="max", tracks=900))
    modules["buffer"]["inputs"] = [*inputs, "trigger"]
    modules["wib"]["ring"] = modules["tpg"]["ring"] = 1
    run = daq.run(modules)
    hits, events = run.hits(), list(run.events())
    ends = hits["time_start"] + 32 * hits["samples_over"].astype(np.uint64)
    assert len(events) > 10
    for event in events:
        assert np.array_equal(event.hits, hits[(ends > event.window[0]) & (hits["time_start"] < event.window[1])])
        assert {len(fragment.payload) for fragment in event.fragments} == ({7200} if "wib" in inputs else set())
    assert all(event.complete for event in events[1:-1])


class Boards:
    """Three sources, which send to the readers that are given for them."""

    def __init__(self, readers):
        self.readers = readers
        self.senders = {}
        while len(self.senders) < len(set(readers.values())):
            sender = Sender()
            if all(sender.port != other.port for other in self.senders.values()):
                self.senders[sorted(set(readers.values()))[len(self.senders)]] = sender
        self.row = 0

    def modules(self, buffers):
        modules = every_ten_packets(None)
        del modules["wib"], modules["buffer"]
        for name, sender in self.senders.items():
            sources = [source for source, reader in self.readers.items() if reader == name]
            settings = {"address": sender.address, "port": sender.port, "format": TIMED, "sources": sources}
            modules[name] = {"type": "udp_reader", "settings": {**settings, "max_lag": 200_000}}
        for name, inputs in buffers.items():
            modules[name] = {"type": "latency_buffer", "inputs": [*inputs, "trigger"]}
        modules["trigger"]["inputs"] = list(self.senders)
        modules["builder"]["inputs"] = [*buffers, "trigger"]
        return modules

    def send_until(self, sources, condition):
        def send():
            for source in sources:
                self.senders[self.readers[source]].send([packet(source, self.row)])
            self.row += 1
            return self.row % 10 == 0 and condition()

        wait_until(send)


@pytest.mark.parametrize(
    ("readers", "buffers"),
    [
        ("aaa", {"buffer": ["a"]}),
        ("abc", {"buffer": ["a", "b", "c"]}),
        ("abc", {"buffer_ac": ["a", "c"], "buffer_b": ["b"]}),
    ],
    ids=["one reader", "three readers", "a buffer of its own"],
)
def test_events_go_on_while_one_of_three_sources_is_quiet(daq, readers, buffers):
    boards = Boards(dict(enumerate(readers, start=1)))
    with daq.system(boards.modules(buffers)) as system:

        def alarms():
            return [alarm["text"] for alarm in system.status()["alarms"] if alarm["active"]]

        def count(name):
            return system.status()["modules"]["builder"]["counters"][name]

        boards.send_until([1, 2, 3], lambda: count("events") >= 3)
        quiet_from = boards.row // 10
        boards.send_until([1, 3], lambda: any("source 2" in text for text in alarms()) and count("with_loss") >= 10)
        returned = boards.row // 10
        boards.send_until([1, 2, 3], lambda: not alarms())
        heard_again = boards.row // 10
        boards.send_until([1, 2, 3], lambda: count("events") > heard_again + 1)
    run = daq.last_run()
    events = list(run.events())
    incomplete = [event.number for event in events if not event.complete]
    assert incomplete[: returned - quiet_from] == list(range(quiet_from, returned))
    assert events[-1].complete
    assert {(*event.reasons.items(), len(event.fragments)) for event in events[quiet_from:returned]} == {
        ((2, Absence.SILENT), 20)
    }
    assert run.report["status"] == "lossy"
    assert readers == "aaa" or not run.report["reproducible"]


def test_no_beam_and_a_pause_silence_nobody(daq):
    boards = Boards(dict(enumerate("abc", start=1)))
    with daq.system(boards.modules({"buffer": ["a", "b", "c"]})) as system:

        def events():
            return system.status()["modules"]["builder"]["counters"]["events"]

        boards.send_until([1, 2, 3], lambda: events() >= 3)
        wait_until(lambda: sum(alarm["active"] for alarm in system.status()["alarms"]) == 3)
        boards.send_until([1, 2, 3], lambda: events() >= 8)
        system.controller.pause()
        first_missed, paused_at = boards.row, time.monotonic()
        boards.send_until([1, 3], lambda: time.monotonic() > paused_at + 2.5)
        boards.senders["b"].send(packet(2, n) for n in range(first_missed, boards.row))
        system.controller.resume()
    report = daq.last_run().report
    assert {alarm["name"] for alarm in alarms_of(report)} == {"no data"}
    assert report["status"] == "clean"
    assert not any("went on without" in remark for remark in report["remarks"])


WRAP = 2**43
STEP = 10**7
WRAPPING = {**TIMED, "timestamp": {"offset": 4, "bytes": 8, "bits": 43}, "span": STEP, "size": 12}


def wrapping_packet(source, n):
    """Packet 0 is 1 s before the wrap, and packet 100 at it."""
    return struct.pack("<HHQ", source, n, (n - 100) * STEP % WRAP)


def across_the_wrap(daq, kind, packets, **settings):
    if kind == "file":
        (daq.folder / "data").write_bytes(b"".join(packets))
        reader = file_reader("data", format=WRAPPING, **settings)
    else:
        write_capture(daq.folder / "data", (on_link(ip) for each in packets for ip in ip_packets(each)))
        reader = {"type": "pcap_reader", "settings": {"path": "data", "port": PORT, "format": WRAPPING, **settings}}
    modules = every_ten_packets(reader)
    modules["trigger"]["settings"] = {"period": WRAP, "before": 5 * STEP, "after": 5 * STEP}
    return modules


@pytest.mark.parametrize("kind", ["file", "pcap"])
def test_a_window_across_the_wrap_of_a_43_bit_clock(daq, kind):
    """Source 2 begins after the wrap."""
    packets = [wrapping_packet(source, n) for n in range(200) for source in (1, 2) if source == 1 or n >= 102]
    (event,) = daq.run(across_the_wrap(daq, kind, packets)).events()
    assert [(each.source, each.sequence, each.timestamp) for each in event.fragments] == [
        (source, n, WRAP + (n - 100) * STEP) for source, first in ((1, 95), (2, 102)) for n in range(first, 105)
    ]
    assert event.reasons == {2: Absence.NOT_STARTED}


def test_a_source_from_before_the_wrap_may_be_heard_after_one_from_after_it(daq):
    packets = [wrapping_packet(source, n + lead) for n in range(95, 150) for source, lead in ((2, 5), (1, 0))]
    (event,) = daq.run(across_the_wrap(daq, "pcap", packets, sources=[1, 2])).events()
    assert [(each.source, each.timestamp) for each in event.fragments] == [
        (source, WRAP + n * STEP) for source, first in ((1, -5), (2, 0)) for n in range(first, 5)
    ]
    problems = daq.run(across_the_wrap(daq, "pcap", packets), status=1).report["problems"]
    assert "source 1 begins just before a wrap of the clock, and source 2 has begun after it" in problems[0]


def test_readers_that_begin_on_either_side_of_a_wrap_fail_the_run(daq):
    modules = across_the_wrap(daq, "file", [wrapping_packet(1, n) for n in range(200)])
    (daq.folder / "later").write_bytes(b"".join(wrapping_packet(2, n) for n in range(102, 200)))
    modules["later"] = file_reader("later", format=WRAPPING)
    modules["buffer"]["inputs"].append("later")
    problem = daq.run(modules, status=1).report["problems"][0]
    assert all(words in problem for words in ('"wib"', '"later"', "their clock has wrapped in between"))
