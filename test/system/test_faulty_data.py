"""Whatever is wrong with the data, the smallest rings give what large ones do, and every event's verdict is right."""

import random
import struct

import pytest

import daqling
from harness import chain, emulator, file_reader

STEP = 1000
FORMAT = {
    "source": {"offset": 0, "bytes": 4},
    "sequence": {"offset": 4, "bytes": 2},
    "timestamp": {"offset": 8, "bytes": 8},
}


def write_packets(path, packets, size):
    path.write_bytes(b"".join(struct.pack("<IIQ", s, n % 2**16, t).ljust(size) for s, n, t in packets))


def periodic(source, **trigger):
    modules = chain(source)
    del modules["tpg"]
    modules["trigger"] = {"type": "periodic_trigger", "inputs": ["wib"], "settings": trigger}
    modules["disk"]["inputs"] = ["builder"]
    for module in modules.values():
        module["ring"] = 1
    return modules


@pytest.mark.parametrize("seed", range(6))
def test_events_hold_exactly_what_was_sent_and_name_exactly_who_lost_some(daq, seed):
    dice = random.Random(seed)
    sources, rows, size = dice.choice([3, 40]), 600, dice.choice([64, 4000])
    first = 2**16 - 300
    sent = {}
    for source in range(sources):
        numbers = [n for n in range(rows) if n in (0, rows - 1) or dice.random() > 0.003]
        for index in range(20, len(numbers) - 40, 50):
            # All sources at once, which is the most that a ring has to hold.
            if seed % 2:
                numbers.insert(index + 15, numbers.pop(index))
            else:
                numbers.insert(index, numbers[index - dice.randint(1, 20)])
        sent[source] = numbers
    packets = [(index, source, n) for source, numbers in sent.items() for index, n in enumerate(numbers)]
    if dice.random() < 0.5:
        packets.sort()
    write_packets(daq.folder / "data", [(source, first + n, STEP * n) for _, source, n in packets], size)

    reader = file_reader("data", format={**FORMAT, "size": size, "span": STEP})
    lost = {source: rows - len(set(numbers)) for source, numbers in sent.items()}
    run = daq.run(periodic(reader, period=10 * STEP, after=7 * STEP), status=3 if any(lost.values()) else 0)
    assert {int(s): counts["lost"] for s, counts in run.report["modules"]["wib"]["sources"].items()} == lost
    assert run.report["modules"]["buffer"]["counters"]["late"] == 0
    events = list(run.events())
    assert len(events) == rows // 10
    for event in events:
        wanted = range(10 * event.number, 10 * event.number + 7)
        originals = [f for f in event.fragments if not f.flags & daqling.Flag.DUPLICATE]
        assert [(f.source, f.sequence - first) for f in originals] == [
            (source, n) for source in sent for n in wanted if n in sent[source]
        ]
        assert event.missing == [source for source in sent if not set(wanted) <= set(sent[source])]


def test_spills_with_a_corrupt_timestamp_fit_the_ring_that_the_plan_gives(daq):
    times = [spill * 10**10 + n * STEP for spill in range(2) for n in range(15_000)]
    times[7000] += 2**50
    write_packets(daq.folder / "data", [(1, n, time) for n, time in enumerate(times)], 1024)
    reader = file_reader("data", format={**FORMAT, "size": 1024})
    run = daq.run(periodic(reader, period="10s", after="20ms"), status=3)
    assert [len(event.fragments) for event in run.events()] == [14_999, 15_000]
    assert run.report["modules"]["buffer"]["counters"]["late"] == 1


@pytest.mark.parametrize("joined", [False, True])
def test_duplicates_fit_the_ring_that_the_plan_gives(daq, joined):
    numbers = [*range(200)] * 9
    write_packets(daq.folder / "data", [(1, n, STEP * n) for n in (numbers if joined else sorted(numbers))], 4000)
    reader = file_reader("data", format={**FORMAT, "size": 4000, "span": STEP})
    run = daq.run(periodic(reader, period=150 * STEP, after=100 * STEP))
    assert run.report["modules"]["wib"]["sources"]["1"]["duplicate"] == 1600
    assert [event.complete for event in run.events()] == [True, False]


def test_a_periodic_trigger_on_rare_hits_does_not_hold_the_ring(daq):
    modules = chain(emulator(format="wibeth", count=30_000, rate="max"))
    modules["trigger"] = {"type": "periodic_trigger", "inputs": ["tpg"], "settings": {"period": "10ms"}}
    modules["wib"]["ring"] = 1
    run = daq.run(modules)
    first_hit, end = int(run.hits()["time_start"][0]), 30_000 * 2048
    assert [event.timestamp for event in run.events()] == [t for t in range(0, end, 625_000) if t >= first_hit]


def test_events_after_a_sources_last_packet_are_cut(daq):
    modules = periodic(emulator(count=500, rate="10kHz"), period="10ms", after="1ms")
    modules["slow"] = emulator(sources=[1], count=1, rate="1Hz")
    modules["buffer"]["inputs"].append("slow")
    assert [(event.cut, event.missing) for event in daq.run(modules).events()] == [(True, [1])] * 5


def test_a_stop_does_not_turn_disorder_into_loss(daq):
    numbers = [0, *(n + (7 if n % 8 == 1 else -1) for n in range(1, 4001))]
    write_packets(daq.folder / "data", [(1, n, STEP * n) for n in numbers], 1000)
    modules = {
        "wib": {**file_reader("data", format={**FORMAT, "size": 1000}, repeat=10**6), "ring": 1},
        "disk": {"type": "recorder", "inputs": ["wib"], "settings": {"max_rate": "5 MB/s"}},
    }
    for duration in ("50ms", "110ms", "170ms"):
        assert daq.run(modules, "--duration", duration).report["modules"]["wib"]["sources"]["1"]["reordered"] > 0
