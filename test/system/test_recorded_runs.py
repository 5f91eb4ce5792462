"""Seeking in, verifying, recovering and replaying what was recorded."""

import json
import os
import random
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np

import daqling
from daqling import _core
from harness import DAQ, DEADLINE, chain, emulator, recording, wait_until
from made_files import BLOCK, DESCRIPTION, END, INDEX, RECORDS, chunks_of, event, write_file

TRACKS = emulator(format="wibeth", sources=2, count=1500, rate="max", tracks=400)


def replay(path, **settings):
    return {"type": "file_reader", "settings": {"path": str(path), **settings}}


def periodic(source, period, after):
    return {
        "gen": source,
        "trigger": {"type": "periodic_trigger", "inputs": ["gen"], "settings": {"period": period, "after": after}},
        "buffer": {"type": "latency_buffer", "inputs": ["gen", "trigger"]},
        "builder": {"type": "event_builder", "inputs": ["buffer", "trigger"]},
        "disk": {"type": "recorder", "inputs": ["builder"]},
    }


def flipped(data, offset):
    return data[:offset] + bytes([data[offset] ^ 4]) + data[offset + 1 :]


def bytes_read_by(action):
    def so_far():
        return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])

    before = so_far()
    action()
    return so_far() - before


def test_damage_anywhere_is_named_and_no_touched_event_is_complete(daq):
    run = daq.run(chain(TRACKS))
    whole = {event.number: event for event in run.events()}
    assert json.loads(daq("verify", run.path, "--json").stdout)["sound"]
    data = run.files[0].path.read_bytes()
    chunks = list(chunks_of(data))
    first = {kind: (offset, span) for kind, offset, span in reversed(chunks)}
    cases = [(flipped(data, offset + at), True) for offset, _ in first.values() for at in (0, 8, 29, 93)]
    cases += [(flipped(data, first[kind][1][50]), True) for kind in (DESCRIPTION, INDEX)]
    cases += [(flipped(data, span.stop), True) for _, span in first.values() if span.stop % BLOCK]
    cases += [(data[:-1], True), (data[: first[END][0]], True), (bytes(BLOCK) + data[BLOCK:], True)]
    cases += [(flipped(data, span[9]), False) for kind, _, span in chunks[:5] if kind == RECORDS]
    cases += [(data[:length], False) for length in random.Random(1).sample(range(4 * BLOCK, len(data)), 4)]
    bad, good = run.files[0].path, daq.folder / "good.daq"
    for damaged, loses_nothing in cases:
        bad.write_bytes(damaged)
        opened = daqling.open(bad, skip_damage=True)
        named = opened.damage + [each.text for each in _core.verify_files([bad], 2)[0].damage]
        assert len(named) == 1
        assert bad.name in named[0]
        _core.recover_files([(bad, good, json.dumps(opened.files[0].description))])
        assert _core.verify_files([good], 2)[0].damage == []
        for events in (list(opened.events()), list(daqling.open(good).events())):
            assert all(event == whole[event.number] for event in events if event.complete)
            assert events == list(whole.values()) or not loses_nothing
        good.unlink()


def test_recover_makes_a_sound_copy_and_replaces_nothing(daq):
    run = daq.run(recording(emulator(count=5000, rate="max")))
    path = run.files[0].path
    damaged = flipped(path.read_bytes(), [span for kind, _, span in chunks_of(path.read_bytes())][2][40])
    path.write_bytes(damaged)
    said = daq("verify", run.path, status=3).stdout
    lost = int(re.search(r"does not match its checksum. It held (\d+) records", said)[1])
    assert f"took 5000 records of gen, and its files have {5000 - lost}" in said
    assert "exists" in daq("recover", path, "--to", path, status=2).stderr
    for to in ("saved.daq", "saved"):
        assert "does not match" in daq("recover", run.path, "--to", to, status=3).stdout
        assert "lost before recovery" in daq("verify", to).stdout
        assert len(list(daqling.open(daq.folder / to).records())) == 5000 - lost
    assert path.read_bytes() == damaged
    report = daq.run(recording(replay(run.path)), status=3).report
    assert report["modules"]["gen"]["sources"]["0"]["lost"] == lost
    assert any("does not match its checksum" in line for line in report["problems"])


def test_a_killed_recorder_leaves_what_it_had_written(daq):
    process = daq.start(recording(emulator(rate="1kHz", size=64)))

    def so_far():
        return [record.sequence for record in daq.last_run(skip_damage=True).records()]

    wait_until(so_far)
    seen = so_far()
    os.kill(daq.pid_of("disk"), signal.SIGKILL)
    assert process.wait(DEADLINE) == 1
    assert "never closed" in daq("recover", "runs/run000001", "--to", "saved.daq", status=3).stdout
    saved = [record.sequence for record in daqling.open(daq.folder / "saved.daq").records()]
    assert saved == sorted({*saved, *seen})


def test_a_replay_gives_the_same_hits_decisions_and_events(daq):
    faulty = emulator(**TRACKS["settings"], faults={"drop": 0.01, "duplicate": 0.01, "reorder": 0.01})
    modules = chain(faulty)
    modules["disk"]["inputs"] = ["wib", "tpg", "trigger", "builder"]
    first = daq.run(modules, status=3)
    again = daq.run({**modules, "wib": {**replay(first.path), "ring": 1}}, status=3)
    for name in ("wib", "trigger"):
        assert list(again.records(name)) == list(first.records(name))
    assert np.array_equal(again.hits(), first.hits())
    assert list(again.events()) == list(first.events()) != []
    assert again.report["modules"]["wib"]["sources"] == first.report["modules"]["wib"]["sources"]
    from_hits = daq.run({**modules, "wib": replay(first.path), "tpg": replay(first.path)}, status=3)
    assert list(from_hits.events()) == list(first.events())
    assert list(daq.run(recording(replay(first.path, module="builder"))).events()) == list(first.events())
    refused = daq("check", daq.topology(recording(replay(first.path, module="wob"))), status=2)
    assert "wib, tpg, trigger, builder" in refused.stderr


def test_unpacked_events_give_each_fragment_once(daq):
    first = daq.run(periodic(emulator(format="wibeth", sources=2, count=100, rate="max"), 5000, 12_000))
    stored = [(record.source, record.sequence) for record in first.records()]
    again = daq.run(chain(replay(first.path, unpack=True)) | {"disk": {"type": "recorder", "inputs": ["wib"]}})
    assert sorted((record.source, record.sequence) for record in again.records()) == sorted(set(stored))
    assert len(stored) > 2 * len(set(stored))


def test_a_repeated_replay_runs_on(daq):
    settings = {"format": "wibeth", "rate": "max"}
    once = daq.run(recording(emulator(**settings, count=50)))
    start = next(once.records())
    records = daq.run(recording(replay(once.path, repeat=3, source_offset=7))).records()
    expected = [(start.source + 7, start.sequence + n, start.timestamp + start.span * n, 0) for n in range(150)]
    assert [(r.source, r.sequence, r.timestamp, r.flags) for r in records] == expected


def test_the_parts_of_a_farm_are_joined_and_searched(daq):
    stream = daq.run(chain(emulator(format="wibeth", count=1))).streams["builder"]
    folder = daq.folder / "farm"
    folder.mkdir()
    dice = random.Random(2)
    numbers = sorted(dice.sample(range(2**40, 2**40 + 200), 120))
    times = {number: dice.randrange(1000) for number in numbers}
    for replica in (0, 1):
        share = [number for number in numbers if number % 2 == replica]
        for part in range(3):
            records = [record for n in share[30 * part : 30 * part + 30] for record in event(n, times[n])]
            description = {
                "run": 1,
                "recorder": f"disk-{replica}",
                "part": 9999 + part,
                "streams": [{**stream, "module": f"builder-{replica}"}],
                "topology": {},
                **({} if part else {"recovered": {"losses": [], "parts_missing_before": 9999}}),
            }
            write_file(folder / f"disk-{replica}.{9999 + part}.daq", description, [*records, (1, 16, part, 0, b"")], 4)
    run = daqling.open(folder)
    assert [(e.number, e.timestamp, e.complete) for e in run.events("builder")] == [
        (n, times[n], True) for n in numbers
    ]
    assert [stray.sequence for stray in run.strays()] == [0, 1, 2] * 2
    for low in range(200):
        first = 2**40 + low
        assert [e.number for e in run.events(first=first, last=first + 3)] == [
            n for n in numbers if 0 <= n - first <= 3
        ]
        within = [n for n in numbers if 5 * low <= times[n] < 5 * low + 9]
        assert [e.number for e in run.events(start=5 * low, end=5 * low + 9)] == within
    assert list(daq.run(recording(replay(folder))).events()) == list(run.events())
    (folder / "disk-1.10000.daq").unlink()
    assert "disk-1.10000.daq is missing" in daq("verify", folder, status=3).stdout
    daq("recover", folder, "--to", "saved", status=3)
    daq("verify", "saved")


def peak_memory(*command):
    """In bytes, of the largest process that the command makes."""
    measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL);"
    measure += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    return 1024 * int(subprocess.check_output([sys.executable, "-c", measure, *command], timeout=DEADLINE))


def memory_to_read(run, what):
    return peak_memory(sys.executable, "-c", f"import daqling\nfor _ in daqling.open('{run.path}').{what}(): pass")


def test_ten_times_the_data_are_read_in_the_same_memory_and_searched_by_the_index(daq):
    peaks = []
    for count in (2000, 20_000):
        run = daq.run(periodic(emulator(format="wibeth", count=count, rate="max"), 20480, 20480))
        topology = daq.folder / daq.topology({"gen": replay(run.path)})
        commands = [("verify", run.path), ("run", topology, "--output", daq.folder / "replays")]
        peaks.append(
            [*(memory_to_read(run, w) for w in ("records", "events")), *(peak_memory(DAQ, *c) for c in commands)]
        )
    assert all(large < small + 10e6 for small, large in zip(*peaks, strict=True))
    time = run.event(1500).timestamp
    assert [event.number for event in run.events(start=time, end=time + 1)] == [1500]
    for search in (
        lambda: run.event(1500),
        lambda: list(run.events(start=time, end=time + 1)),
        lambda: list(run.records(start=time, end=time + 2048)),
    ):
        assert 0 < bytes_read_by(search) < 4e6


def test_a_large_event_takes_little_more_than_its_size(daq):
    run = daq.run(periodic(emulator(format="wibeth", count=18_000, rate="max"), 2**40, 2**30))
    assert sum(len(record.payload) for record in run.records()) > 128e6
    assert memory_to_read(run, "events") < memory_to_read(run, "records") + 160e6
