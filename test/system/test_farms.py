"""Replicas, inputs that pick or sample events, and runs that outlive a module."""

import os
import signal

import pytest

import daqling
from harness import chain, emulator, wait_until

TRACKS = emulator(format="wibeth", sources=[100_000, 100_002, 100_004], count=600, rate="max", tracks=2000)


def snapshots(**settings):
    """An event of ten fragments from each of three sources, for every twenty of them."""
    return {
        "gen": emulator(sources=3, rate="20kHz", **settings),
        "trigger": {"type": "periodic_trigger", "inputs": ["gen"], "settings": {"period": "1ms", "after": "500us"}},
        "buffer": {"type": "latency_buffer", "inputs": ["gen", "trigger"]},
        "builder": {"type": "event_builder", "inputs": ["buffer", "trigger"], "settings": {"match": "decision"}},
        "disk": {"type": "recorder", "inputs": ["builder"]},
    }


def contents(events, sources=None):
    return {
        event.number: [
            (f.source, f.sequence, bytes(f.payload)) for f in event.fragments if f.source in (sources or [f.source])
        ]
        for event in events
    }


def files_of(folder, recorder):
    return [daqling.open(path) for path in sorted(folder.glob(f"{recorder}*.daq"))]


def counter(system, module, name):
    return system.status()["modules"][module]["counters"][name]


def test_farms_of_any_sizes_record_what_single_modules_do(daq):
    single = daq.run(chain(TRACKS))
    events, hits = contents(single.events()), sorted(single.hits().tolist())
    assert len(events) > 10

    modules = chain(TRACKS)
    modules["sieve"] = {"type": "event_sieve", "inputs": ["builder"], "settings": {"factor": 5}}
    modules["kept"] = {"type": "recorder", "inputs": ["sieve"]}
    modules["part"] = {"type": "recorder", "inputs": [{"from": "builder", "sources": [100_002]}]}
    for name, count in {"tpg": 3, "buffer": 2, "builder": 3, "sieve": 2, "disk": 2, "kept": 2}.items():
        modules[name] |= {"replicas": count, "ring": 1}
    output = daq("run", daq.topology(modules)).stdout
    assert "builder x3" in output
    daq("run", "runs/run000002/topology.json")

    for folder in (daq.folder / "runs/run000002", daq.folder / "runs/run000003"):
        disks = files_of(folder, "disk-")
        for index, file in enumerate(disks):
            assert contents(file.events()) == {n: event for n, event in events.items() if n % 2 == index}
        assert sorted(hit for file in disks for hit in file.hits().tolist()) == hits
        kept = [item for file in files_of(folder, "kept-") for item in contents(file.events()).items()]
        assert sorted(kept) == [(n, event) for n, event in events.items() if n % 5 == 0]
        (part,) = files_of(folder, "part")
        assert contents(part.events()) == contents(single.events(), [100_002])


def test_check_gives_a_farm_one_row(daq):
    modules = snapshots()
    modules["builder"]["replicas"] = modules["disk"]["replicas"] = 16
    output = daq("check", daq.topology(modules)).stdout
    assert "builder x16" in output
    assert "builder-" not in output


def test_17_a_monitor_that_is_slow_and_then_killed_costs_no_data(daq):
    modules = snapshots()
    modules["builder"]["ring"] = "1MiB"
    sampling = {"type": "event_sieve", "inputs": [{"from": "builder", "sampling": True}], "settings": {"sleep": "1s"}}
    modules["monitor"] = {**sampling, "on_failure": "continue"}
    modules["survivor"] = sampling
    with daq.system(modules) as system:
        # Many rings' worth go by for each event that the monitor takes, which they could not if it held any back.
        wait_until(lambda: counter(system, "monitor", "accepted") >= 2)
        wait_until(lambda: counter(system, "disk", "bytes_in") > counter(system, "monitor", "bytes_in") + (4 << 20))
        pid = system.status()["modules"]["monitor"]["pid"]
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: system.status()["modules"]["monitor"]["state"] == "error")
        system.controller.pause()
        system.controller.resume()
        before = counter(system, "builder", "events")
        wait_until(lambda: system.controller.wait(0.01) or counter(system, "builder", "events") > before + 100)
        system.controller.stop()
        report = system.report()
    assert (report["status"], report["ended_because"]) == ("clean", "it was told to stop")
    assert f'monitor: process "monitor" (pid {pid}) died, and the run went on' in report["remarks"]
    made, seen = (report["modules"][name]["counters"] for name in ("builder", "survivor"))
    assert [event.number for event in daq.last_run().events()] == list(range(made["events"]))
    assert 0 < seen["accepted"] < made["events"] / 10
    assert (seen["torn"], seen["fragments"]) == (0, seen["records_in"])


@pytest.mark.parametrize("trouble", ["exit", "throw", "throw_in_start"])
def test_a_run_goes_on_without_a_failed_module_and_says_what_it_missed(daq, trouble):
    modules = {
        "gen": {**emulator(count=2000, rate="max"), "ring": 1},
        "bad": {"type": "troublemaker", "inputs": ["gen"], "settings": {"trouble": trouble}, "on_failure": "continue"},
        "behind": {"type": "checker", "inputs": ["bad"]},
        "disk": {"type": "recorder", "inputs": ["gen"]},
    }
    run = daq.run(modules, status=3)
    assert len(list(run.records())) == 2000
    assert "the run went on" in run.report["problems"][0]
    assert any(problem.startswith("bad: never read") for problem in run.report["problems"])
    assert not run.report["reproducible"]
