"""Failures known from real shifts, each with its right outcome."""

import itertools
import json
import os
import random
import re
import signal
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import pytest

import daqling
from daqling import Absence, _core
from daqling.bench.usage import private_bytes
from daqling.local_system import LocalSystem
from daqling.run_list import RunList
from harness import DEADLINE, ROOT, chain, emulator, file_reader, in_private_mounts, recording, wait_until
from staying import counter, pids, staying, unique_name
from test_builder import building, udp_reader
from test_readers import TIMED, packet
from wire import Sender

ATTEMPTS = 5
"""At a bound on time. A loaded machine can make any one of them late, but none early."""


def test_a_source_that_sends_nothing_stops_promptly_however_often_it_is_told(daq):
    process = daq.start(chain(emulator(format="wibeth", rate=0)))
    numbers = itertools.cycle([signal.SIGINT, signal.SIGTERM])
    wait_until(lambda: process.send_signal(next(numbers)) or process.poll() is not None)
    assert process.returncode == 0
    run = daq.last_run()
    assert run.report["status"] == "clean"
    assert run.report["seconds"] < 2
    assert [file.path.name for file in run.files] == ["disk.0000.daq"]
    assert (list(run.records()), list(run.events()), len(run.hits())) == ([], [], 0)


def test_extra_stops_are_harmless(daq):
    plan = _core.Plan(daq.folder / daq.topology(recording(emulator(rate=0))), [])
    with LocalSystem(plan, daq.folder / "runs") as system:
        system.controller.stop()
        system.controller.start()
        reports = []
        for _ in range(3):
            system.controller.stop()
            reports.append(system.report())
        assert system.status()["state"] == "ready"
    assert reports == [daq.last_run().report] * 3


def test_every_fragment_is_on_disk_whenever_the_stop_comes(daq):
    modules = {
        "a": emulator(sources=[0], rate="10kHz", size=64),
        "b": {**emulator(sources=[1], rate="10kHz", size=100), "ring": 1},
        "c": {"type": "batching_source", "settings": {"source": 2}},
        "disk": {"type": "recorder", "inputs": ["a", "b", "c"], "settings": {"max_rate": "1 MB/s"}},
    }
    dice = random.Random(2)
    backlogs = []
    with LocalSystem(_core.Plan(daq.folder / daq.topology(modules), []), daq.folder / "runs") as system:
        for _ in range(50):
            system.controller.start()
            time.sleep(dice.uniform(0, 0.05))
            backlogs.append(system.status()["modules"]["a"]["ring"]["used"])
            system.controller.stop()
            run = daq.last_run()
            on_disk = defaultdict(list)
            for record in run.records():
                assert int.from_bytes(record.payload[:8], "little") == record.sequence
                on_disk[record.source].append(record.sequence)
            for source, name in enumerate("abc"):
                emitted = run.report["modules"][name]["sources"][str(source)]["received"]
                assert on_disk[source] == list(range(emitted))
            assert run.report["status"] == "clean"
    assert run.report["run"] == 50
    assert max(backlogs) > 10_000


def test_1000_starts_and_stops_leave_descriptors_threads_and_memory_as_they_were(daq):
    modules = {
        "gen": {**emulator(sources=2, size=64), "ring": 1},
        "builder": {"type": "event_builder", "inputs": ["gen"], "ring": 1},
        "disk": {"type": "recorder", "inputs": ["builder"], "settings": {"min_free_space": 0}},
    }
    # In memory, as a disk would take its time over several syncs for each run.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as output, staying(daq, modules, "--output", output) as system:
        processes = {"controller": system.address.pid, **pids(system)}

        def take_runs(count):
            system.start(duration="1ms", runs=count - 5)
            while (waited := system.wait_for_series(0))["report"] is None:
                run = system.status()["run"]
                assert system.wait(10) or system.status()["run"] > run or system.wait(DEADLINE), "it hangs"
            assert waited["series"] == {"clean": count - 5, "lossy": 0, "failed": 0}
            for _ in range(5):
                system.start()
                assert system.stop()["status"] == "clean"

        def held():
            """The least of several looks, as the thread and the socket of a request outlast its answer."""
            folders = [Path("/proc", str(pid), kind) for pid in processes.values() for kind in ("fd", "task")]
            looks = [[len(list(folder.iterdir())) for folder in folders] for _ in range(20)]
            return [min(counts) for counts in zip(*looks, strict=True)]

        def memory():
            return {name: private_bytes(pid) for name, pid in processes.items()}, system.logs(limit=1)[0]["number"]

        take_runs(50)
        held_before, (before, lines_before) = held(), memory()
        take_runs(950)
        wait_until(lambda: all(now <= then for now, then in zip(held(), held_before, strict=True)))
        after, lines_after = memory()
        assert (system.status()["run"], {"controller": system.address.pid, **pids(system)}) == (1000, processes)
    growth = {name: after[name] - before[name] for name in processes}
    growth["controller"] -= 700 * (lines_after - lines_before)  # It keeps the log, up to its last 50,000 lines.
    assert max(growth.values()) < 500_000, growth


def test_a_disk_that_somebody_else_fills_is_named_and_the_report_still_gets_onto_it(daq):
    (daq.folder / "runs").mkdir()
    small = in_private_mounts(f"-t tmpfs -o size=10m tmpfs {daq.folder}/runs")
    up = daq("up", daq.topology(recording(emulator(rate="1kHz"))), "--name", unique_name(), "--json", prefix=small)
    system = daqling.connect(json.loads(up.stdout)["pid"], DEADLINE)
    output = Path(f"/proc/{system.address.pid}/root{daq.folder}/runs")
    system.start()
    wait_until(lambda: counter(system, "disk", "recorded"))
    with pytest.raises(OSError, match="No space left"):
        (output / "other").write_bytes(bytes(10 << 20))
    report = system.wait(DEADLINE)
    assert report["status"] == "failed"
    assert any(f"{daq.folder}/runs/run000001" in alarm["text"] for alarm in report["alarms"])
    run = daqling.open(output / "run000001", skip_damage=True)
    assert run.report == report
    assert [record.sequence for record in run.records()] == list(range(counter(system, "disk", "recorded")))

    with pytest.raises(OSError, match="No space left"):
        (output / "more").write_bytes(bytes(10 << 20))
    with pytest.raises(daqling.Error, match="No space left"):
        system.start()
    assert [path.name for path in output.glob("run*")] == ["run000001"]
    system.down()


def seconds_until(condition):
    began = time.monotonic()
    wait_until(condition)
    return time.monotonic() - began


def active_alarms(system):
    return [alarm for alarm in system.status()["alarms"] if alarm["active"]]


def test_a_full_disk_is_an_alarm_within_a_second(daq):
    (daq.folder / "runs").mkdir()
    small = in_private_mounts(f"-t tmpfs -o size=10m tmpfs {daq.folder}/runs")
    topology = daq.topology(recording({**emulator(rate="2kHz"), "ring": "1MiB"}))
    up = daq("up", topology, "--name", unique_name(), "--json", prefix=small)
    system = daqling.connect(json.loads(up.stdout)["pid"], DEADLINE)
    other = Path(f"/proc/{system.address.pid}/root{daq.folder}/runs/other")

    def delay():
        folder = f"runs/run{system.start():06}"
        with pytest.raises(OSError, match="No space left"):
            other.write_bytes(bytes(10 << 20))
        seconds = seconds_until(lambda: any(folder in alarm["text"] for alarm in active_alarms(system)))
        system.stop()
        other.unlink()
        return seconds

    assert any(delay() < 1 for _ in range(ATTEMPTS))
    system.down()


def test_a_silent_source_is_named_within_five_seconds_and_costs_no_memory(daq):
    senders = {source: Sender() for source in (1, 2, 3)}
    readers = {f"board{source}": udp_reader(sender, TIMED, sources=[source]) for source, sender in senders.items()}
    numbers = itertools.count()

    def send(*sources, count=20):
        """Returns whether the second source is called silent."""
        burst = list(itertools.islice(numbers, count))
        for source in sources:
            senders[source].send([packet(source, number) for number in burst])
        time.sleep(0.05)
        return any(alarm["name"] == "silent source 2" for alarm in active_alarms(system))

    def delay():
        events = counter(system, "builder", "events")
        wait_until(lambda: not send(1, 2, 3) and counter(system, "builder", "events") > events + 10)
        return seconds_until(lambda: send(1, 3))

    with staying(daq, building(readers, match="sequence")) as system:
        system.start()
        assert any(delay() < 5 for _ in range(ATTEMPTS))
        builder = pids(system)["builder"]
        before, events = private_bytes(builder), counter(system, "builder", "incomplete")
        wait_until(lambda: send(1, 3, count=200) and counter(system, "builder", "incomplete") > events + 4000)
        assert private_bytes(builder) - before < 100_000


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for a /dev/shm that no other test clears up")
@pytest.mark.parametrize("spoiled", [[], ["gen.ring", "gen.status"], ["*"]], ids=["nothing", "gen", "everything"])
def test_after_everything_is_killed_and_its_memory_spoiled_the_next_run_works_and_another_system_goes_on(daq, spoiled):
    with staying(daq, recording(emulator(rate="1kHz", size=64)), "--output", "other") as other:
        other.start()
        bystanders = daq.processes().keys()
        doomed = daqling.connect(daq.start(recording(emulator(rate="1kHz"))).pid, DEADLINE)
        wait_until(lambda: counter(doomed, "disk", "recorded"))
        victims = daq.processes().keys() - bystanders
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in victims:
                os.kill(pid, number)
        wait_until(lambda: daq.processes().keys() == bystanders and not doomed.is_up())
        workspace = doomed.address.workspace
        for path in filter(Path.is_file, (path for pattern in spoiled for path in workspace.glob(pattern))):
            path.write_bytes(random.Random(22).randbytes(path.stat().st_size))

        assert [record.sequence for record in daq.run(recording(emulator(count=10))).records()] == list(range(10))
        assert not workspace.exists()
        report = other.stop()
    sent = report["modules"]["gen"]["sources"]["0"]["received"]
    assert report["status"] == "clean"
    assert [record.sequence for record in daqling.open(daq.folder / "other/run000001").records()] == list(range(sent))

    killed = daqling.open(daq.folder / "runs/run000001", skip_damage=True)
    assert RunList(daq.folder / "runs").get(1)["status"] == "failed"
    if spoiled != ["*"]:
        assert (killed.report["status"], killed.report["ended_because"]) == ("failed", "its controller died")
        assert 0 < killed.report["modules"]["disk"]["counters"]["recorded"] <= len(list(killed.records()))
        assert any("gen: its counts are lost" in line for line in killed.report["problems"]) == bool(spoiled)


def test_a_faulty_topology_is_refused_before_anything_starts(daq):
    (daq.folder / "lab.json").write_text("""{"modules": {
      "gen": {"type": "emulator", "settings": {"count": 5,
                                               "count": 6}},
      "builder": {"type": "event_builder", "inputs": ["gen"], "settings": {"timout": 5}},
      "disk": {"type": "recorder", "inputs": ["biulder"]}
    }}""")
    for command in ("check", "run"):
        assert daq(command, "lab.json", status=2).stderr.splitlines() == [
            'lab.json:3: the key "count" is repeated. It is first on line 2.',
            'lab.json:4: module "builder" has no setting "timout". Did you mean "timeout"?',
            'lab.json:5: module "disk": "inputs" names "biulder", but there is no such module. Did you mean "builder"?',
        ]
    assert not (daq.folder / "runs").exists()


def test_a_module_that_throws_in_start_rolls_the_others_back(daq):
    fault = daq.folder / "fault"
    fault.touch()
    modules = {
        "gen": emulator(count=500, rate="max"),
        "hv": {
            "type": "troublemaker",
            "inputs": ["gen"],
            "settings": {"trouble": "throw_in_start", "while_exists": "fault"},
        },
        "thin": {"type": "thinner", "inputs": ["hv"]},
        "disk": {"type": "recorder", "inputs": ["thin"]},
    }
    result = daq("run", daq.topology(modules), status=1)
    assert "hv: the high voltage is off" in result.stderr
    assert "running" not in result.stdout
    failed = daq.last_run()
    assert (failed.report["status"], list(failed.records())) == ("failed", [])
    assert "the high voltage is off" in (failed.path / "logs/hv.log").read_text()
    fault.unlink()
    assert [record.sequence for record in daq.run(modules).records()] == list(range(0, 500, 10))


def test_a_ring_larger_than_the_shared_memory_is_a_message(daq):
    container = in_private_mounts("-t tmpfs -o size=64m tmpfs /dev/shm")
    demo = ROOT / "configs/demo.json"
    message = daq("run", demo, "--set", "buffer.capacity=1GiB", status=1, prefix=container).stderr
    assert message.startswith("wib: ring needs 1.3 GiB")
    assert '/dev/shm has 64 MiB (67108864 bytes) free. Lower "capacity" of "buffer", or enlarge /dev/shm.' in message
    assert int(re.search(r"\((\d+) bytes\)", message)[1]) > 2**30
    assert not (daq.folder / "runs").exists()
    daq("run", demo, "--set", "wib.count=3000", prefix=container)


def windows_over(source):
    """Asks for the two frames from every fourth on."""
    modules = chain(source)
    del modules["tpg"]
    settings = {"period": 4 * 2048, "after": 2 * 2048}
    modules["trigger"] = {"type": "periodic_trigger", "inputs": ["wib"], "settings": settings}
    modules["disk"]["inputs"] = ["builder"]
    return modules


def test_a_window_in_the_future_is_answered_at_the_stop(daq):
    modules = windows_over(emulator(format="wibeth", rate="20Hz"))
    modules["trigger"]["settings"] = {"period": "1h", "after": 1000 * 2048}
    run = daq.run(modules, "--duration", "300ms")
    (event,) = run.events()
    assert len(event.fragments) == run.report["modules"]["wib"]["counters"]["records_out"] > 0
    assert (event.complete, event.cut, event.reasons) == (False, True, {0: Absence.ENDED})


def test_an_empty_buffer_answers(daq):
    modules = windows_over(emulator(format="wibeth", count=20_000, rate="max"))
    modules["idle"] = emulator(format="wibeth", sources=[7], rate=0)
    modules["buffer"]["inputs"] = ["idle", "trigger"]
    events = list(daq.run(modules).events())
    assert [(event.fragments, event.cut, event.reasons) for event in events] == [
        ([], True, {7: Absence.NOT_STARTED})
    ] * 5000


def test_a_window_across_a_lost_frame_says_so(daq):
    frames = list(daq.run(recording(emulator(format="wibeth", sources=2, count=12))).records())
    kept = [frame.payload for frame in frames if (frame.source, frame.sequence) != (1, 5)]
    (daq.folder / "holed.wibeth").write_bytes(b"".join(kept))
    run = daq.run(windows_over(file_reader("holed.wibeth")), status=3)
    assert [(len(event.fragments), event.complete, event.cut, event.reasons) for event in run.events()] == [
        (4, True, False, {}),
        (3, False, False, {1: Absence.LOST}),
        (4, True, False, {}),
    ]
    assert run.report["problems"] == [
        "wib: source 1 lost 1 of 12 packets before the reader",
        "builder: source 1 is missing from 1 of 3 events",
        "builder: 1 events are incomplete because data were lost",
    ]


def test_the_papers_of_a_run_are_not_listed_as_the_files_of_a_module_of_their_name(daq):
    run = daq.run({"topology": emulator(count=1), "disk": {"type": "recorder", "inputs": ["topology"]}})
    assert [file["path"] for file in run.report["files"]] == ["disk.0000.daq"]
    folder = daq.folder / "runs/run000001"
    assert (folder / "topology.json").stat().st_mtime_ns <= (folder / "disk.0000.daq").stat().st_mtime_ns
