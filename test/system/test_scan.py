"""`daq scan`, and scans from Python."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import daqling
from daqling.run_list import RunList
from daqling.scan import Scan, ScanError, Watcher
from daqling.scan.steps import as_overrides, make_steps
from harness import DAQ, DEADLINE, ROOT, chain, emulator, recording, wait_until
from staying import staying, unique_name

NAME = ("--name", unique_name())
COUNTING = recording(emulator(format="counter", rate=1000, count=10))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("20, 30,45,", [20, 30, 45]),
        ("20..55:10", [20, 30, 40, 50]),
        ("3..1,10", [3, 2, 1, 10]),
        ("-1..1:1", [-1, 0, 1]),
        ("0.1..0.4:0.1", [0.1, 0.2, 0.3, 0.4]),
        ("1e3..1e5:x10", [1000, 10_000, 100_000]),
        ("500us..2ms:0.5ms", ["500us", "1000us", "1500us", "2000us"]),
        ("0..2 kHz:1 kHz,max", ["0kHz", "1kHz", "2kHz", "max"]),
        ("2MiB..512KiB:x2", ["2048KiB", "1024KiB", "512KiB"]),
        ('[1,2],{"a":1,"b":2},"c,d",true,null', [[1, 2], {"a": 1, "b": 2}, "c,d", True, None]),
        ('../a.dat,0000:01:00.0,1.10,"7"', ["../a.dat", "0000:01:00.0", "1.10", "7"]),
        (np.arange(2), [0, 1]),
        ([Path("a"), "1,2"], ["a", "1,2"]),
    ],
)
def test_values_are_lists_and_ranges_with_units(text, values):
    assert json.dumps([step["a.b"] for step in make_steps({"a.b": text})]) == json.dumps(values)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "no values"),
        ("1,,2", "missing"),
        ("1,000,2,000", "not 1,000"),
        ("20:60:10", "FIRST..LAST:STEP"),
        ("1..", "FIRST..LAST:STEP"),
        ("1..5:0", "is 0"),
        ("0.5..2", "needs a step"),
        ("100..5kHz:100", "its unit"),
        ("1s..5kHz:1s", "do not go together"),
        ("0..8:x2", "above 0"),
        ("0..1e9", "more than 10,000"),
    ],
)
def test_values_that_could_be_misread_are_refused(text, reason):
    with pytest.raises(ScanError, match=reason):
        make_steps({"a.b": text})


def test_several_settings_make_a_grid_or_step_together():
    settings = {"a.x": "1,2", "b.y": ["7", "up"]}
    grid = [" ".join(as_overrides(step)) for step in make_steps(settings)]
    assert grid == ['a.x=1 b.y="7"', "a.x=1 b.y=up", 'a.x=2 b.y="7"', "a.x=2 b.y=up"]
    assert make_steps(settings, together=True) == [{"a.x": 1, "b.y": "7"}, {"a.x": 2, "b.y": "up"}]
    with pytest.raises(ScanError, match="same number"):
        make_steps({"a.x": "1,2", "b.y": "1"}, together=True)


def test_each_step_has_its_events_and_its_value_though_a_module_is_slow_to_start(daq):
    """Scenario 7."""
    modules = {
        "gen": emulator(format="counter", sources=2, rate="10kHz"),
        "slow": {"type": "slow_starter", "inputs": ["gen"]},
        "builder": {"type": "event_builder", "inputs": ["slow"], "settings": {"match": "sequence"}},
        "disk": {"type": "recorder", "inputs": ["builder"]},
    }
    result = json.loads(
        daq("scan", daq.topology(modules), "gen.size=64..128:16", "--events", "1000", "--json", *NAME).stdout
    )
    runs = RunList(daq.folder / "runs")
    assert [entry["run"] for entry in runs.runs(tags="scan1")] == [5, 4, 3, 2, 1]
    for number, (size, step) in enumerate(zip((64, 80, 96, 112, 128), result["steps"], strict=True), 1):
        assert (step["run"], step["values"], step["status"]) == (number, {"gen.size": size}, "clean")
        assert runs.get(number)["scan"] == {"number": 1, "step": number, "steps": 5, "values": {"gen.size": size}}
        assert runs.topology(number)["modules"]["gen"]["settings"]["size"] == size
        run = daqling.open(step["folder"])
        events = [[(each.source, each.sequence, len(each.payload)) for each in e.fragments] for e in run.events()]
        assert len(events) == step["events"] >= 1000
        assert events == [[(0, n, size), (1, n, size)] for n in range(len(events))]
        assert [source["received"] for source in run.report["modules"]["gen"]["sources"].values()] == [len(events)] * 2


def test_all_steps_are_checked_before_the_first_begins(daq):
    message = daq("scan", daq.topology(COUNTING), "gen.count=5,many,null", "gen.seed=1,2", status=2).stderr
    assert "In step 3 of 6 (gen.count=many gen.seed=1) and 1 more: " in message
    assert re.search("In step 5 of 6 .* never end", message)
    assert not (daq.folder / "runs").exists()


def summary(result):
    return [(step["run"], step["status"]) for step in result["steps"]]


def start_scan(daq, *arguments, until):
    process = subprocess.Popen(
        [DAQ, "scan", *arguments], cwd=daq.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    daq.started.append(process)
    lines = []
    for line in process.stdout:
        lines.append(line)
        if until in line:
            return process
    raise AssertionError("".join(lines))


def test_a_step_that_was_cut_short_by_ctrl_c_or_sigkill_is_taken_again(daq):
    # The second step lasts for as long as its source is slow, which is mended before the last attempt.
    command = (daq.topology(recording(emulator(format="counter", rate=1))), "gen.count=1,10000,3", *NAME)
    process = start_scan(daq, *command, until="run 2 is running")
    process.send_signal(signal.SIGINT)
    assert process.wait(DEADLINE) == 1
    assert re.search(r"1 +1 +1 +clean.*\n +2 +10000 +2 +interrupted.*\n +3 +3 +pending", process.stdout.read())

    process = start_scan(daq, *command, until="Step 2 of 3, gen.count=10000: run 3 is running")
    with pytest.raises(daqling.Error, match="another process"):
        Scan.unfinished(daq.folder / "runs").take()
    process.kill()
    wait_until(lambda: not daq.processes())

    daq.topology(recording(emulator(format="counter", rate="max")))
    assert "--anew" in daq("scan", *command, status=2).stderr
    result = json.loads(daq("scan", "--resume", "--json", *NAME).stdout)
    assert [(step["run"], step["records"]) for step in result["steps"]] == [(1, 1), (4, 10000), (5, 3)]
    runs = RunList(daq.folder / "runs")
    assert [entry["run"] for entry in runs.runs(tags="scan1")] == [5, 4, 1]
    assert [entry["run"] for entry in runs.runs(tags="scan1-cut-short")] == [3, 2]


def test_a_system_that_is_up_gets_its_settings_back_even_after_its_scan_was_killed(daq):
    with staying(daq, COUNTING, "--set", "gen.count=7", "--set", "disk.directory=data") as system:
        before = system.plan()
        process = start_scan(daq, "gen.count=5,1000000", "--set", "gen.seed=9", *NAME, until="run 2 is running")
        with pytest.raises(daqling.Error, match="Another scan"):
            Scan({"gen.count": [1]}, system=system).take()
        process.kill()
        process.wait(DEADLINE)
        with pytest.raises(daqling.Error, match="taking run 2"):
            Scan({"gen.count": [1]}, system=system).take()

        # The run that has outlived its scan is taken up.
        process = start_scan(daq, "--resume", *NAME, until="run 2 is running")
        process.kill()
        process.wait(DEADLINE)
        system.stop()

        class Operator(Watcher):
            def step_begun(self, step, values, run):
                system.stop()

        result = Scan.unfinished(system=system).take(Operator())
        assert summary(result) == [(1, "clean"), (3, "interrupted")]
        assert "stopped it" in result["stopped_because"]
        assert system.plan() == before  # Its path too, though this process is in another folder.
        assert system.status()["overrides"] == ["gen.count=7", "disk.directory=data"]

        class Keyboard(Watcher):
            def progress(self, progress):
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            Scan.unfinished(system=system).take(Keyboard())
        assert (system.status()["state"], system.plan()) == ("ready", before)

        result = Scan({"gen.count": [None]}, system=system, duration="50ms").take()
        assert (result["scan"], summary(result)) == (2, [(5, "clean")])


def test_a_run_that_ends_as_planned_counts_though_its_scan_was_killed(daq):
    with staying(daq, COUNTING) as system:
        scan = Scan({"gen.count": [1, 2]}, system=system)
        scan.take()
        journal = daq.folder / "runs/scans/scan0001.jsonl"
        journal.write_bytes(journal.read_bytes()[:-20])
        assert summary(scan.take()) == [(1, "clean"), (2, "clean")]
        journal.unlink()
        result = scan.take()
        assert (result["scan"], summary(result)) == (2, [(3, "clean"), (4, "clean")])


def test_a_failure_stops_the_scan_unless_it_is_to_keep_going(daq):
    flag = daq.folder / "broken"
    flag.touch()
    trouble = {"type": "troublemaker", "inputs": ["gen"], "settings": {"while_exists": str(flag)}}
    daq.topology({"gen": emulator(format="counter", rate="max", count=200), "bad": trouble})
    scan = Scan({"bad.trouble": "throw_in_start,exit,hoard"}, file=daq.folder / "lab.json", output=daq.folder / "runs")
    name = NAME[1]
    result = scan.take(name=name)
    assert summary(result) == [(1, "failed"), (None, "pending"), (None, "pending")]
    assert "high voltage" in result["steps"][0]["problems"][0]

    class Mender(Watcher):
        def step_ended(self, result):
            if result["step"] == 2:
                flag.unlink()

    result = scan.take(Mender(), keep_going=True, name=name)
    assert (result["finished"], summary(result)) == (False, [(2, "failed"), (3, "failed"), (4, "clean")])
    result = scan.take(name=name)
    assert (result["finished"], summary(result)) == (True, [(5, "clean"), (6, "clean"), (4, "clean")])


def test_an_edit_of_the_topology_does_not_slip_into_a_scan(daq):
    class Editor(Watcher):
        def step_ended(self, result):
            daq.topology(recording(emulator(format="counter", count=99)))

    scan = Scan({"gen.seed": "1,2"}, file=daq.folder / daq.topology(COUNTING), output=daq.folder / "runs")
    result = scan.take(Editor(), name=NAME[1])
    assert summary(result) == [(1, "clean"), (None, "pending")]
    assert "topology was changed" in result["stopped_because"]


def test_a_terminal_gets_a_bar_and_a_table(daq):
    reading, terminal = pty.openpty()
    command = [DAQ, "scan", ROOT / "configs/demo.json", "tpg.threshold=30", "--set", "wib.count=100"]
    process = subprocess.Popen([*command, *NAME], cwd=daq.folder, stdout=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), os.fdopen(reading, "rb", buffering=0) as screen:
        while piece := screen.read(4096):
            shown += piece
    assert process.wait(DEADLINE) == 0
    text = re.sub(r"\x1b\[[0-9;?]*\w", "", shown.decode())
    assert re.search("Step 1 of 1 ━+ 100%", text)
    assert re.search(r"step +tpg.threshold +run +status.*\n.*\n +1 +30 +1 +clean", text)


def test_the_manuals_example_takes_its_scan(daq):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/unattended.md").read_text(), re.DOTALL)
    topology = {"name": NAME[1], "modules": chain(emulator(format="wibeth"))}
    (daq.folder / "lab.json").write_text(json.dumps(topology))
    output = subprocess.check_output([sys.executable, "-W", "error", "-c", example], cwd=daq.folder, text=True)
    assert re.fullmatch(r"{'tpg.threshold': 30} 1 clean \d+\n{'tpg.threshold': 40} 2 clean \d+\n", output)
