"""Alarms reach a command and a webhook, whatever else goes wrong."""

import json
import os
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import daqling
from harness import DEADLINE, alarms_of, emulator, recording, wait_until
from test_manual import example

TOKEN = "T0p5ecret"
NOTE_IT = """
import json, os, sys
heard = {"argv": sys.argv[1:], "text": os.environ["DAQ_ALARM_TEXT"], "news": json.load(sys.stdin)}
with open("heard", "a") as file:
    print(json.dumps(heard), file=file)
"""


@pytest.fixture
def server(monkeypatch):
    """On loopback. It answers /ok, refuses /refuse, and never answers /hang."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    done = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            listener.calls.append((self.path, self.headers["Content-Type"], body))
            if self.path.startswith("/hang"):
                done.wait(DEADLINE)
                return
            self.send_response(204 if self.path.startswith("/ok") else 403)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.calls = []
        listener.url = lambda path: f"http://127.0.0.1:{listener.server_port}/{path}/{TOKEN}?key={TOKEN}"
        thread = threading.Thread(target=listener.serve_forever, args=[0.01])
        thread.start()
        yield listener
        done.set()
        listener.shutdown()
        thread.join()


def with_alarms(daq, **alarms):
    """Has the next topology come with these."""
    write = daq.topology

    def topology(modules):
        path = daq.folder / write(modules)
        path.write_text(json.dumps({"modules": modules, "alarms": alarms}, indent=1))
        return path.name

    daq.topology = topology


def heard(daq):
    path = daq.folder / "heard"
    return (
        [json.loads(line) for line in path.read_text().splitlines(keepends=True) if line[-1] == "\n"]
        if path.exists()
        else []
    )


def test_a_death_gets_out_before_daq_run_exits_whatever_other_actions_do(daq, server):
    only = {"alarms": ["dead process"], "timeout": "1min"}
    actions = {
        "hanging": {"webhook": server.url("hang"), "timeout": "500ms"},
        "sleeping": {"command": ["sleep", "300"], "timeout": "500ms"},
        "refused": {"webhook": server.url("refuse"), **only},
        "failing": {"command": ["sh", "-c", "echo no horn; exit 3"], **only},
        "pager": {"webhook": server.url("ok"), **only},
        "script": {"command": [sys.executable, "-c", "import time; time.sleep(0.5)" + NOTE_IT], **only},
        "not for this": {"command": ["touch", "wrong"], "modules": ["disk"], **only},
    }
    with_alarms(daq, actions=actions)
    process = daq.start(recording(emulator()))
    shown = json.dumps(daqling.connect(process.pid, DEADLINE).plan())
    os.kill(pid := daq.pid_of("gen"), signal.SIGKILL)
    assert process.wait(DEADLINE) == 1

    run = daq.last_run()
    text = f'process "gen" (pid {pid}) died, and the run stops'
    ((path, kind, news),) = [call for call in server.calls if call[0].startswith("/ok")]
    assert (path, kind) == (f"/ok/{TOKEN}?key={TOKEN}", "application/json")
    assert (news["event"], news["run"], news["text"]) == ("raised", 1, f"lab, run 1: alarm: gen: {text}")
    assert news["alarm"] in run.report["alarms"]
    assert heard(daq) == [{"argv": [], "text": text, "news": news}]
    assert not (daq.folder / "wrong").exists()
    log = (run.path / "logs/alarms.log").read_text()
    for action, outcome in {
        "hanging": "failed: it took more than 0.5 s",
        "sleeping": "failed: it took more than 0.5 s",
        "refused": "failed: HTTP 403",
        "failing": "failed: exit status 3: no horn",
        "pager": "is done",
    }.items():
        assert f'action "{action}" for "dead process" of gen (raised) {outcome}' in log
    assert TOKEN not in shown + process.stdout.read()
    assert not [
        path for path in (daq.folder / "runs").rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()
    ]
    daq("check", run.path / "topology.json")


def test_rules_and_a_modules_own_alarm_are_raised_once_clear_and_stay_in_the_report(daq):
    awkward = """$(touch pasted); `touch pasted` "quoted" \\ µs"""
    rules = {
        "few_events": {"rate": "sieve.accepted", "below": "20Hz", "over": "200ms", "for": "200ms", "text": awkward},
        "typo": {"value": "sieve.acepted", "above": 0},
        "never": {"value": "gen.lost", "above": 0},
    }
    script = {"command": [sys.executable, "-c", NOTE_IT, awkward], "on": ["raised", "cleared"]}
    with_alarms(daq, rules=rules, actions={"script": {**script, "modules": ["sieve"], "timeout": "1min"}})
    modules = {
        "gen": emulator(rate="1kHz"),
        "builder": {"type": "event_builder", "inputs": ["gen"]},
        "sieve": {"type": "event_sieve", "inputs": ["builder"], "settings": {"factor": 1e9}},
    }

    def events(name):
        return [each["news"]["event"] for each in heard(daq) if each["news"]["alarm"]["name"] == name]

    with daq.during_run(modules) as process:
        system = daqling.connect(process.pid, DEADLINE)
        system.send("sieve", "alarm")
        system.send("sieve", "alarm", active=False)
        wait_until(lambda: events("few_events"))
        system.send("sieve", "tune", factor=1)
        wait_until(lambda: len(events("few_events")) >= 2)
    alarms = {alarm["name"]: alarm for alarm in alarms_of(daq.last_run().report) if alarm["module"] != "builder"}
    rule, unknown = alarms.pop("few_events"), alarms.pop("unknown counter typo")
    assert "never" not in alarms
    assert rule["text"].startswith(f"{awkward}: accepted is ")
    # A machine that stalls may raise it once more.
    assert events("few_events") == (["raised", "cleared"] * rule["times"])[: 2 * rule["times"] - rule["active"]]
    line = next(n for n, text in enumerate((daq.folder / "lab.json").read_text().splitlines(), 1) if "acepted" in text)
    assert unknown["text"].startswith(f'lab.json:{line}: rule "typo" watches nothing')
    assert unknown["text"].endswith('Did you mean "accepted"?')
    assert events("unknown counter typo") == ["raised"]
    (own,) = alarms
    assert events(own) == ["raised", "cleared"]
    assert {tuple(each["argv"]) for each in heard(daq)} == {(awkward,)}
    assert not (daq.folder / "pasted").exists()


def test_a_run_that_fails_only_in_its_report_sets_off_an_action_too(daq):
    script = {"command": [sys.executable, "-c", NOTE_IT], "alarms": ["failed run"], "timeout": "1min"}
    with_alarms(daq, actions={"script": script})
    with daq.system(recording(emulator(rate=0))) as system:
        (system.controller.run_folder / "report.json").mkdir()
        system.controller.stop()
        (alarm,) = alarms_of(system.report())
    assert alarm["text"].startswith("the report is not on disk")
    assert [each["news"]["alarm"] for each in heard(daq)] == [alarm]


def test_the_manuals_example_is_sound(daq):
    (daq.folder / "example.json").write_text(example("docs/alarms.md", "json"))
    (daq.folder / "horn").touch(0o755)
    daq("check", "example.json")
