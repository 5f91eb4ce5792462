"""`daqling.System` in Python. test/unit/embedding_test.cpp has what it shares with C++."""

import subprocess
import sys
import threading

import numpy as np
import pytest

import daqling
from harness import DEADLINE, emulator, recording

BUILDING = {
    "modules": {
        "boards": {"type": "inlet", "settings": {"sources": 2}},
        "builder": {"type": "event_builder", "inputs": ["boards"], "settings": {"match": "sequence"}},
        "events": {"type": "outlet", "inputs": ["builder"]},
        "disk": {"type": "recorder", "inputs": ["builder"]},
    }
}


def summary(event):
    return event.number, event.complete, event.missing, [(each.source, bytes(each.payload)) for each in event.fragments]


def test_what_is_pushed_comes_out_as_the_events_that_are_recorded(daq):
    def push():
        for number in range(2000):
            for source in (0, 1):
                if (number, source) != (7, 1):
                    assert inlet.push(np.full(1000, number, "<u2")[::2], source=source, sequence=number)
        inlet.close()

    with daqling.System(BUILDING, output=daq.folder) as system:
        inlet, outlet = system.inlet("boards"), system.outlet("events")
        assert (system.report(), system.run_folder(), inlet.push(b"early")) == (None, None, False)
        system.start()
        assert (list(outlet.events(timeout=0.01)), outlet.ended, system.wait(0.01)) == ([], False, None)
        pusher = threading.Thread(target=push)
        pusher.start()
        events = [next(outlet.events()), *system.outlet("events").events()]
        pusher.join()
        assert (outlet.ended, system.wait()["status"]) == (True, "lossy")
        recorded = daqling.open(system.run_folder()).events()
    assert list(map(summary, events)) == list(map(summary, recorded))
    assert [(event.number, event.missing) for event in events] == [(n, [1] * (n == 7)) for n in range(2000)]
    assert bytes(events[300].fragments[1].payload) == (300).to_bytes(2, "little") * 500


def test_a_system_takes_several_runs_with_changed_settings(daq):
    modules = recording(emulator(count=5, rate="max")) | {"out": {"type": "outlet", "inputs": ["gen"]}}
    with daqling.System(daq.folder / daq.topology(modules), output=daq.folder) as system:
        for count in (5, 3):
            system.configure(f"gen.count={count}")
            assert system.run()["status"] == "clean"
            assert [record.sequence for record in system.outlet("out").records()] == list(range(count))
        with pytest.raises(daqling.TopologyError, match='Did you mean "count"'):
            system.configure("gen.cuont=1")
        with pytest.raises(daqling.TopologyError, match='Did you mean "out"'):
            system.outlet("uot")
        assert system.run(runs=2)["run"] == 4
    with pytest.raises(daqling.Error, match="closed"):
        system.start()


def test_an_outlet_has_the_records_of_one_start(daq):
    modules = {"gen": emulator(count=5, rate="max", size=64), "out": {"type": "outlet", "inputs": ["gen"]}}
    with daqling.System({"modules": modules}, output=daq.folder) as system:
        first = system.outlet("out")
        assert (list(first.records(timeout=0.01)), first.ended) == ([], False)
        system.run()
        assert next(first.records()).sequence == 0
        system.start(runs=3)
        assert [record.sequence for record in system.outlet("out").records()] == [0, 1, 2, 3, 4] * 3
        with pytest.raises(daqling.Error, match="gets no events"):
            next(first.events())
        assert [record.sequence for record in first.records()] == [1, 2, 3, 4]
        system.configure("gen.size=128")
        last = system.outlet("out")
        system.run()
        assert [len(record.payload) for record in last.records()] == [128] * 5


def test_an_inlet_believes_any_sequence_and_names_a_stamp_that_is_no_whole_number(daq):
    sequences = [0, 1, 2000, 4000, 4001, 100_000]
    modules = {"in": {"type": "inlet"}, "out": {"type": "outlet", "inputs": ["in"]}}
    with daqling.System({"modules": modules}, output=daq.folder) as system:
        system.start()
        with pytest.raises(TypeError, match="timestamp must be a whole number"):
            system.inlet("in").push(b"", timestamp=1.5)
        assert all(system.inlet("in").push(b"", sequence=np.int64(each)) for each in sequences)
        assert system.stop()["modules"]["in"]["sources"]["0"]["lost"] == 100_001 - len(sequences)
        assert [record.sequence for record in system.outlet("out").records()] == sequences


def test_a_script_ends_quietly_while_its_threads_use_a_system(daq):
    script = f"""if True:
        import threading, daqling
        system = daqling.System({BUILDING})
        system.start()
        def again(call):
            while True:
                call()
        inlet, outlet = system.inlet("boards"), system.outlet("events")
        for call in (lambda: inlet.advance(1), lambda: list(outlet.records())):
            threading.Thread(target=again, args=[call], daemon=True).start()
    """
    result = subprocess.run([sys.executable, "-c", script], cwd=daq.folder, capture_output=True, timeout=DEADLINE)
    assert (result.returncode, result.stderr) == (0, b"")


def test_an_inlet_outside_an_application_is_refused_with_the_reason(daq):
    result = daq("run", daq.topology(BUILDING["modules"]), status=1)
    assert "works only in an application that embeds the system" in result.stdout + result.stderr


def test_ctrl_c_reaches_a_script_that_waits_and_its_run_ends_in_good_order(daq):
    script = f"""if True:
        import os, signal, threading, daqling
        system = daqling.System({{"modules": {recording(emulator(rate="1kHz"))}}})
        system.start()
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
        system.wait()
    """
    result = subprocess.run([sys.executable, "-c", script], cwd=daq.folder, capture_output=True, timeout=DEADLINE)
    assert result.stderr.endswith(b"KeyboardInterrupt\n")
    assert daq.last_run().report["status"] == "clean"
