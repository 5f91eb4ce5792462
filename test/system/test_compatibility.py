"""What users of a release have must go on working. Never change a file in test/compatibility to make these pass."""

import hashlib
import json
import shutil
import struct
import subprocess
import sys

import pytest

import daqling
from daqling.records import parse_records
from harness import DEADLINE, ROOT
from interface_names import all_names
from made_files import RECORDS, chunks_of
from staying import staying

RELEASE = ROOT / "test/compatibility/0.1"
CHECKSUM = "fc527abdf12df67a5d29d1dbfd28dc73ad623207860b99b1989dfc71ef1ae945"
TAKEN_IN = "/srv/lab"


@pytest.fixture
def lab(daq, monkeypatch):
    """`daq`, in a copy of the release's folder."""
    monkeypatch.delenv("DAQLING_MODULE_PATH")
    shutil.copytree(RELEASE, daq.folder, dirs_exist_ok=True)
    return daq


def expected(name):
    return (RELEASE / "expected" / f"{name}.txt").read_text().splitlines()


def printed(folder, *command):
    return subprocess.check_output(command, cwd=folder, text=True, timeout=DEADLINE).splitlines()


def script(lab, name, *arguments):
    return printed(lab.folder, sys.executable, "-W", "error", f"scripts/{name}.py", *arguments)


def counter_packet(source, sequence):
    """Of 40 bytes, as the emulator's README gives it."""
    word = (sequence + source * 2**32 + 1) * 0x9E3779B97F4A7C15 % 2**64
    return struct.pack("<QQIIQQ", sequence, 0, source, 40, 100_000 * sequence, word)


def test_the_files_of_the_release_are_unchanged():
    digest = hashlib.sha256()
    for file in sorted(each for each in RELEASE.rglob("*") if each.is_file() and "__pycache__" not in each.parts):
        digest.update(f"{file.relative_to(RELEASE)} {hashlib.sha256(file.read_bytes()).hexdigest()}\n".encode())
    assert digest.hexdigest() == CHECKSUM, "Restore test/compatibility/0.1. New fixtures go into a new folder."


def test_no_name_of_the_release_is_gone():
    assert set(expected("names")) - all_names() == set()


def test_a_script_reads_the_same_values_from_its_runs(lab):
    assert script(lab, "read") == expected("read")


def test_its_run_has_every_kind_of_record():
    data = (RELEASE / "runs/run000001/disk.0000.daq").read_bytes()
    chunks = [data[where.start : where.stop] for kind, _, where in chunks_of(data) if kind == RECORDS]
    assert {record.kind for chunk in chunks for record in parse_records(chunk)} == {1, 2, 3, 4, 128, 129, 130, 131}


def test_its_run_holds_the_packets_that_were_made_and_names_the_one_that_was_lost():
    events = list(daqling.open(RELEASE / "runs/run000001").events("joiner"))
    assert [[bytes(fragment.payload) for fragment in event.fragments] for event in events] == [
        [counter_packet(source, number) for source in range(3) if (source, number) != (1, 4)] for number in range(12)
    ]
    assert [(event.number, event.missing) for event in events if not event.complete] == [(4, [1])]


def test_the_commands_check_copy_and_export_its_run(lab):
    run = "runs/run000001"
    verdict = json.loads(lab("verify", run, "--json").stdout)
    assert (verdict["sound"], len(verdict["files"])) == (True, 3)
    assert "lost 1 of 12" in lab("inspect", run).stdout
    lab("recover", run, "--to", "copy")
    lab("export", "copy", "--module", "joiner", "--source", 2, "--to", "packets.bin")
    assert (lab.folder / "packets.bin").read_bytes() == b"".join(counter_packet(2, number) for number in range(12))


def test_a_replay_of_its_run_finds_the_same_hits_and_events(lab):
    modules = json.loads((lab.folder / "runs/run000001/topology.json").read_text())["modules"]
    modules = {name: modules[name] for name in ("tpg", "trigger", "buffer", "builder", "spectra", "boards", "disk")}
    modules["wib"] = {"type": "file_reader", "settings": {"path": "runs/run000001", "module": "wib"}}
    then, now = daqling.open(lab.folder / "runs/run000001"), lab.run(modules, status=3)
    assert now.report["run"] == 3
    assert now.hits("tpg").tolist() == then.hits("tpg").tolist() != []
    assert now.histogram().tolist() == then.histogram().tolist()
    windows = [[(event.window, len(event.fragments)) for event in run.events("builder")] for run in (now, then)]
    assert windows[0] == windows[1] != []


def test_its_interrupted_scan_is_resumed(lab):
    journal = lab.folder / "runs/scans/scan0001.jsonl"
    journal.write_text(journal.read_text().replace(TAKEN_IN, str(lab.folder)))
    steps = json.loads(lab("scan", "--resume", "--json").stdout)["steps"]
    assert [(step["run"], step["status"]) for step in steps] == [(2, "clean"), (3, "clean")]
    assert lab.last_run().report["modules"]["check"]["counters"]["records_in"] == 20


def test_its_topology_with_every_key_runs(lab):
    lab("check", "every_key.json", "--set", "replay.enabled=true", "--set", "total.enabled=true")
    lab("run", "every_key.json", "--patience", DEADLINE)
    lab("fetch", "runs/run000003")
    run = lab.last_run()
    assert [(event.timestamp, [each.source for each in event.fragments]) for event in run.events()] == [
        (1_000_000 * number, [10, 10, 12, 12]) for number in range(10)
    ]
    assert run.histogram("sizes")[10:, 0].tolist() == [[25] * 4] * 3


def test_its_script_drives_a_system(lab):
    with staying(lab, "scanned.json", "--output", "driven") as system:
        assert script(lab, "drive", system.status()["name"]) == expected("drive")


def test_its_python_modules_run_in_an_embedded_system(lab):
    assert script(lab, "embed") == expected("embed")


def test_its_plug_ins_and_its_application_build_and_run(lab, monkeypatch):
    monkeypatch.setenv("CCACHE_BASEDIR", str(lab.folder))
    monkeypatch.setattr("harness.DEADLINE", 10 * DEADLINE)
    lab("build", "experiment")
    lab("run", "experiment/experiment.json", status=3)
    run = lab.last_run()
    assert [(each.source, each.timestamp, int.from_bytes(each.payload, "little")) for each in run.records()] == [
        (source, 1000 * number, min(140, (10 * number + source) * 3 // 2))
        for number in range(10)
        for source in (3, 4)
        if number != 5
    ]
    counters = run.report["modules"]["gain"]["counters"]
    assert (counters["odd"], counters["clipped"]) == (9, 1)
    assert "board: experiment.json fast 4096 2000 250 0" in run.report["remarks"]
    assert run.plots()["gain"]["values"]["y"].tolist() == [10, 8]
    assert printed(lab.folder / "experiment", "build/application") == [
        *(f"event {number} has 2" for number in (0, 2, 4)),
        "clean, sum 1015",
        "The factor is 3.",
        "20",
        "30",
    ]
