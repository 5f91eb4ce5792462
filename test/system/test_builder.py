"""Events by sequence and by timestamp, in whole systems."""

import json
import random
import struct
import threading

import pytest

from daqling import Absence, Flag
from harness import alarms_of, chain, emulator, file_reader, wait_until
from test_readers import SMALL, TIMED, accounts, packet
from wire import Sender, ip_packets, on_link, write_capture


def building(sources, ring=None, **settings):
    rings = {"ring": ring} if ring else {}
    return {
        **{name: {**source, **rings} for name, source in sources.items()},
        "builder": {"type": "event_builder", "inputs": list(sources), "settings": settings, **rings},
        "disk": {"type": "recorder", "inputs": ["builder"]},
    }


def udp_reader(sender, data_format=SMALL, **settings):
    return {"type": "udp_reader", "settings": {"port": sender.port, "format": data_format, **settings}}


def counters(run, name="builder"):
    return run.report["modules"][name]["counters"]


def test_the_last_event_is_cut_and_nothing_of_it_is_in_the_next_run(daq):
    a, b = Sender(), Sender()
    with daq.system(building({"a": udp_reader(a), "b": udp_reader(b)}, match="sequence")) as system:
        a.send(packet(1, n) for n in range(101))
        b.send(packet(2, n) for n in range(100))
        system.controller.stop()
        first = daq.last_run()
        system.controller.start()
        a.send([packet(1, 101)])
        b.send([packet(2, 101)])
    events = list(first.events())
    assert [(event.number, event.complete) for event in events] == [(n, n < 100) for n in range(101)]
    assert (events[100].cut, events[100].missing, first.report["status"]) == (True, [2], "clean")
    assert [[fragment.sequence for fragment in event.fragments] for event in daq.last_run().events()] == [[101, 101]]


def test_duplicates_are_kept_flagged_and_charged_and_complete_no_event(daq):
    sender = Sender()
    with daq.during_run(building({"boards": udp_reader(sender)}), status=3):
        sender.send(
            each for a, b in zip([0, 1, 2, 3], [0, 0, 2, 2], strict=True) for each in (packet(1, a), packet(2, b))
        )
    run = daq.last_run()
    assert [(len(event.fragments), event.complete) for event in run.events()] == [(2, True), (1, False)] * 2
    assert [(r.source, r.sequence) for r in run.records() if r.flags & Flag.DUPLICATE] == [(2, 0), (2, 2)]
    assert accounts(run, "boards") == {1: (4, 0, 0, 0, 0), 2: (4, 1, 2, 0, 0)}
    assert "builder: source 2 is missing from 1 of 4 events" in run.report["problems"]


@pytest.mark.parametrize("match", ["sequence", "timestamp"])
def test_a_source_that_falls_silent_is_named_and_taken_back(daq, match):
    senders = {source: Sender() for source in (1, 2, 3)}
    readers = {f"board{source}": udp_reader(sender, TIMED, sources=[source]) for source, sender in senders.items()}
    speaking = {1, 2, 3}
    done = threading.Event()

    def send():
        for number in range(10**6):
            if done.wait(0.005):
                return
            for source in speaking.copy():
                senders[source].send([packet(source, number)], wait=False)

    def alarms():
        active = (each for each in system.status()["alarms"] if each["active"] and each["name"] != "loss")
        return {(each["module"], each["name"]) for each in active}

    def count(name):
        return system.status()["modules"]["builder"]["counters"][name]

    with daq.system(building(readers, match=match)) as system:
        thread = threading.Thread(target=send)
        thread.start()
        try:
            wait_until(lambda: count("events") > 10)
            speaking.remove(2)
            wait_until(lambda: ("builder", "silent source 2") in alarms() and count("incomplete") > 20)
            speaking.add(2)
            wait_until(lambda: not alarms())
        finally:
            done.set()
            thread.join()
        # Without beam, every reader says that nothing comes, and nobody is blamed.
        wait_until(lambda: len(alarms()) == 3)
        assert alarms() == {(name, "no data") for name in readers}
    run = daq.last_run()
    states = "".join("c" if event.complete else "i" for event in run.events())
    assert states.strip("c") == "i" * states.count("i")
    assert states[0] == states[-1] == "c"
    assert {source for event in run.events() for source in event.missing} == {2}
    assert (run.report["status"], run.report["reproducible"], counters(run)["late"]) == ("lossy", False, 0)


def test_self_triggered_sources_are_no_alarm(daq):
    dice = random.Random(1)
    hits = [
        (1000 * n + dice.randrange(5), source)
        for n in range(3000)
        for source in (1, 2, 3)
        if dice.random() < 0.3 / source**4
    ]
    sent = {1: 0, 2: 0, 3: 0}
    frames = []
    for ticks, source in sorted(hits, key=lambda hit: hit[0] + 3000 * hit[1]):  # Their cables differ.
        frames.append(on_link(*ip_packets(struct.pack("<HHQ", source, sent[source], ticks).ljust(1000))))
        sent[source] += 1
    write_capture(daq.folder / "wire.pcap", frames)
    settings = {
        "path": "wire.pcap",
        "format": {**TIMED, "span": 0},
        "sources": [1, 2, 3],
        "max_lag": 20_000,
        "sparse": True,
    }
    run = daq.run(
        building({"boards": {"type": "pcap_reader", "settings": settings}}, match="timestamp", window=5, min_sources=1)
    )
    assert [(f.timestamp // 1000, f.source) for event in run.events() for f in event.fragments] == [
        (t // 1000, s) for t, s in hits
    ]
    assert counters(run)["events"] == len({ticks // 1000 for ticks, _ in hits})
    assert alarms_of(run.report) == []


@pytest.mark.parametrize("data_format", [SMALL, TIMED], ids=["no clock", "unrelated clocks"])
def test_files_joined_with_cat_build_by_sequence_in_a_small_ring(daq, data_format):
    packets = (struct.pack("<HHQ", s, (n - 3 * s) % 2**15, 1000 * n + s * 10**10) for s in (0, 1) for n in range(3000))
    (daq.folder / "data").write_bytes(b"".join(each.ljust(1000) for each in packets))
    reader = file_reader("data", format={**data_format, "size": 1000}, sources=2)
    run = daq.run(building({"boards": reader}, "256KiB"))
    assert [event.complete for event in run.events()] == [False] * 3 + [True] * 2997 + [False] * 3


def test_a_listed_source_of_a_file_may_be_sparse(daq):
    hits = sorted([(n * 10**8, 0, n) for n in range(100)] + [(n * 3 * 10**9, 1, n) for n in range(3)])
    (daq.folder / "data").write_bytes(b"".join(struct.pack("<HHQ", source, n, ticks) for ticks, source, n in hits))
    reader = file_reader("data", format={**TIMED, "span": 0, "size": 12}, sources=3, sparse=True)
    run = daq.run(building({"boards": reader}, match="timestamp", min_sources=1))
    assert [event.number for event in run.events() if len(event.fragments) == 2] == [0, 30, 60]


def test_a_short_timeout_does_not_make_a_lone_packet_late(daq):
    dense, rare = Sender(), Sender()
    instants = {**TIMED, "span": 0}
    modules = building(
        {"a": udp_reader(dense, instants), "b": udp_reader(rare, instants)},
        match="timestamp",
        min_sources=1,
        timeout=0.05,
    )
    with daq.system(modules) as system:
        rare.send([struct.pack("<HHQ", 2, 0, 1000)])
        dense.send(packet(1, n) for n in range(5))
        wait_until(lambda: system.status()["modules"]["builder"]["counters"]["events"] >= 3)
    assert [len(event.fragments) for event in daq.last_run().events()] == [1, 2, 1, 1, 1]


def test_a_prescaler_takes_disorder_and_the_loss_of_what_it_rejects_as_no_loss(daq):
    modules = {
        "boards": emulator(count=100, rate="max", faults={"reorder": [50], "drop": [75]}),
        "thin": {"type": "prescaler", "inputs": ["boards"], "settings": {"factor": 10}},
        "trigger": {"type": "periodic_trigger", "inputs": ["boards"], "settings": {"period": 5000, "after": 5000}},
        "buffer": {"type": "latency_buffer", "inputs": ["thin", "trigger"]},
        "builder": {"type": "event_builder", "inputs": ["buffer", "trigger"], "replicas": 2},
        "few": {"type": "prescaler", "inputs": ["builder"], "settings": {"factor": 3}},
        "disk": {"type": "recorder", "inputs": ["few"]},
    }
    run = daq.run(modules, status=3)
    assert run.report["problems"] == ["boards: source 0 lost 1 of 100 packets before the reader"]
    assert [event.number for event in run.events()] == list(range(0, 20, 3))


@pytest.mark.parametrize("levels", [1, 2])
def test_events_of_128_mb_from_1000_sources_pass_through_rings_of_8_mib(daq, levels):
    modules = building({"boards": emulator(sources=1000, size=128_000, count=2, rate="max")}, "8MiB")
    if levels == 2:
        for name, first in (("left", 0), ("right", 500)):
            picked = {"from": "boards", "sources": list(range(first, first + 500))}
            modules[name] = {"type": "event_builder", "inputs": [picked], "ring": "8MiB"}
        modules["builder"]["inputs"] = ["right", "left"]
    plan = json.loads(daq("check", daq.topology(modules), "--json").stdout)
    assert {module["ring_bytes"] for module in plan["modules"].values()} == {0, 8 << 20}
    for number, event in enumerate(daq.run(modules).events()):
        assert (event.number, event.complete) == (number, True)
        assert [struct.unpack_from("<Q8xII", f.payload) for f in event.fragments] == [
            (number, s, 128_000) for s in range(1000)
        ]
    assert number == 1


def test_a_tree_of_builders_by_decision_gives_what_one_builder_gives(daq):
    modules = {
        "boards": emulator(sources=4, count=3000, rate="max", faults={"drop": 0.01, "duplicate": 0.01}),
        "trigger": {"type": "periodic_trigger", "inputs": ["boards"], "settings": {"period": 50_000, "after": 10_000}},
        "one": {"type": "event_builder", "inputs": ["buffer0", "buffer1", "trigger"]},
        "top": {"type": "event_builder", "inputs": ["part0", "buffer1", "trigger"]},
        "part0": {"type": "event_builder", "inputs": ["buffer0", "trigger"]},
        "disk": {"type": "recorder", "inputs": ["one", "top"]},
    }
    for half in (0, 1):
        picked = {"from": "boards", "sources": [2 * half, 2 * half + 1]}
        modules[f"buffer{half}"] = {"type": "latency_buffer", "inputs": [picked, "trigger"]}
    run = daq.run(modules, status=3)
    assert list(run.events("top")) == list(run.events("one"))
    assert {reason for event in run.events("top") for reason in event.reasons.values()} == {Absence.LOST}
    assert not any(fragment.flags & Flag.DUPLICATE for event in run.events("top") for fragment in event.fragments)
    assert counters(run, "top")["duplicate"] == counters(run, "one")["duplicate"] > 0


@pytest.mark.parametrize("seed", range(6))
def test_every_fragment_ends_in_one_event_or_one_counter_whatever_the_timing(daq, seed):
    dice = random.Random(seed)
    match = ["sequence", "timestamp"][seed % 2]
    kinds = ("drop", "duplicate", "reorder", "truncate", "silence", "reset")
    boards = {
        f"board{index}": emulator(
            sources=dice.randint(1, 3),
            source_offset=10 * index,
            count=1500,
            size=dice.choice([32, 200, 3000]),
            rate="max",
            seed=dice.randrange(1000),
            faults={kind: dice.choice([0.002, 0.02]) for kind in dice.sample(kinds, 4)} | {"silence_length": 20},
        )
        for index in range(3)
    }

    def take(replicas, ring, **keys):
        modules = {name: {**module, **keys} for name, module in building(boards, ring, match=match).items()}
        modules["builder"]["replicas"] = replicas
        modules["raw"] = {
            "type": "recorder",
            "inputs": list(boards),
            "settings": {"max_rate": dice.choice(["max", "50 MB/s"])},
        }
        daq("run", daq.topology(modules), status=3)
        run = daq.last_run()
        events = [(e.number, e.timestamp, e.reasons, [bytes(f.payload) for f in e.fragments]) for e in run.events()]
        outside = [r for r in run.records("builder") if r.flags & (Flag.LATE | Flag.DUPLICATE)]
        sent = sorted(bytes(record.payload) for board in boards for record in run.records(board))
        assert sorted([each for event in events for each in event[3]] + [bytes(r.payload) for r in outside]) == sent
        builders = [
            module["counters"] for module in run.report["modules"].values() if module["type"] == "event_builder"
        ]
        assert sum(each["late"] + each["duplicate"] for each in builders) == len(outside)
        assert sum(each["events"] for each in builders) == len(events)
        assert run.report["reproducible"]
        return events

    assert take(1, None, process="all") == take(dice.randint(2, 4), dice.choice(["512KiB", "1MiB", "3MiB"]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"match": "decision"}, "needs exactly one input of decisions"),
        ({"min_sources": 3}, 'has a "min_sources" of 3, but only 2 sources'),
        ({"offsets": {"5": 1}}, 'has "offsets" for source 5, which none of its inputs has'),
        ({"offsets": {"one": 1}}, "needs source ids as keys"),
        ({"offsets": {"1": "-2 parsecs"}}, "a number of ticks or a duration"),
    ],
)
def test_settings_that_cannot_work_are_refused(daq, settings, message):
    assert message in daq("check", daq.topology(building({"boards": emulator(sources=2)}, **settings)), status=2).stderr


def test_one_source_on_two_inputs_is_refused(daq):
    assert (
        'gets source 0 from both "a" and "b"'
        in daq("check", daq.topology(building({"a": emulator(), "b": emulator()})), status=2).stderr
    )


@pytest.mark.parametrize("shared", [True, False], ids=["one producer", "one trigger"])
def test_long_answers_of_two_buffers_do_not_wait_for_each_other(daq, shared):
    made = {"format": "wibeth", "count": 3000, "rate": "max", "tracks": 500}
    modules = chain(emulator(sources=2 if shared else 1, **made), trigger={"before": 0, "after": 1000 * 2048})
    modules["buffer"]["inputs"][0] = {"from": "wib", "sources": [0]}
    modules["second"] = {
        "type": "latency_buffer",
        "inputs": [{"from": "wib" if shared else "other", "sources": [1]}, "trigger"],
    }
    modules["builder"]["inputs"].append("second")
    if not shared:
        modules["other"] = emulator(sources=[1], **made)
        modules["tpg"]["inputs"].append("other")
    for name in modules.keys() - {"disk"}:
        modules[name]["ring"] = 1
    assert [event.complete for event in daq.run(modules).events()] == [True, True, False]
