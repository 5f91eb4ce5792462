"""A tap shows what a module writes, and the run knows nothing of it."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import daqling
from harness import DAQ, DEADLINE, chain, emulator, frozen, recording, wait_until


def connect(process):
    return daqling.connect(process.pid, DEADLINE)


def test_it_shows_each_kind_of_output_as_it_was_recorded(daq):
    modules = chain(emulator(format="wibeth", sources=2, rate="2kHz", tracks=500))
    modules["disk"]["inputs"] += ["wib", "trigger"]
    with daq.during_run(modules) as process:

        def tap(*arguments, status=0):
            return daq("tap", "--name", process.pid, *arguments, status=status)

        picks = {"wib": ["--source", 1], "tpg": [], "trigger": [], "builder": []}
        with ThreadPoolExecutor(len(picks) + 2) as pool:
            readable = pool.submit(tap, "builder", "--count", 1)
            raw = pool.submit(tap, "wib", "--count", 4, "--source", 0, "--to", "frames")
            results = pool.map(lambda module: tap(module, "--json", "-n", 3, *picks[module]), picks)
        shown = {
            module: [json.loads(line) for line in result.stdout.splitlines()]
            for module, result in zip(picks, results, strict=True)
        }
        line = readable.result().stdout
        assert raw.result().stdout == ""
        assert "exists" in tap("wib", "--to", "frames", status=2).stderr
        for module, message in [("tgp", '"tpg"?'), ("disk", "no output")]:
            with pytest.raises(daqling.TopologyError, match=message):
                connect(process).tap(module)
        assert "no source 7. It has: 0, 1" in tap("wib", "--source", 7, status=2).stderr
    run = daq.last_run()
    assert [len(items) for items in shown.values()] == [3] * 4
    frames = {(record.source, record.sequence): bytes(record.payload) for record in run.records("wib")}
    assert all(bytes.fromhex(each["payload"]) == frames[1, each["sequence"]] for each in shown["wib"])
    raw = (daq.folder / "frames").read_bytes()
    assert len(raw) == 4 * 7200
    assert {raw[at : at + 7200] for at in range(0, len(raw), 7200)} <= {v for k, v in frames.items() if k[0] == 0}
    hits = set(run.hits().tolist())
    assert all(tuple(each[name] for name in daqling.HIT_DTYPE.names) in hits for each in shown["tpg"])
    for decision in shown["trigger"]:
        assert tuple(decision["window"]) == run.event(decision["number"]).window
    for event in shown["builder"]:
        stored = run.event(event["number"])
        assert [each["payload"] for each in event["fragments"]] == [each.payload.hex() for each in stored.fragments]
    stored = run.event(int(line.split()[1]))
    assert f"time {stored.timestamp}  {len(stored.fragments)} fragments of 2 sources" in line


def test_a_tap_that_is_frozen_holds_nothing_back_and_a_closed_pipe_ends_it(daq):
    with daq.during_run(recording({**emulator(), "ring": "256KiB"})) as process:
        system = connect(process)
        command = [DAQ, "tap", "gen", "--name", str(process.pid)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as tap:
            first = int(tap.stdout.readline().split()[3])
            with frozen(tap.pid):
                wait_until(lambda: system.status()["links"][0]["read"] > first + 5000)
            tap.stdout.close()
            assert tap.wait(DEADLINE) == 0
            assert "Error" not in tap.stderr.read()
    assert daq.last_run().report["status"] == "clean"


def test_it_gets_whole_records_and_events_from_fast_outputs_that_nobody_reads(daq):
    modules = {
        "alone": emulator(rate="100kHz"),
        "gen": emulator(sources=3, rate="20kHz"),
        "builder": {"type": "event_builder", "inputs": ["gen"], "replicas": 2},
    }
    with daq.during_run(modules) as process:
        with connect(process).tap("alone") as tap:
            records = [record for record, _ in zip(tap.records(DEADLINE), range(50), strict=False)]
            assert tap.skipped > 0
            assert len(records) == 50
            assert [record.sequence for record in records] == sorted({record.sequence for record in records})
            assert all(record.sequence.to_bytes(8, "little") in bytes(record.payload[:32]) for record in records)
        with connect(process).tap("builder") as tap:
            replicas = set()
            for event in tap.events(DEADLINE):
                assert [(each.source, each.sequence) for each in event.fragments] == [
                    (n, event.number) for n in range(3)
                ]
                replicas.add(event.number % 2)
                if len(replicas) == 2:
                    break
            assert replicas == {0, 1}


def test_it_ends_with_a_system_that_is_killed_and_leaves_its_rings(daq):
    with connect(daq.start(recording(emulator(rate=0)))).tap("gen") as tap:
        processes = daq.processes()
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in processes:
                os.kill(pid, number)
        list(tap.records(DEADLINE))
        assert tap.ended
    wait_until(lambda: not daq.processes())
    daq.run(recording(emulator(count=1)))  # It sweeps up.


def test_it_outlasts_runs_and_a_change_that_replaces_the_rings(daq):
    with daq.system(recording(emulator(count=50, rate="max"))) as local:
        wait_until(lambda: local.controller.wait(0.01))
        with daqling.connect(os.getpid(), DEADLINE).tap("gen") as tap:

            def sources_of_a_run():
                local.controller.start()
                wait_until(lambda: local.controller.wait(0.01))
                return [record.source for record in tap.records(0)]

            assert sources_of_a_run() == sources_of_a_run() == [0] * 50
            changed = daqling._core.Plan(daq.folder / "lab.json", ["gen.sources=[5]", "gen.ring=1MiB"])
            assert local.controller.reconfigure(changed)
            assert list(tap.records(0)) == []
            assert tap.stream["groups"][0]["sources"] == [5]
            assert sources_of_a_run() == [5] * 50
            assert tap.skipped == 0
