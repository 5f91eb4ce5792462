"""The short form of the campaign of faults, and proof that its judge can fail."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from campaign.judge import judge_leftovers, judge_run
from campaign.sandbox import fork_in_sandbox
from campaign.script import COMMANDS, FAULTS, draw_script
from daqling import _core
from daqling.local_system import LocalSystem
from harness import DEADLINE, ROOT, emulator

SEEDS = (3, 15, 638, 710, 887, 1006, 1011, 1012, 1066, 1124, 1303, 1861)
AS_ROOT = pytest.mark.skipif(
    os.geteuid() != 0 or subprocess.run(["unshare", "-mnpf", "true"], capture_output=True).returncode != 0,
    reason="needs root, and the right to make namespaces for its trials",
)


def test_the_seeds_have_every_kind_of_fault_command_and_module():
    scripts = [draw_script(seed) for seed in SEEDS]
    assert {step.kind for script in scripts for step in script.steps} == {*FAULTS, *COMMANDS}

    def types(scripts):
        return {module["type"] for script in scripts for module in script.topology["modules"].values()}

    assert types(scripts) == types(map(draw_script, range(300)))


@AS_ROOT
def test_a_dozen_trials_find_nothing_wrong(tmp_path):
    command = [sys.executable, "-m", "campaign", "--jobs=6", "--folder", tmp_path, "--seeds", *map(str, SEEDS)]
    result = subprocess.run(command, cwd=ROOT / "test/system", capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"{len(SEEDS)} trials, 0 went wrong" in result.stdout
    assert [kind for kind in FAULTS if kind not in result.stdout] == []


MODULES = {
    "emulator": emulator(sources=[0, 1], rate=500, size=64, count=100),
    "joiner": {"type": "event_builder", "inputs": ["emulator"], "settings": {"match": "sequence"}},
    "disk": {"type": "recorder", "inputs": ["emulator"], "settings": {"max_file_events": 50}},
    "store": {"type": "recorder", "inputs": ["joiner"], "settings": {}},
}


def take_run(folder, overrides=()):
    (folder / "lab.json").write_text(json.dumps({"modules": MODULES}))
    with LocalSystem(_core.Plan(folder / "lab.json", list(overrides)), folder) as system:
        system.controller.start()
        assert system.controller.wait(DEADLINE)
        return system.controller.run_folder


@pytest.fixture(scope="module")
def sound_run(tmp_path_factory):
    return take_run(tmp_path_factory.mktemp("sound"))


def lose_a_file_without_trace(folder, report):
    (folder / "disk.0001.daq").unlink()
    report["files"] = [file for file in report["files"] if file["path"] != "disk.0001.daq"]


def own_up_to_less_than_was_lost(folder, report):
    lose_a_file_without_trace(folder, report)
    report.update(status="lossy", problems=["disk: 1 records were not written"])
    report["modules"]["disk"]["counters"].update(recorded=199, unwritten=1)


def flip_a_bit(folder, _):
    data = bytearray((folder / "store.0000.daq").read_bytes())
    data[data.index(bytes([0x15, 0x7C, 0x4A, 0x7F]))] ^= 1
    (folder / "store.0000.daq").write_bytes(data)


@pytest.mark.parametrize(
    ("doctor", "complaints"),
    [
        (lambda *_: None, []),
        (lose_a_file_without_trace, ["200 records, and 150 are on disk", "its files have 150", "do not verify"]),
        (own_up_to_less_than_was_lost, ["the rest is not counted", "50 packets are missing between"]),
        (lambda folder, _: os.truncate(folder / "disk.0003.daq", 4096), ["has 4096 bytes", "its files have 150"]),
        (flip_a_bit, ["it is clean, but its files do not verify"]),
        (lambda _, report: report["links"][0].update(skipped=1), ["does not balance"]),
        (lambda _, report: report["problems"].append("a loss"), ["it is clean, with the problems"]),
        (lambda _, report: report.update(status="failed", problems=["disk: did not stop"]), ["nothing held it up"]),
        (lambda _, report: report["files"][0].update(bytes=1), ["and 1 in the report"]),
        (lambda _, report: report["modules"]["emulator"]["sources"]["1"].update(received=101), ["101 from 0 to 100"]),
        (lambda folder, _: (folder / "report.json.7.tmp").touch(), ["report.json.7.tmp is left behind"]),
    ],
)
def test_the_judge_passes_a_sound_run_and_no_doctored_one(sound_run, tmp_path, doctor, complaints):
    folder = shutil.copytree(sound_run, tmp_path / sound_run.name)
    report = json.loads((folder / "report.json").read_text())
    doctor(folder, report)
    (folder / "report.json").write_text(json.dumps(report))
    judgement = "\n".join(judge_run(folder, MODULES))
    assert bool(judgement) == bool(complaints)
    assert [complaint for complaint in complaints if complaint not in judgement] == [], judgement


def test_the_judge_knows_what_the_packets_and_the_events_should_be(tmp_path):
    judgement = "\n".join(judge_run(take_run(tmp_path, ["emulator.rate=max", "emulator.sources=[0]"]), MODULES))
    assert "is not as it was sent" in judgement
    assert "has [(0, 0)], and should have [(0, 0), (1, 0)]" in judgement
    assert judge_run(tmp_path, MODULES) == [f"{tmp_path.name}: there is no report"]


@AS_ROOT
def test_the_judge_finds_a_process_shared_memory_and_a_file_that_are_left(tmp_path):
    for name in ("runs", "tmp"):
        (tmp_path / name).mkdir()

    def work():
        before = judge_leftovers(tmp_path / "runs", tmp_path / "tmp")
        with subprocess.Popen(["sh", "-c", "echo; read _"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stray:
            stray.stdout.readline()
            Path("/dev/shm/ring").touch()
            (tmp_path / "runs/draft").touch()
            after = judge_leftovers(tmp_path / "runs", tmp_path / "tmp")
        (tmp_path / "judged").write_text(json.dumps([before, after]))

    os.waitpid(fork_in_sandbox(work, tmp_path / "runs", DEADLINE), 0)
    before, (process, *paths) = json.loads((tmp_path / "judged").read_text())
    assert (before, paths) == ([], ["/dev/shm/ring is left behind", f"{tmp_path}/runs/draft is left behind"])
    assert "sh -c echo" in process
