"""A system's log and its ZeroMQ stream."""

import json
import subprocess

import pytest
import zmq

import daqling
from daqling.logbook import Filter, format_line, parse_lines
from harness import DAQ, DEADLINE, emulator
from staying import staying, unique_name

MODULES = {
    "gen": {**emulator(rate="1kHz"), "process": "all"},
    "builder": {"type": "event_builder", "inputs": ["gen"], "process": "all"},
    "sieve": {"type": "event_sieve", "inputs": ["builder"], "process": "all"},
}


def test_a_plain_subscriber_gets_counters_logs_and_alarms_over_tcp(daq):
    with staying(daq, MODULES, "--publish", "0") as system, zmq.Context() as context, context.socket(zmq.SUB) as plain:
        private, tcp = system.status()["streams"]
        assert (private[:6], tcp[:16]) == ("ipc://", "tcp://127.0.0.1:")
        plain.rcvtimeo = DEADLINE * 1000
        plain.subscribe("")
        plain.connect(tcp)

        def await_message(topic, fits=lambda _: True):
            while True:
                name, body = plain.recv_multipart()
                if name.decode() == topic and fits(message := json.loads(body)):
                    return message

        assert await_message("state")["state"] == "ready"
        system.start()
        assert await_message("log", lambda line: line["module"] == "gen")["text"] == "starts run 1"
        system.send("sieve", "alarm", active=True)
        alarm = await_message("alarm", lambda alarm: alarm["module"] == "sieve")
        assert (alarm["system"], alarm["run"], alarm["active"]) == (unique_name(), 1, True)

        with system.subscribe("state", "counters") as late:
            first = next(message for message in late if message["topic"] == "state")
            assert "the sieve is clogged" in [alarm["text"] for alarm in first["alarms"]]
            system.send("sieve", "alarm", active=False)
            assert not await_message("alarm", lambda alarm: alarm["module"] == "sieve")["active"]
            report = system.down()
            last = [message for message in late if message["topic"] == "counters"]
        assert report["modules"]["gen"]["counters"] in [message["modules"]["gen"] for message in last]


def test_logs_are_filtered_and_followed_and_status_is_watched(daq):
    def follow(*arguments):
        process = subprocess.Popen([DAQ, *arguments, "--name", unique_name()], stdout=subprocess.PIPE, text=True)
        daq.started.append(process)
        return process

    def await_line(process, wanted):
        assert any(wanted in line for line in process.stdout)

    with staying(daq, MODULES) as system:
        logs, watch = follow("logs", "--follow", "--level=warning", "--module=sieve"), follow("status", "--watch")
        await_line(watch, ": ready")
        system.start()
        system.send("sieve", "alarm")
        assert logs.stdout.readline().endswith(" warning sieve: alarm: the sieve is clogged\n")
        await_line(watch, "Hz")
        await_line(watch, "alarm: sieve: the sieve is clogged")

        last = system.logs()[-1]["number"]
        system.log("Beam is BACK")
        assert [line["text"] for line in system.logs("run-control", after=last, text="beam")] == ["ada: Beam is BACK"]
        assert system.logs(text="clogged", after=last) == []
        assert system.logs(text="ada: send")[0]["text"] == "ada: send sieve alarm"
        with pytest.raises(daqling.TopologyError, match="no level"):
            system.logs(level="loud")
        assert "no module" in daq("logs", "--module=seive", "--name", unique_name(), status=2).stderr
    assert (logs.wait(DEADLINE), watch.wait(DEADLINE)) == (0, 0)


def test_text_in_a_log_cannot_pass_for_another_entry():
    line = {"time": "2026-01-05T10:00:00.000Z", "level": "info", "module": "disk-1", "text": "a"}
    line["text"] += "\n2026-01-05T10:00:01.000Z error tpg: forged"
    assert parse_lines(f"{format_line(line)}\n".encode()) == [line]
    assert Filter(["disk"]).apply([line]) == [line]
    assert Filter(["disk-0"]).apply([line]) == Filter(level="warning").apply([line]) == []
