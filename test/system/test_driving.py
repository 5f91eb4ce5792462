"""`daq send` and `daq status`. Each call names its own system, as others may be running."""

import json
import signal
import socket
from types import SimpleNamespace

import pytest

import daqling
from daqling import _core
from daqling.client import ChoiceError, Client, choose_system
from harness import DEADLINE, alarms_of, emulator, frozen

MODULES = {
    "gen": {**emulator(rate="1kHz"), "process": "front"},
    "trigger": {"type": "periodic_trigger", "inputs": ["gen"], "settings": {"period": "10ms"}, "process": "front"},
    "buffer": {"type": "latency_buffer", "inputs": ["gen", "trigger"], "process": "front"},
    "builder": {"type": "event_builder", "inputs": ["buffer", "trigger"], "settings": {"match": "decision"}},
    "sieve": {"type": "event_sieve", "inputs": ["builder"], "replicas": 2},
}


def test_commands_reach_a_run_and_its_alarms_are_shown(daq):
    process = daq.start(MODULES)

    def call(*arguments, status=0):
        result = daq(*arguments, "--name", process.pid, status=status)
        return result.stdout + result.stderr

    def await_line(wanted):
        assert wanted + "\n" in process.stdout

    answer = f"1000 007 {daq.folder / 'gains.txt'}"
    assert call("send", "sieve", "tune", "factor=1e3", "note=007", "file=gains.txt") == (
        f"sieve-0: {answer}\nsieve-1: {answer}\n"
    )
    assert "sieve-1: 13 is unlucky" in call("send", "sieve-1", "tune", "factor=13", status=1)
    assert 'Did you mean "sieve"?' in call("send", "seive", "tune", status=2)
    client = Client(process.pid, DEADLINE)
    for words, message in [
        (["tuen"], 'Did you mean "tune"'),
        (["tune", "factr=2"], 'Did you mean "factor"'),
        (["tune", "factor=many"], "must be a whole number"),
        (["tune", "factor"], "KEY=VALUE"),
        (["tune", "note=a", "note=b"], "twice"),
    ]:
        with pytest.raises(daqling.TopologyError, match=message):
            client.send("sieve", words[0], words[1:])

    client.send("sieve-1", "alarm")
    await_line("alarm: sieve-1: the sieve is clogged")
    shown = call("status")
    assert "lab: running, run 1" in shown
    assert "sieve x2" in shown
    assert "alarm: sieve-1: the sieve is clogged" in shown
    client.send("sieve", "alarm", ["active=false"])
    await_line("alarm cleared: sieve-1: the sieve is clogged")
    status = json.loads(call("status", "--json"))
    assert (status["state"], status["run"]) == ("running", 1)
    assert status["modules"]["sieve-0"]["pid"] == daq.pid_of("sieve-0")

    process.send_signal(signal.SIGINT)
    await_line("alarm cleared: sieve-1: the sieve is clogged")
    assert process.wait(DEADLINE) == 0
    with pytest.raises(daqling.Error, match="ended before it answered"):
        client.status()


def test_nothing_that_is_frozen_or_malformed_hangs_the_channel(daq):
    with daq.during_run(MODULES) as process:
        client = Client(str(process.pid), timeout=DEADLINE)
        with socket.socket(socket.AF_UNIX) as silent, socket.socket(socket.AF_UNIX) as babbling:
            for each in (silent, babbling):
                each.connect(str(client.address.workspace / "clients.sock"))
            babbling.sendall(b"GET / HTTP/1.1\r\n\r\n")
            for request in ({}, {"command": "dance"}, {"command": "send", "module": 5}, {"big": "x" * (2 << 20)}):
                with pytest.raises(daqling.TopologyError):
                    _core.ask_system(client.address, json.dumps(request), DEADLINE)

        with frozen(process.pid), pytest.raises(daqling.Error, match="did not answer"):
            Client(str(process.pid), timeout=0.1).send("sieve", "alarm")

        with frozen(daq.pid_of("sieve-0")):
            with pytest.raises(daqling.Error, match=r'"sieve-0" did not answer "send".*\nsieve-1: 2'):
                client.send("sieve", "tune", ["factor=2"])
            assert not alarms_of(client.status()), "a request that has timed out is not carried out later"


def test_a_name_or_a_pid_picks_among_systems():
    systems = [SimpleNamespace(name=name, pid=pid) for name, pid in (("lab", 1), ("lab", 2), ("beam", 3))]
    assert choose_system(systems[:1], None).pid == 1
    assert choose_system(systems, "beam").pid == 3
    assert choose_system(systems, "2").pid == 2
    for name, message in ((None, "Several"), ("lab", "Several"), ("cave", "No system is called")):
        with pytest.raises(ChoiceError, match=message):
            choose_system(systems, name)
    with pytest.raises(daqling.Error, match="No system of yours"):
        choose_system([], None)
