"""With "on_failure": "restart", the real Supervisor brings a process back, and the run goes on."""

import itertools
import os
import signal
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from daqling.records import Absence
from harness import chain, emulator, file_reader, frozen, recording, wait_until
from wire import Sender

RESTART = {"on_failure": "restart"}


def until(system, condition):
    def look():
        assert not system.controller.wait(0), system.report()["problems"]
        return condition(system.status()["modules"])

    wait_until(look)


def kill(system, name, number=signal.SIGKILL):
    """Returns once its successor is running."""
    before = system.status()["modules"][name]
    os.kill(before["pid"], number)
    until(system, lambda modules: modules[name]["restarts"] > before["restarts"] and modules[name]["state"] != "error")


def until_more(system, name, counter, more):
    target = system.status()["modules"][name]["counters"][counter] + more
    until(system, lambda modules: modules[name]["counters"][counter] >= target)


def finish(system):
    """The report of a run that is lossy for its restarts, and balances."""
    system.controller.stop()
    report = system.report()
    assert (report["status"], report["reproducible"]) == ("lossy", False), report["problems"]
    assert "was restarted" in report["problems"][0]
    assert not any("never read" in problem for problem in report["problems"])
    assert all(link["written"] == link["read"] + link["skipped"] for link in report["links"])
    return report


def test_24_a_consumer_is_killed_100_times_mid_batch(daq):
    # It takes a millisecond over each event and always has a batch waiting, so each kill finds it holding one.
    modules = {
        "gen": {**emulator(rate="2kHz", size=64), "ring": 1, "process": "front"},
        "builder": {"type": "event_builder", "inputs": ["gen"], "ring": "8KiB", "process": "front"},
        "check": {"type": "checker", "inputs": ["gen"], "process": "front"},
        "victim": {"type": "event_sieve", "inputs": ["builder"], "settings": {"sleep": "1ms"}, **RESTART},
    }
    with daq.system(modules) as system:
        supervisor = daq.pid_of("supervisor_main.py")
        front = system.status()["modules"]["gen"]["pid"]
        held = set(Path(f"/proc/{front}/fd").iterdir())
        pids = set()
        for _ in range(100):
            until_more(system, "victim", "records_in", 1)
            until(system, lambda modules: modules["builder"]["ring"]["used"] > 0)
            pids.add(pid := system.status()["modules"]["victim"]["pid"])
            assert f"PPid:\t{supervisor}\n" in Path(f"/proc/{pid}/status").read_text()
            kill(system, "victim")
        until_more(system, "victim", "accepted", 100)
        assert len(pids) == 100
        assert len(set(Path(f"/proc/{front}/fd").iterdir())) <= len(held) + 1
        system.controller.pause()
        until(system, lambda modules: modules["builder"]["ring"]["used"] == 0)
        report = finish(system)
        assert system.status()["state"] == "ready"
    assert report["modules"]["victim"]["restarts"] == 100
    made, checked, victim = (report["modules"][name]["counters"] for name in ("builder", "check", "victim"))
    assert made["events"] == checked["records_in"] == report["modules"]["gen"]["sources"]["0"]["received"]
    assert (made["incomplete"], checked["corrupt"], victim["torn"]) == (0, 0, 0)
    (link,) = (link for link in report["links"] if link["to"] == "victim")
    assert link["skipped"] >= 100
    assert [(each["times"], each["active"]) for each in report["alarms"] if each["name"] == "dead process"] == [
        (100, False)
    ]


def test_each_module_of_a_chain_comes_back_and_events_go_on(daq):
    modules = chain(emulator(format="wibeth", sources=2, rate="4kHz", tracks=1000))
    modules = {name: {**module, **RESTART} for name, module in modules.items()}
    modules["wib"]["ring"] = 1
    modules["trigger"]["settings"]["credits"] = 2
    modules["disk"]["inputs"] = ["builder"]
    with daq.system(modules) as system:

        def choke():
            # The hardest case: its successor finds everybody waiting, so that no new record wakes it.
            until(system, lambda modules: modules["wib"]["held_back"])

        for name in modules:
            until_more(system, "disk", "records_in", 50)
            if name in ("wib", "disk"):
                kill(system, name, signal.SIGTERM if name == "disk" else signal.SIGKILL)
                continue
            with frozen(system.status()["modules"][name]["pid"]):
                choke()
                kill(system, name)
        until_more(system, "builder", "events", 20)
        report = finish(system)
    assert [module["restarts"] for module in report["modules"].values()] == [1] * 6
    assert [file["path"] for file in report["files"]] == ["disk.0000.daq", "disk.0001.daq"]
    events = list(daq.last_run().events())
    assert all(a.number < b.number and a.timestamp < b.timestamp for a, b in itertools.pairwise(events))
    # Once the sources have begun, what a restarted buffer lacks is lost, and does not pass for the run's edge.
    begun = itertools.dropwhile(lambda event: not event.complete, events)
    assert not any(Absence.NOT_STARTED in event.reasons.values() for event in begun)
    assert sum(event.complete for event in events[-10:]) >= 5
    source = report["modules"]["wib"]
    assert sum(each["received"] for each in source["sources"].values()) == source["counters"]["records_out"]


@pytest.mark.parametrize("kind", ["emulator", "faulty emulator", "file"])
def test_a_source_that_can_wait_goes_on_with_nothing_missing_or_twice(daq, kind):
    source = emulator(sources=3, count=400, rate="max", faults={"drop": 0.01} if kind == "faulty emulator" else None)
    if kind == "file":
        (daq.folder / "data").write_bytes(b"".join(struct.pack("<I", n).ljust(1024) for n in range(1200)))
        source = file_reader("data", format={"sequence": {"offset": 0, "bytes": 4}, "size": 1024})
    modules = recording({**source, "ring": 1, **RESTART})
    # While this file exists, a reader keeps all it has read, and so holds the source in the middle of its data.
    (dam := daq.folder / "dam").touch()
    hoarding = {"trouble": "hoard", "while_exists": str(dam)}
    modules["dam"] = {"type": "troublemaker", "inputs": ["gen"], "settings": hoarding, "on_failure": "continue"}
    modules["idle"] = emulator(rate=0, source_offset=9)  # With a module that waits for nobody, that is no deadlock.

    def contents():
        wait_until(lambda: system.controller.wait(0.01))
        run = daq.last_run()
        records = [(each.source, each.sequence, bytes(each.payload)) for each in run.records()]
        return records, run.report["modules"]["gen"]["sources"], run.report["modules"]["gen"]["counters"]["bytes_out"]

    with daq.system(modules) as system:
        until(system, lambda modules: modules["gen"]["held_back"])
        kill(system, "gen")
        dam.unlink()
        os.kill(system.status()["modules"]["dam"]["pid"], signal.SIGKILL)
        disturbed = contents()
        system.controller.start()
        assert contents() == disturbed
        assert len(disturbed[0]) > 1100


def test_a_live_reader_counts_what_it_missed_and_a_recorder_overwrites_nothing(daq):
    sender = Sender()
    layout = {"sequence": {"offset": 0, "bytes": 2}, "size": 64}
    reader = {"type": "udp_reader", "settings": {"address": sender.address, "port": sender.port, "format": layout}}
    modules = {name: {**module, **RESTART} for name, module in recording(reader).items()}

    def record(numbers):
        before = system.status()["modules"]["disk"]["counters"]["recorded"]
        sender.send(struct.pack("<H", number % 65536).ljust(64) for number in numbers)
        until(system, lambda modules: modules["disk"]["counters"]["recorded"] == before + len(numbers))

    with daq.system(modules) as system:
        record(range(65500, 65600))
        kill(system, "gen")
        record(range(65630, 65700))
        kill(system, "disk")
        first = (system.controller.run_folder / "disk.0000.daq.part").read_bytes()
        record(range(65700, 65800))
        report = finish(system)
        run = daq.last_run(skip_damage=True)
        # Supervisor brings back one that dies between runs too, and that must not cost the next run.
        os.kill(pid := system.status()["modules"]["disk"]["pid"], signal.SIGKILL)
        wait_until(lambda: system.controller.wait(0) and system.status()["modules"]["disk"]["state"] == "error")
        wait_until(lambda: any(words[1:2] == ["disk"] for other, words in daq.processes().items() if other != pid))
        system.controller.start()
        system.controller.stop()
        assert system.report()["status"] == "clean"
    assert [file["path"] for file in report["files"]] == ["disk.0000.daq.part", "disk.0001.daq"]
    assert (run.path / "disk.0000.daq.part").read_bytes() == first
    assert [record.sequence for record in run.records()] == [*range(65500, 65600), *range(65630, 65800)]
    account = report["modules"]["gen"]["sources"]["0"]
    assert (account["received"], account["lost"], account["resyncs"]) == (270, 30, 0)


def test_a_module_that_throws_takes_its_process_along_and_a_crash_loop_fails_the_run(daq):
    fault = daq.folder / "fault"
    modules = {
        "gen": emulator(),
        "bad": {
            "type": "troublemaker",
            "inputs": ["gen"],
            "settings": {"trouble": "throw"},
            "process": "back",
            **RESTART,
        },
        "disk": {"type": "recorder", "inputs": ["bad"], "process": "back"},
        "loop": {"type": "troublemaker", "inputs": ["gen"], **RESTART},
    }
    modules["loop"]["settings"] = {"trouble": "throw_in_start", "while_exists": str(fault)}
    with daq.system(modules) as system:
        until(system, lambda modules: modules["disk"]["restarts"] == 1 and modules["disk"]["state"] == "running")
        status = system.status()
        assert status["verdict"] == "lossy"
        assert status["problems"][0] == 'process "back" was restarted once, because bad failed: packet 100 is cursed'
        fault.touch()
        os.kill(status["modules"]["loop"]["pid"], signal.SIGKILL)
        wait_until(lambda: system.controller.wait(0.01))
    report = daq.last_run().report
    assert (report["status"], report["modules"]["loop"]["restarts"]) == ("failed", 5)
    assert report["problems"][0] == (
        'process "loop" failed 5 times in a row as soon as it was restarted: loop failed: the high voltage is off'
    )
    assert [file["path"] for file in report["files"]] == ["disk.0000.daq", "disk.0001.daq"]


def test_a_process_that_dies_over_a_pause_is_restarted_and_the_run_goes_on(daq):
    modules = {"gen": emulator(rate="1kHz"), "sink": {"type": "checker", "inputs": ["gen"], **RESTART}}
    with daq.system(modules) as system, ThreadPoolExecutor() as pool:
        sink = system.status()["modules"]["sink"]["pid"]
        with frozen(sink):
            pausing = pool.submit(system.controller.pause)
            wait_until(lambda: system.status()["busy"] == "pausing")
            os.kill(sink, signal.SIGKILL)
            pausing.result()
        until(system, lambda modules: modules["sink"]["restarts"] == 1)
        system.controller.resume()
        until_more(system, "sink", "records_in", 10)
        finish(system)


def test_a_process_that_was_told_to_quit_answers_while_it_waits_for_its_inputs_to_end(daq):
    with daq.system(recording(emulator(rate="1kHz"))) as system:
        os.kill(system.status()["modules"]["disk"]["pid"], signal.SIGTERM)
        wait_until(lambda: system.status()["verdict"] == "failed")
        system.controller.pause()
        system.controller.resume()
        system.controller.stop()
        problems = [each for each in system.report()["problems"] if not each.endswith(") died")]  # If it has left.
        assert problems == ["disk: its process was told to quit, or lost its controller"]
