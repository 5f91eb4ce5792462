"""Runs that were really rotated, farmed, recorded on command or cut short, against what their emulator sent."""

import os
import resource
import signal
import struct

import daqling
from daqling import _core
from daqling.local_system import LocalSystem
from harness import before_damage, emulator, wait_until

SOURCES = range(3)


def packet(source, sequence, size=64):
    """As the emulator's README gives it, at 2 kHz."""
    first = (sequence + source * 2**32 + 1) * 0x9E3779B97F4A7C15
    words = ((first + index * 0x0101010101010101) % 2**64 for index in range(size // 8 - 4))
    return struct.pack(f"<QQIIQ{size // 8 - 4}Q", sequence, 0, source, size, sequence * 500_000, *words)


def rows(numbers):
    return [(number, True, [packet(source, number) for source in SOURCES]) for number in numbers]


def contents(events):
    return [(event.number, event.complete, [bytes(each.payload) for each in event.fragments]) for event in events]


def farm(builders, recorders, source=None, **settings):
    return {
        "gen": emulator(**{"sources": len(SOURCES), "rate": "2kHz", "size": 64, **(source or {})}),
        "builder": {
            "type": "event_builder",
            "inputs": ["gen"],
            "settings": {"match": "sequence"},
            "replicas": builders,
        },
        "disk": {"type": "recorder", "inputs": ["builder", "gen"], "settings": settings, "replicas": recorders},
    }


def replayed(daq, path):
    reader = {"type": "file_reader", "settings": {"path": str(path), "module": "builder"}}
    return daq.run({"again": reader, "disk": {"type": "recorder", "inputs": ["again"]}})


def counter(system, module, name):
    return system.status()["modules"][module]["counters"][name]


def test_a_rotated_farm_on_several_drives_reads_as_one_run(daq):
    run = daq.run(farm(3, 2, {"count": 600}, max_file_size="64KiB", directory=["a", "b", "c"]))
    assert len(run.files) > 6
    assert contents(run.events()) == rows(range(600))
    assert [bytes(record.payload) for record in run.records("gen")] == [
        packet(source, number) for number in range(600) for source in SOURCES
    ]
    for number in range(0, 600, 37):
        assert contents([run.event(number)]) == rows([number])
        assert contents(run.events(start=number * 500_000, end=(number + 2) * 500_000)) == rows([number, number + 1])
    daq("verify", run.path)
    assert contents(replayed(daq, run.path).events()) == rows(range(600))


def test_a_killed_replica_costs_only_the_end_of_its_share(daq):
    with daq.system(farm(1, 2, max_file_size="64KiB", directory=["a", "b", "c"])) as system:
        wait_until(lambda: counter(system, "disk-0", "files") >= 4)
        os.kill(system.status()["modules"]["disk-0"]["pid"], signal.SIGKILL)
        wait_until(lambda: system.controller.wait(0.1))
    run = daq.last_run(skip_damage=True)
    daq("recover", run.path, "--to", "saved", status=3)
    daq("verify", "saved")
    events = list(run.events())
    assert list(daqling.open(daq.folder / "saved").events()) == events
    complete = [event for event in events if event.complete]
    assert contents(complete) == rows(event.number for event in complete)
    survivors = [event.number for event in complete if event.number % 2 == 1]
    assert survivors == list(range(1, 2 * len(survivors), 2))
    whole = [event.number for event in before_damage(daq.last_run().events()) if event.complete]
    assert whole == list(range(len(whole)))
    assert {*whole, 0, 1} <= {event.number for event in complete}


def test_replicas_on_command_record_each_event_once(daq):
    with daq.system(farm(1, 2, mode="on_command", history="50ms")) as system:
        for done in (1, 2):
            for name in ("disk-0", "disk-1"):
                passed = counter(system, name, "not_recorded") + 300
                wait_until(lambda name=name, passed=passed: counter(system, name, "not_recorded") > passed)
            system.send("disk", "record", duration="50ms")
            wait_until(lambda done=done: all(counter(system, f"disk-{n}", "recordings") == done for n in (0, 1)))
    run = daq.last_run()
    assert len(run.files) == 4
    for file in run.files:
        numbers = [event.number for event in daqling.open(file.path).events()]
        assert len(numbers) >= 99
        assert numbers == list(range(numbers[0], numbers[-1] + 1, 2))
        assert file.part.recorder == f"disk-{numbers[0] % 2}"
    events = contents(run.events())
    assert events == rows(sorted({number for number, _, _ in events}))
    for name in ("disk-0", "disk-1"):
        counters = run.report["modules"][name]["counters"]
        assert counters["records_in"] == counters["recorded"] + counters["not_recorded"]


def test_an_event_that_a_failed_write_splits_is_whole_in_its_run(daq):
    modules = farm(1, 1, {"sources": 8, "count": 2, "size": 600_000})
    modules["disk"]["inputs"] = ["builder"]
    with LocalSystem(_core.Plan(daq.folder / daq.topology(modules), []), daq.folder / "runs") as system:
        resource.prlimit(system.status()["modules"]["disk"]["pid"], resource.RLIMIT_FSIZE, (8_000_000, 8_000_000))
        system.controller.start()
        wait_until(lambda: system.controller.wait(0.1))
    run = daq.last_run()
    events = list(run.events())
    assert [(event.complete, len(event.fragments)) for event in events] == [(True, 8)] * 2
    daq("verify", run.path)
    daq("recover", run.path, "--to", "saved")
    assert list(daqling.open(daq.folder / "saved").events()) == events
    assert list(replayed(daq, run.path).events()) == events

    first = run.files[0].path
    assert "ends inside event 1" in daq("verify", first, status=3).stdout
    last = daqling.open(first).event(1)
    assert (last.complete, last.missing) == (False, list(range(8)))
