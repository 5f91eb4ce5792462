"""`daq fetch`, from a host on this machine that has a folder of its own. test_ssh.py has real hosts."""

import json
import os
import shutil

import pytest

import daqling
from harness import Daq, emulator, file_reader, recording

RUN = "runs/run000001"
COUNT = 3000


@pytest.fixture(scope="module")
def taken(tmp_path_factory):
    daq = Daq(tmp_path_factory.mktemp("taken"))
    modules = recording(emulator(count=COUNT, size=1000, rate="max"), max_file_size="1MiB")
    modules = {name: module | {"host": "far"} for name, module in modules.items()}
    hosts = {"far": {"address": "127.0.0.2", "output": str(daq.folder / "far")}}
    (daq.folder / "lab.json").write_text(json.dumps({"hosts": hosts, "modules": modules}))
    daq("run", "lab.json")
    return daq.folder


class Run:
    """A copy of that run."""

    def __init__(self, daq, taken):
        shutil.copytree(taken, daq.folder, dirs_exist_ok=True)
        self.here, self.there = daq.folder / RUN, daq.folder / "far/run000001"
        self.report = json.loads((self.here / "report.json").read_text())
        self.report["hosts"]["far"]["folder"] = str(self.there)
        self.save()
        self.names = sorted(path.name for path in self.there.glob("*.daq"))
        assert len(self.names) >= 3

    def save(self):
        (self.here / "report.json").write_text(json.dumps(self.report))

    def list_file(self, path, size, host="far"):
        self.report["files"].append({"path": str(path), "host": host, "bytes": size})
        self.save()

    def assert_whole(self):
        assert [(self.here / name).read_bytes() for name in self.names] == [
            (self.there / name).read_bytes() for name in self.names
        ]
        assert sum(1 for _ in daqling.open(self.here).records()) == COUNT
        assert list(self.here.glob(".*")) == []


@pytest.fixture
def run(daq, taken):
    return Run(daq, taken)


def fetch(daq, status=0):
    return json.loads(daq("fetch", RUN, "--json", status=status).stdout)["hosts"]


def test_it_goes_on_from_a_part_that_is_right_and_begins_again_after_one_that_is_wrong(daq, run):
    right, wrong = (run.here / f".{name}.fetching" for name in run.names[:2])
    right.write_bytes((run.there / run.names[0]).read_bytes()[:100_000])
    wrong.write_bytes(b"x" * 100_000)
    inode = right.stat().st_ino
    with right.open("rb"):  # So no new file can get its number.
        assert sorted(fetch(daq)["far"]["files"]) == run.names
    run.assert_whole()
    assert (run.here / run.names[0]).stat().st_ino == inode

    shutil.rmtree(run.there)
    assert fetch(daq)["far"] == {"files": [], "bytes": 0, "already_here": len(run.names), "faults": []}


def test_it_replaces_nothing_names_what_is_missing_or_changed_and_brings_the_rest(daq, run):
    taken, gone, grown = run.names[:3]
    (run.here / taken).write_text("mine")
    (run.there / gone).rename(run.there / "aside")
    original = (run.there / grown).read_bytes()
    (run.there / grown).write_bytes(original + b"more")
    errors = daq("fetch", RUN, status=1).stderr
    for words in (f"{taken} is not its file of that name", f"{gone} is not there", f"{grown} has changed"):
        assert words in errors
    assert (run.here / taken).read_text() == "mine"

    (run.here / taken).unlink()
    (run.there / grown).write_bytes(original)
    assert sorted(fetch(daq, status=1)["far"]["files"]) == [taken, grown]
    with pytest.raises(daqling.DamagedFileError, match="daq fetch"):
        daqling.open(run.here)
    assert "daq fetch" in daqling.open(run.here, skip_damage=True).damage[0]
    assert "daq fetch" in daq("inspect", RUN, status=3).stdout

    replay = daq("run", daq.topology(recording(file_reader(RUN, format=None))), "--output", "replays", status=3)
    assert "daq fetch" in replay.stdout

    (run.there / "aside").rename(run.there / gone)
    fetch(daq)
    run.assert_whole()


def test_a_file_that_is_spoilt_on_its_way_does_not_get_its_name(daq, run, monkeypatch):
    (daq.folder / "bin").mkdir()
    (daq.folder / "bin/head").write_text(f'#!/bin/sh\n{shutil.which("head")} "$@" | tr a b\n')
    (daq.folder / "bin/head").chmod(0o755)
    monkeypatch.setenv("PATH", f"{daq.folder / 'bin'}:{os.environ['PATH']}")
    faults = fetch(daq, status=1)["far"]["faults"]
    assert ["wrong checksum" in fault for fault in faults] == [True] * len(run.names)
    assert list(run.here.glob("*.daq*")) == []


def test_a_report_cannot_make_it_read_or_write_beyond_the_run(daq, run):
    (daq.folder / "private").write_text("1234")
    (daq.folder / "far/disk.txt").write_text("1234")
    paths = ["../../private", daq.folder / "private", "../disk.txt", ".bashrc", "", "a\0b", "logs/../../disk.txt"]
    for path in paths:
        run.list_file(path, 4)
    before = set(daq.folder.rglob("*"))
    faults = fetch(daq, status=1)["far"]["faults"]
    assert ["cannot be a file of this run" in fault for fault in faults] == [True] * len(paths)
    assert set(daq.folder.rglob("*")) - before == {run.here / name for name in run.names}


def test_a_damaged_report_and_a_folder_that_is_no_run_are_named(daq, run):
    assert "is not a run's folder" in daq("fetch", "runs", status=2).stderr
    run.report["hosts"]["far"]["ssh"] = "-V"
    run.save()
    assert "is no ssh destination" in daq("fetch", RUN, status=1).stderr
    run.list_file("disk.large", 2**70)
    assert "Make room" in daq("fetch", RUN, status=1).stderr
    run.list_file("disk.odd", "many")
    assert "is damaged" in daq("fetch", RUN, status=3).stderr


def test_files_with_odd_names_or_with_one_name_on_two_hosts_are_all_kept(daq, run):
    odd = "it's $(a) *\\ file!.txt"
    (run.here / "gains.txt").write_text("near")
    run.list_file("gains.txt", 4, host="local")
    for name, text in ((odd, ""), ("gains.txt", "far!"), ("report.json", "{}")):
        (run.there / name).write_text(text)
        run.list_file(name, len(text))
    assert set(fetch(daq)["far"]["files"]) == {*run.names, odd, "hosts/far/gains.txt", "hosts/far/report.json"}
    assert [(run.here / name).read_text() for name in ("gains.txt", "hosts/far/gains.txt")] == ["near", "far!"]


def test_files_on_a_disk_that_both_machines_have_are_read_in_place(daq, run):
    disk = daq.folder / "shared/run000001"
    shutil.move(run.there, disk)
    for file in run.report["files"]:
        if file["host"] == "far":
            file["path"] = str(disk / file["path"])
    run.save()
    assert fetch(daq)["far"]["already_here"] == len(run.names)
    assert sum(1 for _ in daqling.open(run.here).records()) == COUNT


def test_a_file_that_a_lost_host_no_longer_has_is_named_and_fetched_when_it_is_back(daq, run):
    run.report["hosts"]["far"]["state"] = "lost"
    last = next(file for file in run.report["files"] if file["path"] == run.names[-1])
    last["path"] += ".part"  # It was still open when the host was last heard.
    run.save()
    (run.there / run.names[-1]).rename(daq.folder / "aside")
    assert fetch(daq, status=1)["far"]["faults"] == [f"{last['path']} is in the report, but not there."]
    with pytest.raises(daqling.DamagedFileError, match="daq fetch"):
        daqling.open(run.here)

    (daq.folder / "aside").rename(run.there / run.names[-1])
    assert fetch(daq)["far"]["files"] == run.names[-1:]
    run.assert_whole()
