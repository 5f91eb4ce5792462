"""A system that stays: the shift crew's commands, and what becomes of it when processes die."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import daqling
from harness import DAQ, DEADLINE, ROOT, emulator, frozen, recording, wait_until
from staying import counter, pids, staying, unique_name
from wire import Sender

ENDLESS = recording(emulator(rate="2kHz"))


def udp_reader(port):
    return {"type": "udp_reader", "settings": {"address": "127.0.0.1", "port": port, "format": "counter"}}


def test_a_shift_from_up_to_down(daq):
    with staying(daq, ENDLESS, "--output", "data") as system:

        def call(*arguments, status=0):
            result = daq(*arguments, "--name", unique_name(), status=status)
            return result.stdout + result.stderr

        assert os.getsid(system.address.pid) == system.address.pid
        status = json.loads(call("status", "--json"))
        assert (status["state"], status["run"], status["stays"]) == ("ready", None, True)
        assert (status["output"], status["file"]) == (str(daq.folder / "data"), str(daq.folder / "lab.json"))
        assert "cannot pause in the state ready" in call("pause", status=1)
        assert "Run 1 is running, into data/run000001" in call("start", "--duration=1h", "--comment=dry", "--tag=test")
        wait_until(lambda: counter(system, "disk", "records_in"))
        assert "paused, run 1" in call("pause")
        held = system.status()["progress"]["duration"]
        shown = call("status")
        assert "paused, run 1" in shown
        assert "clean so far" in shown
        assert "of 1:00:00" in shown
        assert system.status()["progress"]["duration"] == held
        assert json.loads(call("resume", "--json")) == {"run": 1, "state": "running"}
        assert system.wait(timeout=0.01) is None
        report = json.loads(call("stop", "--json"))
        assert (report["run"], report["status"], report["ended_by"]) == (1, "clean", "request")
        assert report == system.report() == daqling.open(daq.folder / "data/run000001").report
        assert system.stop() is None
        assert system.start() == 2
        with pytest.raises(daqling.Error, match="cannot start in the state running"):
            system.start()
        assert system.wait(timeout=0) is None, "a refused start leaves the run alone"
        assert "Run 2 ended" in call("down")
    assert not daq.processes()
    assert "dry" in (daq.folder / "data/run000001/notes.jsonl").read_text()
    commands = daq("logs", "data/run000001", "--module", "run-control", "--json").stdout.splitlines()
    said = [json.loads(line)["text"].partition(": ")[2] for line in commands]
    assert {"start duration=3600", "pause", "resume", "stop"} <= set(said)
    assert "ada: start\n" in (daq.folder / "data/control.log").read_text()


def test_up_says_why_not_and_leaves_nothing(daq):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", 0))
        file = daq.topology(recording(udp_reader(taken.getsockname()[1])))
        assert "in use" in daq("up", file, "--name", unique_name(), status=1).stderr
    assert not daq.processes()
    assert 'Did you mean "port"' in daq("up", file, "--set", "gen.prt=1", status=2).stderr
    assert "cannot keep runs in" in daq("up", file, "--output", file, status=1).stderr


def test_systems_share_a_host_and_a_folder_but_not_a_name(daq):
    with staying(daq, ENDLESS) as first, staying(daq, ENDLESS, name=unique_name("cave")) as second:
        assert "is already up" in daq("up", "lab.json", "--name", unique_name(), status=1).stderr
        assert "Several systems" in daq("stop", status=2).stderr
        with ThreadPoolExecutor() as threads:
            assert sorted(threads.map(lambda system: system.start(), (first, second))) == [1, 2]
        second.down()
        assert first.status()["state"] == "running"


def test_after_any_failure_start_just_works(daq):
    fault = daq.folder / "fault"
    fault.touch()
    trouble = {"trouble": "throw_in_start", "while_exists": "fault"}
    with staying(daq, ENDLESS | {"hv": {"type": "troublemaker", "inputs": ["gen"], "settings": trouble}}) as system:
        assert "the high voltage is off" in daq("start", "--runs=3", "--name", unique_name(), status=1).stderr
        fault.unlink()
        assert system.start(runs=None) == 2
        os.kill(pids(system)["gen"], signal.SIGKILL)
        report = system.wait(DEADLINE)
        assert (report["run"], report["status"], system.status()["state"]) == (2, "failed", "error")
        shown = daq("status", "--name", unique_name()).stdout
        assert "run 2 has failed" in shown
        assert "start` replaces the processes" in shown
        assert report["ended_by"] == "failure"
        assert "SIGKILL" in system.logs("run-control", "error")[-1]["text"]
        assert system.start(events=10) == 3
        assert system.wait(DEADLINE)["status"] == "clean"

        os.kill(pids(system)["disk"], signal.SIGKILL)
        wait_until(lambda: system.status()["modules"]["disk"]["state"] == "error")
        assert system.start(events=10) == 4, "a death between runs costs no run"
        assert system.wait(DEADLINE)["status"] == "clean"


def test_status_answers_while_a_command_waits_for_a_frozen_node(daq):
    modules = recording({**emulator(rate="2kHz"), "ring": 1})
    with staying(daq, modules, "--patience", "10min") as system, ThreadPoolExecutor() as threads:
        with frozen(pids(system)["disk"]):
            started = threads.submit(system.start)
            wait_until(lambda: system.status()["busy"] == "starting")
            assert system.plots() == {}
            assert system.logs()[-1]["text"] == "ada: start"
        assert started.result() == 1
        with frozen(pids(system)["disk"]):
            wait_until(lambda: system.status()["bottleneck"] == "disk")
            assert "bottleneck: disk" in daq("status", "--name", unique_name()).stdout
            stopped = threads.submit(system.stop)
            wait_until(lambda: system.status()["stopping"])
            with pytest.raises(daqling.Error, match="run 1 is ending"):
                system.pause()
            assert not stopped.done()
        assert stopped.result()["status"] == "clean"


@pytest.mark.parametrize("command", ["up", "run"])
def test_when_the_controller_is_killed_nothing_stays_and_the_run_has_a_report(daq, command):
    sender = Sender()
    modules = {"gen": emulator(rate="2kHz"), "net": udp_reader(sender.port), "disk": ENDLESS["disk"]}
    if command == "up":
        system = daqling.connect(
            json.loads(daq("up", daq.topology(modules), "--name", unique_name(), "--json").stdout)["pid"], DEADLINE
        )
        system.start()
    else:
        system = daqling.connect(daq.start(modules).pid, DEADLINE)
    wait_until(lambda: counter(system, "disk", "records_in"))
    os.kill(system.address.pid, signal.SIGKILL)
    with pytest.raises(daqling.Error, match="ended before it answered"):
        system.status()
    wait_until(lambda: not daq.processes())

    assert not system.address.workspace.exists()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as successor:
        successor.bind(("127.0.0.1", sender.port))
    run = daq.last_run()
    assert (run.report["status"], run.report["ended_by"]) == ("failed", "failure")
    assert run.report["ended_because"] == "its controller died"
    assert [file["path"] for file in run.report["files"]] == ["disk.0000.daq"]
    sequences = [record.sequence for record in run.records()]
    assert sequences == list(range(run.report["modules"]["gen"]["counters"]["records_out"])) != []


def test_the_commands_reach_a_daq_run(daq):
    process = daq.start(ENDLESS, "--runs", "forever", "--duration", "1h")
    system = daqling.connect(process.pid, DEADLINE, operator="ada")
    status = system.status()
    assert (status["stays"], status["runs_left"], status["limits"]["duration"]) == (False, None, 3600)
    system.pause()
    system.resume()
    with pytest.raises(daqling.Error, match="Use `daq up`"):
        system.configure()
    assert system.stop()["ended_because"] == "ada stopped it"
    assert process.wait(DEADLINE) == 0
    assert daq.last_run().report["run"] == 1


def test_a_signal_takes_a_system_down_in_good_order(daq):
    with staying(daq, ENDLESS) as system:
        system.start()
        os.kill(system.address.pid, signal.SIGTERM)
        wait_until(lambda: not daq.processes())
    assert (daq.last_run().report["status"], daq.last_run().report["ended_because"]) == ("clean", "of SIGTERM")


def test_bash_completes_through_the_checkouts_script(daq):
    modules = {
        "gen": emulator(),
        "disk": {"type": "recorder", "inputs": ["gen"], "settings": {"mode": "on_command"}, "process": "gen"},
    }
    name = unique_name()
    cases = {
        "res": "resume",
        f"status --name {name}": name,
        f"send --name {name} d": "disk",
        f"send --name {name} disk r": "record",
        f"configure --name {name} gen.ra": "gen.rate=",
    }
    script = f'eval "$({DAQ} completion bash)"\n' + "".join(
        f"COMP_WORDS=(scripts/daq {words}); COMP_CWORD={len(words.split())}\n"
        '_daq_complete scripts/daq; echo "${COMPREPLY[@]}"\n'
        for words in cases
    )
    with staying(daq, modules):
        result = subprocess.run(["bash", "-c", script], cwd=ROOT, capture_output=True, text=True, timeout=DEADLINE)
    assert [line.split()[:1] for line in result.stdout.splitlines()] == [[word] for word in cases.values()]


def test_commands_that_drive_load_no_heavy_library():
    code = (
        "import sys; from daqling.cli import drive, logs, run, status, up;"
        "print(*sorted({'numpy', 'matplotlib', 'nicegui', 'fastapi', 'sqlite3'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_bench_times_the_start_of_the_demo(daq):
    results = json.loads(daq("bench", "startup", "--quick", "--json").stdout)
    assert [(result["cost"] > 0, result["limit"]) for result in results] == [(True, 2)] * 2
