"""Triggers, their merger and the prescaler, through buffer, builder and recorder."""

import re
import struct

import pytest

import daqling
from daqling.records import Absence
from harness import emulator, frozen, wait_until
from wire import Sender

STAMPED = {"sequence": {"offset": 0, "bytes": 4}, "timestamp": {"offset": 4, "bytes": 8}, "size": 14}


def module(kind, *inputs, **settings):
    return {"type": kind, "inputs": list(inputs), "settings": settings}


def triggered(source, trigger, *, data="gen", **others):
    return {
        "gen": source,
        **others,
        "trigger": trigger,
        "buffer": module("latency_buffer", data, "trigger"),
        "builder": module("event_builder", "buffer", "trigger", match="decision"),
        "disk": module("recorder", "builder", "trigger"),
    }


def flat_out(count=None):
    """Packets of 1 KiB, 1000 ticks apart."""
    return emulator(rate="max", count=count)


def reader(sender, packet_format=STAMPED):
    settings = {"address": sender.address, "port": sender.port, "format": packet_format, "sources": 1}
    return {"type": "udp_reader", "settings": settings}


def stamped(numbers):
    return [struct.pack("<IQH", number, 1000 * number, 0) for number in numbers]


def count(system, name, counter):
    return system.status()["modules"][name]["counters"][counter]


def contents(run):
    return [(event.timestamp, [fragment.sequence for fragment in event.fragments]) for event in run.events()]


def test_merged_triggers_give_one_series_of_events_that_say_what_fired(daq):
    modules = triggered(
        flat_out(30_000),
        module("trigger_merger", "often", "thinned", join=True, credits=2),
        often=module("periodic_trigger", "gen", period=200_000, after=2000),
        seldom=module("periodic_trigger", "gen", period=100_000, before=1000, after=1000),
        thinned=module("prescaler", "seldom", factor=3),
    )
    run = daq.run(modules)
    fired = {row: (row % 200 == 0) + 2 * (row % 300 == 0) for row in range(0, 30_000, 100)}
    fired = {row: mask for row, mask in fired.items() if mask}
    assert contents(run) == [
        (1000 * row, list(range(max(0, row - (mask >> 1)), row + 1 + (mask & 1)))) for row, mask in fired.items()
    ]
    assert [struct.unpack("<QQQ", record.payload)[2] for record in run.records("trigger")] == list(fired.values())
    assert (run.report["status"], run.report["reproducible"]) == ("clean", True)


def test_a_trigger_out_of_credit_is_held_back_and_loses_nothing(daq):
    modules = triggered(emulator(), module("periodic_trigger", "gen", period="5ms", after=1, credits=3))
    with daq.system(modules) as system:
        with frozen(system.status()["modules"]["builder"]["pid"]):
            wait_until(lambda: system.status()["modules"]["trigger"]["held_back"])
            made = count(system, "trigger", "records_out")
            assert made <= count(system, "builder", "events") + 3
        wait_until(lambda: count(system, "builder", "events") > made + 5)
    run = daq.last_run()
    times = [event.timestamp for event in run.events()]
    assert times == list(range(0, 5_000_000 * len(times), 5_000_000))
    assert (run.report["status"], run.report["reproducible"]) == ("clean", True)


def test_waiting_for_credit_does_not_hold_the_data_that_would_return_it(daq):
    # The buffer's data come through the small ring that the trigger reads, and a window is eight times that ring.
    modules = triggered(
        flat_out(5000) | {"ring": "256KiB"},
        module("periodic_trigger", "gen", period=500_000, after=2_000_000, credits=1),
        data="copy",
        copy=module("prescaler", "gen", factor=1),
    )
    assert contents(daq.run(modules)) == [
        (1000 * row, list(range(row, min(row + 2000, 5000)))) for row in range(0, 5000, 500)
    ]


def test_vetoes_are_clean_but_reported_with_the_dead_time(daq):
    trigger = module("periodic_trigger", "gen", period="5ms", after=1, credits=2, when_busy="veto")
    with daq.system(triggered(emulator(), trigger)) as system:
        with frozen(system.status()["modules"]["builder"]["pid"]):
            wait_until(lambda: count(system, "trigger", "vetoed") >= 10)
            made = count(system, "trigger", "decisions")
        wait_until(lambda: count(system, "builder", "events") > made)
    run = daq.last_run()
    counters = run.report["modules"]["trigger"]["counters"]
    assert [event.number for event in run.events()] == list(range(counters["decisions"]))
    assert counters["decisions"] + counters["vetoed"] == -(
        -run.report["modules"]["gen"]["counters"]["records_out"] // 50
    )
    assert counters["dead_ticks"] >= 9 * 5_000_000
    assert (run.report["status"], run.report["reproducible"]) == ("clean", False)
    assert any(remark.startswith("trigger: dead time") for remark in run.report["remarks"])


def test_a_software_trigger_gives_the_event_that_it_names(daq):
    with daq.system(triggered(flat_out(), module("software_trigger", "gen", before=2000, after=1000))) as system:
        wait_until(lambda: count(system, "buffer", "bytes_in") > 30e6)  # Several rings pass while it is idle.
        answers = [system.send("trigger", "trigger") for _ in range(2)]
        with pytest.raises(daqling.Error, match="time 5 has passed"):
            system.send("trigger", "trigger", time=5)
        wait_until(lambda: count(system, "builder", "events") == 2)
    events = list(daq.last_run().events())
    assert [re.findall(r"\d+", answer) for answer in answers] == [[str(e.number), str(e.timestamp)] for e in events]
    assert [(len(event.fragments), event.complete) for event in events] == [(3, True)] * 2


def test_each_packet_of_a_sparse_board_gives_its_event_without_waiting_for_the_next(daq):
    detector, board = Sender(), Sender("127.0.0.2")
    trigger = module(
        "external_trigger",
        "gen",
        "tlu",
        board="tlu",
        latency="50us",
        offset="-1us",
        after=2000,
        field={"offset": 12, "bytes": 2},
        mask=2,
    )
    modules = triggered(reader(detector), trigger, tlu=reader(board, STAMPED | {"clock_hz": "1MHz"}))

    def fire(number, microseconds, word=2):
        board.send([struct.pack("<IQH", number, microseconds, word)])
        wait_until(lambda: count(system, "trigger", "records_in") == sent + number + 1)

    with daq.system(modules) as system:
        sent = 0
        for number in range(3):
            fire(number, sent + 11)
            detector.send(stamped(range(sent, sent + 100)))
            sent += 100
            wait_until(lambda events=number + 1: count(system, "builder", "events") == events)
        fire(3, 290, word=1)
        fire(4, 211)
    run = daq.last_run()
    assert contents(run) == [(10_000, [10, 11]), (110_000, [110, 111]), (210_000, [210, 211])]
    assert run.report["modules"]["trigger"]["counters"]["unmatched"] == 1
    assert [problem.split(".")[0] for problem in run.report["problems"]] == [
        "trigger: 1 packets came too late for a decision"
    ]


def test_a_pause_holds_the_trigger_while_a_live_reader_goes_on(daq):
    sender = Sender()
    with daq.system(triggered(reader(sender), module("periodic_trigger", "gen", period=100_000))) as system:
        sender.send(stamped(range(150)))
        wait_until(lambda: count(system, "builder", "events") == 2)
        system.controller.pause()
        system.send("trigger", "allow")  # An answer shows that it has heard what came before.
        sender.send(stamped(range(150, 450)))
        wait_until(lambda: count(system, "trigger", "during_pause") == 3)
        system.controller.resume()
        system.send("trigger", "allow")
        sender.send(stamped(range(450, 550)))
    run = daq.last_run()
    assert contents(run) == [(0, [0]), (100_000, [100]), (500_000, [500])]
    assert run.report["status"] == "clean"


def test_what_a_prescaler_leaves_out_is_no_loss(daq):
    modules = triggered(
        flat_out(1000),
        module("periodic_trigger", "thin", period=100_000, after=20_000),
        data="thin",
        thin=module("prescaler", "gen", factor=8),
    )
    modules["few"] = module("prescaler", "builder", factor=2)
    modules["disk"]["inputs"] = ["few"]
    run = daq.run(modules)
    assert contents(run) == [(1000 * row, [row, row + 8, row + 16]) for row in range(0, 1000, 200)]
    assert [(event.number, event.cut, event.reasons) for event in run.events()] == [
        (number, True, {0: Absence.PRESCALED}) for number in range(0, 10, 2)
    ]
    assert run.report["status"] == "clean"
