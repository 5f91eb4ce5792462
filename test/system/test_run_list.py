"""The run list, on real runs and on folders that have been through a lot."""

import json
import os
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest

import daqling
from daqling.run_list import NoSuchRunError, NoteError, RunList, database
from harness import DEADLINE, emulator, in_private_mounts, recording, wait_until


def building(**settings):
    return {
        "gen": emulator(format="counter", sources=2, **settings),
        "builder": {"type": "event_builder", "inputs": ["gen"], "settings": {"match": "sequence"}},
        "disk": {"type": "recorder", "inputs": ["builder"]},
    }


def make_run(output, number, **fields):
    folder = output / f"run{number:06}"
    folder.mkdir(parents=True)
    report = {"run": number, "name": "lab", "status": "clean", "started": f"2026-01-{number % 28:02}T10:00:00Z"}
    (folder / "report.json").write_text(json.dumps(report | fields))
    (folder / "topology.json").write_text(json.dumps({"name": "lab", "modules": {}}))
    return folder


@pytest.fixture
def runs(tmp_path):
    for number, status in enumerate(("clean", "lossy", "failed"), 1):
        make_run(tmp_path / "runs", number, status=status)
    runs = RunList(tmp_path / "runs")
    runs.comment(1, "Beam was OFF", "Åsa")
    runs.tag(2, "cosmics", "good")
    runs.tag(3, "cosmics")
    assert numbers(runs) == [3, 2, 1]
    return runs


def numbers(runs, **filters):
    return [entry["run"] for entry in runs.runs(**filters)]


def test_the_list_has_each_runs_ending_counts_files_notes_and_changes(daq):
    modules = building(count=50, rate="max")
    daq.run(modules | {"raw": {"type": "recorder", "inputs": ["gen"]}})
    daq.run(modules, "--set", "gen.count=70", "--set", "builder.replicas=2")
    daq("runs", "comment", "1", "[bold]beam", "off\x1b[2J", "--author", "Åsa")
    daq("runs", "--output", "runs", "tag", "last", "good", "x")
    daq("runs", "tag", "runs/run000002/", "x", "--remove")

    second, first = json.loads(daq("runs", "--json").stdout)
    assert (second["status"], second["ended_by"], second["tags"]) == ("clean", "sources", ["good"])
    assert [(each["events"], each["records"], each["lost"]) for each in (first, second)] == [(50, 200, 0), (70, 140, 0)]
    sizes = {path.name: path.stat().st_size for path in (daq.folder / "runs/run000001").glob("*.daq")}
    assert sizes.items() <= {file["path"]: file["bytes"] for file in first["files"]}.items()
    assert len(sizes) == 2
    assert [(each["author"], each["text"]) for each in first["comments"]] == [("Åsa", "[bold]beam off\x1b[2J")]

    table = daq("runs", "--search", "BEAM").stdout
    assert "[bold]beam off?[2J" in table
    assert "#good" not in table
    shown = daq("runs", "show", "2").stdout
    for line in ("gen.count: 50 -> 70", "+ builder.replicas: 2", "- raw: a module of type recorder"):
        assert line in shown
    changes = json.loads(daq("runs", "diff", "2", "1", "--json").stdout)
    assert {"path": "gen.count", "module": "gen", "change": "changed", "before": 70, "after": 50} in changes
    assert not [change for change in changes if change["module"] == "disk"]


def test_a_run_is_running_only_while_its_controller_lives(daq):
    runs = RunList(daq.folder / "runs")
    process = daq.start(recording(emulator(format="counter", rate=100)))
    runs.comment(1, "written during the run")
    assert [(entry["status"], entry["name"]) for entry in runs.runs()] == [("running", "lab")]
    process.send_signal(signal.SIGKILL)
    process.wait(DEADLINE)
    assert numbers(runs, status="running") == []
    wait_until(lambda: not daq.processes())
    (entry,) = runs.runs()
    assert entry["status"] == "failed"
    assert "controller" in entry["problems"][0]
    assert "disk.0000.daq" in [file["path"] for file in entry["files"]]
    assert entry["comments"][0]["text"] == "written during the run"


def test_runs_are_filtered(runs):
    assert numbers(runs, status="lossy") == [2]
    assert numbers(runs, tags="cosmics") == [3, 2]
    assert numbers(runs, tags=["cosmics", "good"]) == [2]
    assert numbers(runs, tags="cosmic") == numbers(runs, name="other") == numbers(runs, search="%") == []
    assert numbers(runs, search="was off") == numbers(runs, search="åsa") == [1]
    day = datetime(2026, 1, 2, 10, tzinfo=UTC)
    assert (numbers(runs, since=day), numbers(runs, until=day)) == ([3, 2], [1])
    assert numbers(runs, limit=1, offset=1) == [2]


def cut_in_half(path):
    os.truncate(path, path.stat().st_size // 2)


def execute(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(b"garbage" * 1000),
        lambda path: path.write_bytes(path.read_bytes()[:4096] + b"\xff" * 12288),
        cut_in_half,
        lambda path: execute(path, "DROP TABLE runs"),
        lambda path: execute(path, "UPDATE runs SET entry = '{'"),
        lambda path: execute(path, "PRAGMA user_version = 0"),
    ],
)
def test_nothing_is_lost_with_the_database(runs, spoil):
    before = runs.runs()
    path = runs.output / database.FILE_NAME
    spoil(path)
    assert RunList(runs.output).runs() == before
    assert execute(path, "SELECT run FROM runs ORDER BY run") == [(1,), (2,), (3,)]


def test_the_database_of_a_later_version_is_left_alone(runs):
    path = runs.output / database.FILE_NAME
    execute(path, f"PRAGMA user_version = {database.VERSION + 1}")
    before = path.read_bytes()
    make_run(runs.output, 4)
    assert numbers(runs) == [4, 3, 2, 1]
    assert path.read_bytes() == before


def test_a_writer_that_hangs_does_not_stop_the_list(runs, monkeypatch):
    monkeypatch.setattr(database, "_SECONDS_TO_WAIT_FOR_A_WRITER", 0.01)
    with closing(sqlite3.connect(runs.output / database.FILE_NAME)) as other:
        other.execute("BEGIN EXCLUSIVE")
        runs.tag(1, "late")
        assert numbers(runs, tags="late") == [1]


def test_the_list_follows_folders_that_are_deleted_copied_in_renamed_or_damaged(runs, tmp_path):
    shutil.rmtree(runs.output / "run000003")
    shutil.copytree(runs.output / "run000002", runs.output / "run1000000")
    (runs.output / "run000001").rename(runs.output / "run000001_good")
    (runs.output / "run000002/report.json").write_text('{"status": "clean", "modules": [1]}')
    (runs.output / "run000005.tar").write_text("an archive")
    (runs.output / "run000006/logs").mkdir(parents=True)
    (make_run(runs.output, 7) / "report.json").unlink()
    runs = RunList(runs.output.rename(tmp_path / "moved"))
    entries = runs.runs()
    assert [(each["run"], each["status"]) for each in entries] == [
        (1000000, "lossy"),
        (7, "failed"),
        (2, "failed"),
        (1, "clean"),
    ]
    assert entries == [runs.get(each["run"]) for each in entries]
    assert entries[0]["tags"] == ["cosmics", "good"]
    assert entries[3]["folder"] == str(tmp_path / "moved/run000001_good")
    with pytest.raises(NoSuchRunError, match="no run 3"):
        runs.comment(3, "gone")


def test_notes_outlive_an_editor_and_a_write_that_was_cut_short(runs):
    path = runs.output / "run000001/notes.jsonl"
    path.write_text("\ufeff" + path.read_text().replace("\n", "\r\n") + '{"comment": "the disk fi')
    runs.comment(1, "two\nlines \u2028")
    entry = runs.get(1)
    assert [comment["text"] for comment in entry["comments"]] == ["Beam was OFF", "two\nlines \u2028"]
    assert "the disk fi" in entry["problems"][0]
    with pytest.raises(NoteError):
        runs.tag(1, "fine", " ")
    assert runs.get(1)["tags"] == []


def test_writers_at_once_lose_no_comment(runs):
    (runs.output / database.FILE_NAME).unlink()

    def write(author):
        own = RunList(runs.output)
        for n in range(5):
            own.comment(3, str(n), str(author))
            assert numbers(own) == [3, 2, 1]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert len({(each["author"], each["text"]) for each in runs.runs()[0]["comments"]}) == 20


def test_a_read_only_folder_is_listed_as_it_is_now(daq, runs):
    make_run(runs.output, 4)
    prefix = in_private_mounts(f"--bind {runs.output} {runs.output}", f"-o remount,bind,ro {runs.output}")
    assert [entry["run"] for entry in json.loads(daq("runs", "--json", prefix=prefix).stdout)] == [4, 3, 2, 1]
    assert "Read-only" in daq("runs", "comment", "1", "more", status=1, prefix=prefix).stderr


def test_only_folders_that_have_changed_are_read_again(runs, monkeypatch):
    read = []
    original = database.read_entry
    monkeypatch.setattr(database, "read_entry", lambda path, number: read.append(number) or original(path, number))
    runs.untag(2, "good")
    assert numbers(RunList(runs.output), tags="good") == []
    assert read == [2]
    assert runs.rebuild() == 3
    assert sorted(read) == [1, 2, 2, 3]


@pytest.mark.usefixtures("runs")
def test_wrong_usage_is_refused_with_the_reason(daq):
    assert "no run 9" in daq("runs", "show", "9", status=2).stderr
    assert "8h" in daq("runs", "--since", "last night", status=2).stderr
    assert "not a folder" in daq("runs", "--output", "nowhere", status=2).stderr


@pytest.mark.parametrize("spoil", [lambda path: path.write_bytes(b""), lambda path: path.unlink()])
def test_numbers_go_on_without_the_bookkeeping_and_two_systems_share_a_folder(daq, spoil):
    """Scenario 9."""
    modules = building(count=100, rate="max")
    with daq.system(modules) as system:
        for number in (1, 2, 3):
            if number > 1:
                system.controller.start()
            assert system.controller.wait(DEADLINE)
    output = daq.folder / "runs"
    assert numbers(RunList(output)) == [3, 2, 1]

    def old_files():
        paths = (path for path in output.glob("run00000[123]/**/*") if path.is_file())
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in paths}

    before = old_files()
    for name in (".last_run", database.FILE_NAME):
        spoil(output / name)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda count: daq("run", "lab.json", "--set", f"gen.count={count}"), (200, 300)))

    assert old_files() == before
    entries = RunList(output).runs()
    assert [(entry["run"], entry["status"]) for entry in entries] == [(n, "clean") for n in (5, 4, 3, 2, 1)]
    assert sorted(entry["events"] for entry in entries) == [100, 100, 100, 200, 300]
    for entry in entries:
        fragments = [
            (each.source, each.sequence) for event in daqling.open(entry["folder"]).events() for each in event.fragments
        ]
        assert fragments == [(source, n) for n in range(entry["events"]) for source in (0, 1)]
