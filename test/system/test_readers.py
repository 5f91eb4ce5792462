"""One suite for every packet reader."""

import random
import struct

import pytest

from daqling import Absence
from harness import chain, recording
from test_real_data import CASES, FRAME, assert_expected, data_file
from wire import PORT, Sender, ip_packets, on_link, write_capture

SMALL = {"source": {"offset": 0, "bytes": 2}, "sequence": {"offset": 2, "bytes": 2, "bits": 15}}
TIMED = {**SMALL, "timestamp": {"offset": 4, "bytes": 8}, "span": 1000}


def packet(source, counter, size=12):
    return struct.pack("<HHQ", source, counter % 2**15, 1000 * counter).ljust(size)


@pytest.fixture(params=["pcap", "udp", "xdp", "dpdk"])
def read(request, daq):
    """Takes a run of `topology(reader)` in which the reader gets `packets`."""

    def take(packets, topology, status=0, **settings):
        if request.param == "pcap":
            write_capture(
                daq.folder / "wire.pcap", (on_link(ip) for each in packets for ip in ip_packets(each, most=65528))
            )
            reader = {"type": "pcap_reader", "settings": {"path": "wire.pcap", "port": PORT, **settings}}
            return daq.run(topology(reader), status=status)
        if request.param == "udp":  # On loopback, which any user may.
            sender = Sender()
            reader = {"type": "udp_reader", "settings": {"port": sender.port, **settings}}
        else:
            sender = request.getfixturevalue("cable")
            reader = sender.reader(request.param, **settings)
        with daq.during_run(topology(reader), status=status):
            sender.send(packets)
        return daq.last_run()

    return take


def accounts(run, name="gen"):
    return {int(source): tuple(counts.values()) for source, counts in run.report["modules"][name]["sources"].items()}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("declared", [False, True])
def test_real_frames_give_the_expected_hits_and_events(read, case, declared):
    data = data_file(case).read_bytes()
    frames = [data[start : start + FRAME] for start in range(0, len(data), FRAME)]
    sources = {"cosmics": [100000, 100001, 100002, 100003], "pulser": [100066, 100067]}[case] if declared else []
    assert_expected(
        read(frames, lambda reader: chain(reader, *CASES[case][1:]), format="wibeth", sources=sources), case
    )


def test_counters_wrap_and_loss_disorder_and_corruption_are_told_apart(read):
    counters = {1: [32766, 32767, 0, 1], 2: [30000, 5, 30002], 3: [0, 1, 3, 2, 2, 5]}
    run = read([packet(source, n) for source, each in counters.items() for n in each], recording, 3, format=SMALL)
    assert [record.sequence for record in run.records()] == [32766, 32767, 32768, 32769, 30000, 30002, 0, 1, 3, 2, 2, 5]
    # Received, lost, duplicate, reordered, resyncs.
    assert accounts(run) == {1: (4, 0, 0, 0, 0), 2: (2, 1, 0, 0, 0), 3: (6, 1, 1, 1, 0)}
    assert run.report["modules"]["gen"]["counters"]["malformed"] == 1


def test_no_packet_is_stored_cut_however_short_or_long(read, request):
    dice = random.Random(1)
    packets = [dice.randbytes(size) for size in (0, 1, 3, 17, 1472, 1473, 8972, 65507)]
    # For af_packet the kernel joins IP fragments, and then cuts what is longer than a frame.
    cut = int(request.node.callspec.params["read"] == "dpdk")
    run = read(packets, recording, 3 * cut, format="raw")
    # A card deals IP fragments to its queues without their ports, so they may pass the others.
    assert sorted((bytes(record.payload) for record in run.records()), key=len) == packets[: len(packets) - cut]
    assert run.report["modules"]["gen"]["counters"]["malformed"] == cut
    run = read(
        [packet(1, 0, 99), packet(1, 0, 100), packet(1, 1, 101), b"", b"x"], recording, 3, format={**SMALL, "size": 100}
    )
    assert [len(record.payload) for record in run.records()] == [100]
    assert run.report["modules"]["gen"]["counters"]["malformed"] == 4


def test_a_sender_that_invents_sources_is_counted_and_bounded(read):
    run = read([packet(source, 0) for source in range(5000)], recording, 3, format=SMALL)
    assert (len(accounts(run)), run.report["modules"]["gen"]["counters"]["unlearned"]) == (4096, 904)


def every_ten_packets(reader):
    modules = chain(reader)
    del modules["tpg"]
    modules["trigger"] = {
        "type": "periodic_trigger",
        "inputs": ["wib"],
        "settings": {"period": 10_000, "after": 10_000},
    }
    modules["disk"]["inputs"] = ["builder"]
    return modules


def test_events_wait_for_disorder_and_name_who_lost_a_packet(read):
    order = [*range(15), *range(16, 40), 15, *range(40, 100)]
    packets = [
        each for n, late in enumerate(order) for each in (packet(1, late), packet(2, n)) if each != packet(2, 72)
    ]
    run = read(packets, every_ten_packets, 3, format=TIMED, sources=[1, 2])
    assert [(event.number, event.reasons) for event in run.events() if not event.complete] == [(7, {2: Absence.LOST})]
    assert sum(len(event.fragments) for event in run.events()) == 199
    assert run.report["modules"]["buffer"]["counters"]["late"] == 0


def test_events_go_on_without_a_silent_source_and_take_it_back(read):
    packets = [packet(source, n) for n in range(900) for source in (1, 2) if source == 1 or not 100 <= n < 800]
    packets = [each.ljust(1000) for each in packets]
    run = read(packets, every_ten_packets, 3, format=TIMED, sources=[1, 2], max_lag=50_000)
    assert [event.number for event in run.events() if event.missing == [2]] == list(range(10, 80))
    assert {reason for event in run.events() for reason in event.reasons.values()} == {Absence.SILENT}
    assert 'wib: source 2 was silent for more than "max_lag"' in run.report["problems"]


def test_sources_that_pause_together_are_not_silent(read):
    times = [*range(50), *range(10**6, 10**6 + 50)]
    packets = [struct.pack("<HHQ", source, n, 1000 * time) for n, time in enumerate(times) for source in (1, 2)]
    run = read(packets, every_ten_packets, format=TIMED, sources=[1, 2], max_lag=20_000)
    assert [event.complete for event in run.events()] == [True] * 10
    assert accounts(run, "wib") == {1: (100, 0, 0, 0, 1), 2: (100, 0, 0, 0, 1)}


def test_an_expected_source_that_never_sends_makes_the_run_lossy(read):
    run = read([packet(1, 0)], recording, 3, format=SMALL, sources=[1, 2])
    assert run.report["problems"] == ["gen: source 2 was silent for the whole run"]


def test_a_run_in_which_nothing_comes_says_so(read):
    assert read([], recording, format=SMALL).report["remarks"][-1] == "gen: no packet came"
    assert read([], recording, 3, format=SMALL, sources=1).report["problems"] == [
        "gen: source 0 was silent for the whole run"
    ]


@pytest.mark.parametrize(("span", "index"), [(0, 0), (0, 55), (0, 99), (1000, 0)])
def test_one_timestamp_from_the_far_future_spoils_no_other_event(read, span, index):
    packets = [packet(1, n) for n in range(100)]
    packets[index] = struct.pack("<HHQ", 1, index, 10**15)
    run = read(packets, every_ten_packets, 3, format={**TIMED, "span": span})
    whole = [event.timestamp for event in run.events() if event.complete and len(event.fragments) == 10]
    assert {*whole} >= {10_000 * n for n in range(9) if n != index // 10}
    assert run.report["modules"]["builder"]["counters"]["events"] <= 10
    assert run.report["modules"]["buffer"]["counters"]["late"] == 1


def test_a_stranger_with_another_clock_silences_nobody(read):
    packets = [packet(1, n, 1000) for n in range(600)]
    packets[100:100] = [struct.pack("<HHQ", 9, n, 10**12 + 1000 * n) for n in range(2)]
    run = read(packets, every_ten_packets, 3, format=TIMED, sources=[1])
    assert [event.complete for event in run.events()] == [True] * 60
    assert run.report["modules"]["buffer"]["counters"]["late"] == 2


def test_a_source_that_only_repeats_itself_is_silent(read):
    packets = [each for n in range(500) for each in (packet(1, n, 1000), packet(2, min(n, 99), 1000))]
    run = read(packets, every_ten_packets, 3, format=TIMED, sources=[1, 2], max_lag=50_000)
    assert [event.reasons for event in run.events()] == [{}] * 10 + [{2: Absence.SILENT}] * 40
