"""Changes to a system that is up, and runs that follow each other unattended."""

import json
import os
import signal
import socket
import struct
import subprocess
import sys

import pytest

import daqling
from harness import DEADLINE, chain, emulator, file_reader, recording, wait_until
from staying import pids, staying, unique_name
from test_manual import example
from wire import Sender

PACKET = struct.pack("<16xII8x", 0, 32)


def thinned(port):
    return {
        "gen": emulator(count=100, rate="max"),
        "thin": {"type": "thinner", "inputs": ["gen"]},
        "disk": {"type": "recorder", "inputs": ["thin"]},
        "net": {"type": "udp_reader", "settings": {"address": "127.0.0.1", "port": port, "format": "counter"}},
    }


def records_of_a_run(system):
    system.start()
    report = system.wait(DEADLINE)
    assert report["status"] == "clean"
    return report["modules"]["disk"]["counters"]["recorded"]


def test_settings_change_in_the_same_processes_and_modules_come_and_go(daq):
    modules = thinned(Sender().port)
    with staying(daq, modules, "--set", "thin.factor=5") as system:
        before = pids(system)
        assert records_of_a_run(system) == 20
        shown = daq("configure", "thin.factor=2", "--set", "gen.count=50", "--name", unique_name()).stdout
        assert "the same processes" in shown
        assert (records_of_a_run(system), pids(system)) == (25, before)
        assert json.loads((daq.last_run().path / "topology.json").read_text()) == system.plan()["topology"]

        answer = system.configure(["net.enabled=false"])
        assert answer == {"restarted": True, "overrides": ["thin.factor=2", "gen.count=50", "net.enabled=false"]}
        assert (records_of_a_run(system), list(pids(system))) == (25, ["gen", "thin", "disk"])

        modules["gen"]["settings"]["count"] = 70
        daq.topology(modules)
        system.configure(reset=True)
        assert records_of_a_run(system) == 7
        status = system.status()
        assert (status["name"], status["run"], status["overrides"]) == (unique_name(), 4, [])
        assert "net" in status["modules"]


def test_a_refused_change_leaves_the_system_as_it_was(daq):
    with staying(daq, thinned(Sender().port)) as system, socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as taken:
        before, plan = pids(system), system.plan()
        assert 'Did you mean "factor"' in daq("configure", "thin.factr=2", "--name", unique_name(), status=2).stderr
        with pytest.raises(daqling.TopologyError, match="No such file"):
            system.configure(file=daq.folder / "gone.json")
        assert pids(system) == before

        taken.bind(("127.0.0.1", 0))
        with pytest.raises(daqling.Error, match=r"(?s)in use.*as it was before"):
            system.configure(["thin.factor=2", f"net.port={taken.getsockname()[1]}"])
        assert (system.plan(), system.status()["overrides"]) == (plan, [])
        assert records_of_a_run(system) == 10


def test_a_path_in_a_change_starts_where_it_was_typed(daq, monkeypatch):
    frames = [record.payload for record in daq.run(recording(emulator(format="wibeth", count=3))).records()]
    (daq.folder / "elsewhere").mkdir()
    (daq.folder / "frames").write_bytes(frames[0])
    (daq.folder / "elsewhere/frames").write_bytes(b"".join(frames))
    with staying(daq, recording(file_reader("frames"))) as system:
        monkeypatch.chdir(daq.folder / "elsewhere")
        system.configure("gen.path=frames")
        monkeypatch.chdir(daq.folder)
        system.configure("gen.repeat=2")
        assert records_of_a_run(system) == 6


def test_daq_run_takes_a_series_of_runs_by_events(daq):
    modules = {
        "gen": emulator(sources=3, rate="2kHz"),
        "builder": {"type": "event_builder", "inputs": ["gen"]},
        "disk": {"type": "recorder", "inputs": ["builder"]},
        "raw": {"type": "recorder", "inputs": ["gen"]},
    }
    shown = daq("run", daq.topology(modules), "--events", "2e2", "--runs", "3", "--tag", "night").stdout
    assert shown.count("because it reached 200 events") == 3
    for folder in sorted((daq.folder / "runs").glob("run*")):
        assert len(list(daqling.open(folder).events())) >= 200
        assert "night" in (folder / "notes.jsonl").read_text()


def test_a_system_goes_from_run_to_run_by_bytes_and_reports_the_worst(daq):
    with staying(daq, recording(emulator(rate="5kHz", size=4000))) as system:
        shown = daq("start", "--bytes=1MiB", "--duration=1h", "--runs=2", "--wait", "--json", "--name", unique_name())
        report = json.loads(shown.stdout)
        assert (report["run"], report["ended_because"]) == (2, "it reached 1 MiB")
        assert report["files"][0]["bytes"] >= 2**20

        system.configure(['gen.faults={"drop": [50]}', "gen.count=100"])
        daq("start", "--runs=2", "--wait", "--name", unique_name(), status=3)
        assert system.status()["series"] == {"clean": 0, "lossy": 2, "failed": 0}

        system.configure(["disk.enabled=false"])
        with pytest.raises(daqling.TopologyError, match="has no recorder"):
            system.start(events=5)
    assert "--events must be a whole number" in daq("run", "lab.json", "--events", "many", status=2).stderr


def test_waiting_for_a_series_never_hides_how_it_broke_off(daq, monkeypatch):
    sender = Sender()
    with staying(daq, recording(thinned(sender.port)["net"])) as system:
        system.start(events=1, runs=2)
        bookkeeping = daq.folder / "runs/.last_run"
        bookkeeping.unlink()
        bookkeeping.mkdir()
        sender.send([PACKET])
        outcome = system.wait_for_series(DEADLINE)
        assert (outcome["report"]["status"], outcome["series"]["failed"]) == ("clean", 1)
        assert "did not start" in outcome["problems"][0]
        assert system.status()["problems"] == outcome["problems"]

        bookkeeping.rmdir()
        first = system.start(events=1, runs=None)
        ask = system._ask

        def ask_and_then_kill(command, **_):
            answer = ask(command, seconds=0)
            sender.send([PACKET])
            wait_until(lambda: ask("status")["run"] > first)
            os.kill(system.address.pid, signal.SIGKILL)
            wait_until(lambda: not daq.processes())
            return answer

        monkeypatch.setattr(system, "_ask", ask_and_then_kill)
        with pytest.raises(daqling.Error, match="ended before it answered"):
            system.wait(DEADLINE)


def test_a_series_does_not_undo_a_pause(daq):
    sender = Sender()
    with staying(daq, recording(thinned(sender.port)["net"])) as system:
        system.start(events=1, runs=2)
        system.pause()
        sender.send([PACKET])
        wait_until(lambda: (status := system.status())["progress"]["events"] or status["run"] > 1)
        assert system.wait(0.1) is None
        status = system.status()
        assert (status["run"], status["state"], status["stopping"]) == (1, "paused", False)
        system.resume()
        wait_until(lambda: system.status()["run"] == 2)


def test_the_manuals_script_steps_a_threshold(daq):
    script = example("docs/scripting.md", "python").replace('"cosmics"', repr(unique_name()))
    with staying(daq, chain(emulator(format="wibeth", rate="10kHz", tracks=400))):
        result = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, timeout=DEADLINE)
    assert [line.split()[:2] for line in result.stdout.splitlines()] == [["1", "clean"], ["2", "clean"]]
