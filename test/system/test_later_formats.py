"""A file in a later format is refused by name, and is neither taken for damage nor changed."""

import json
import shutil
import sqlite3
import struct
from contextlib import closing

import pytest

import daqling
from daqling.run_list import RunList
from daqling.scan import Scan, ScanError
from harness import ROOT, recording
from made_files import chunks_of, crc32c

RUN = "runs/run000001"
REFUSAL = "has format version 2, and this daqling-core reads up to 1. Upgrade it."


@pytest.fixture
def lab(daq):
    shutil.copytree(ROOT / "test/compatibility/0.1", daq.folder, dirs_exist_ok=True)
    return daq


def make_later(path):
    if path.suffix == ".json":
        path.write_text(json.dumps({"format_version": 2, "files": "listed in another way"}))
        return
    data = bytearray(path.read_bytes())
    for _, offset, _ in list(chunks_of(data)):
        struct.pack_into("<H", data, offset + 8, 2)
        struct.pack_into("<I", data, offset + 92, crc32c(data[offset : offset + 92]))
    path.write_bytes(data)


@pytest.mark.parametrize("name", ["parts.0001.daq", "report.json"])
def test_every_reader_refuses_a_run_with_a_later_file(lab, name):
    make_later(lab.folder / RUN / name)
    replay = lab.topology(recording({"type": "file_reader", "settings": {"path": RUN, "module": "wib"}}))
    before = sorted(lab.folder.rglob("*"))
    for skip_damage in (False, True):
        with pytest.raises(daqling.Error, match=f"{name} {REFUSAL}") as raised:
            daqling.open(lab.folder / RUN, skip_damage=skip_damage)
        assert not isinstance(raised.value, daqling.DamagedFileError)
    for command in (
        ["inspect", RUN],
        ["verify", RUN],
        ["plot", RUN],
        ["recover", RUN, "--to", "copy"],
        ["export", RUN, "--to", "hits.csv"],
        ["run", replay],
    ):
        assert f"{name} {REFUSAL}" in lab(*command, status=2).stderr
    assert sorted(lab.folder.rglob("*")) == before


def test_a_later_run_file_is_refused_by_itself_and_under_any_name(lab):
    make_later(lab.folder / RUN / "disk.0000.daq")
    (lab.folder / RUN / "disk.0000.daq").rename(lab.folder / "saved")
    assert f"saved {REFUSAL}" in lab("inspect", "saved", status=2).stderr
    replay = lab.topology(recording({"type": "file_reader", "settings": {"path": "saved"}}))
    assert f"saved {REFUSAL}" in lab("check", replay, status=2).stderr


def test_a_later_report_is_named_by_all_that_read_only_it(lab):
    make_later(lab.folder / RUN / "report.json")
    runs = RunList(lab.folder / "runs")
    assert [entry["problems"] for entry in runs.runs()] == [[], [f"report.json {REFUSAL}"]]
    with pytest.raises(daqling.Error, match=f"report.json {REFUSAL}"):
        runs.report(1)
    assert f"report.json {REFUSAL}" in lab("fetch", RUN, status=1).stderr
    assert f"report.json {REFUSAL}" in lab("verify", f"{RUN}/disk.0000.daq", status=2).stderr


def test_a_later_journal_is_not_resumed_and_a_new_scan_must_be_asked_for(lab):
    journal = lab.folder / "runs/scans/scan0001.jsonl"
    journal.write_text('{"version": 2, "asked": {}}\n')
    with pytest.raises(ScanError, match=f"scan0001.jsonl {REFUSAL}"):
        Scan.unfinished(lab.folder / "runs")
    scan = ["scan", "scanned.json", "boards.count=1..1", "--json"]
    assert f"scan0001.jsonl {REFUSAL}" in lab(*scan, status=2).stderr
    assert json.loads(lab(*scan, "--anew").stdout)["scan"] == 2
    assert journal.read_text() == '{"version": 2, "asked": {}}\n'
    assert lab.last_run().report["format_version"] == 1


def test_a_later_database_of_runs_is_left_as_it_is(lab):
    path = lab.folder / "runs/.run_list.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    assert [entry["status"] for entry in RunList(lab.folder / "runs").runs()] == ["clean", "lossy"]
    assert path.read_bytes() == before
