"""The recorder on disks that are several, slow, full or failing, and when it is killed."""

import json
import os
import resource
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

import daqling
from daqling.bench.usage import private_bytes
from daqling.run_file import pieces_of
from harness import DEADLINE, emulator, frozen, in_private_mounts, recording, wait_until
from wire import Sender

MB = 1_000_000


def on_small_disks(daq, **mounts):
    """A command prefix under which each folder is that file system. What a run leaves there is kept in "kept"."""
    for name in [*mounts, "kept"]:
        (daq.folder / name).mkdir()
    (daq.folder / "keep").write_text(f'"$@"; status=$?; cp -r {" ".join(mounts)} kept; exit $status\n')
    return [*in_private_mounts(*(f"{mount} {daq.folder / name}" for name, mount in mounts.items())), "sh", "keep"]


def tmpfs(megabytes):
    return f"-t tmpfs -o size={megabytes}m tmpfs"


def sequences(*paths, **options):
    return [record.sequence for path in paths for record in daqling.open(path, **options).records()]


def kept_files(daq):
    return sorted((daq.folder / "kept").glob("*/run000001/*.daq*"), key=lambda path: path.name)


def report_of(daq):
    return json.loads((daq.folder / "runs/run000001/report.json").read_text())


def counters(system, module="disk"):
    return system.status()["modules"][module]["counters"]


def test_files_take_turns_among_the_directories_and_each_opens_alone(daq):
    modules = recording(emulator(count=1000, rate="max"), max_file_events=150)
    run = daq.run(modules, "--set", 'disk.directory=["a", "b", "c"]')
    assert [file.path.relative_to(daq.folder).as_posix() for file in run.files] == [
        f"{'abc'[part % 3]}/run000001/disk.{part:04}.daq" for part in range(7)
    ]
    assert sequences(run.files[4].path) == list(range(600, 750))
    assert sequences(run.path) == list(range(1000))


@pytest.mark.parametrize("disk", ["tmpfs", "ext4"])
def test_a_full_disk_raises_an_alarm_fails_the_run_and_keeps_what_was_written(daq, disk):
    mount = tmpfs(10)
    if disk == "ext4":
        if os.geteuid() != 0 or not Path("/dev/loop-control").exists() or not shutil.which("mkfs.ext4"):
            pytest.skip("needs root, a loop device and mkfs.ext4")
        subprocess.run(["mkfs.ext4", "-q", "-b", "4096", daq.folder / "image", "16m"], check=True, capture_output=True)
        mount = f"-o loop {daq.folder}/image"
    prefix = on_small_disks(daq, small=mount)
    # Without a floor, only the failed write tells.
    topology = daq.topology(recording(emulator(rate="max"), directory="small", min_free_space=0))
    result = daq("run", topology, status=1, prefix=prefix)
    report = report_of(daq)
    assert report["status"] == "failed"
    assert "small/run000001" in result.stderr
    assert any("small/run000001" in alarm["text"] for alarm in report["alarms"])
    disk = report["modules"]["disk"]["counters"]
    assert sequences(*kept_files(daq), skip_damage=True) == list(range(disk["recorded"]))
    assert disk["recorded"] > 7000
    assert disk["recorded"] + disk["unwritten"] == report["links"][0]["read"]


def test_at_the_floor_it_goes_to_the_next_disk_and_at_the_last_ends_without_loss(daq):
    prefix = on_small_disks(daq, a=tmpfs(12), b=tmpfs(14))
    source = {**emulator(rate="max"), "ring": "512KiB"}
    modules = recording(source, directory=["a", "b"], min_free_space="10MiB", max_rate="2 MB/s")
    assert "ends the run" in daq("run", daq.topology(modules), status=1, prefix=prefix).stderr
    report = report_of(daq)
    assert [path.parts[-3::2] for path in kept_files(daq)] == [("a", "disk.0000.daq"), ("b", "disk.0001.daq")]
    assert sequences(*kept_files(daq)) == list(range(report["links"][0]["written"]))
    full = [alarm["text"].split()[0] for alarm in report["alarms"] if alarm["name"].endswith("is full")]
    assert full == [f"{daq.folder}/{x}/run000001" for x in "ab"]
    assert [alarm["times"] for alarm in report["alarms"] if alarm["name"] == "disk nearly full"] == [1]
    assert report["modules"]["disk"]["counters"]["seconds_until_full"] == 0


def test_the_report_is_written_though_the_data_fill_its_disk(daq):
    prefix = on_small_disks(daq, runs=tmpfs(10))
    daq("run", daq.topology(recording(emulator(rate="max"))), status=1, prefix=prefix)
    run = daqling.open(daq.folder / "kept/runs/run000001")
    assert run.report["status"] == "failed"
    assert sequences(run.path) == list(range(run.report["modules"]["disk"]["counters"]["recorded"]))


def test_start_is_refused_below_the_floor(daq):
    topology = daq.topology(recording(emulator(), directory="small", min_free_space="11MiB"))
    result = daq("run", topology, status=1, prefix=on_small_disks(daq, small=tmpfs(10)))
    assert "small/run000001 has 10 MiB free, and the floor is 11 MiB" in result.stderr
    assert kept_files(daq) == []


@pytest.mark.parametrize(("io", "ragged"), [("direct", 0), ("direct", 77), ("plain", 77)])
def test_after_a_short_and_a_failed_write_the_rest_goes_to_the_next_file(daq, io, ragged):
    with daq.system(recording({**emulator(rate="max"), "ring": "4MiB"}, io=io, max_rate="20 MB/s")) as system:
        # The write that crosses this limit comes back short, and the one for its rest fails.
        limit = (counters(system)["file_bytes"] // 4096 + 900) * 4096 + ragged
        resource.prlimit(system.status()["modules"]["disk"]["pid"], resource.RLIMIT_FSIZE, (limit, limit))
        wait_until(lambda: counters(system)["files"] >= 3)
        system.controller.request_stop("of the test")
        wait_until(lambda: system.controller.wait(0.1))
    run = daq.last_run(skip_damage=True)
    assert "disk.0000.daq.part: File too large" in run.report["alarms"][0]["text"]
    assert run.report["modules"]["disk"]["counters"]["write_errors"] >= 2
    assert [record.sequence for record in run.records()] == list(range(run.report["links"][0]["written"]))
    assert run.report["status"] == ("lossy" if run.damage else "clean")


def test_a_burst_faster_than_the_disk_waits_in_the_ring(daq):
    sender = Sender()
    layout = {"sequence": {"offset": 0, "bytes": 4}, "size": 8000}
    reader = {"type": "udp_reader", "settings": {"address": sender.address, "port": sender.port, "format": layout}}
    with daq.system(recording({**reader, "ring": "16MiB"}, max_rate="4 MB/s")) as system:
        pid = system.status()["modules"]["disk"]["pid"]
        with frozen(pid):  # So the disk is the slower one on any machine.
            sender.send(struct.pack("<I", number).ljust(8000) for number in range(1000))
        sender.send(struct.pack("<I", number).ljust(8000) for number in range(1000, 1500))
    run = daq.last_run()
    assert run.report["status"] == "clean"
    assert sequences(run.path) == list(range(1500))


def test_five_million_tiny_fragments_wait_for_a_slow_recorder_in_bounded_memory(daq):
    (daq.folder / "tiny").write_bytes(bytes(16 * 50_000))
    source = {
        "type": "file_reader",
        "settings": {"path": "tiny", "format": {"size": 16}, "repeat": 100},
        "ring": "4MiB",
    }
    with daq.system(recording(source, max_rate="150 MB/s")) as system:
        pids = [module["pid"] for module in system.status()["modules"].values()]
        most = 0
        deadline = time.monotonic() + DEADLINE
        while not system.controller.wait(0.05):
            most = max(most, *map(private_bytes, pids))
            assert time.monotonic() < deadline
    run = daq.last_run()
    assert run.report["status"] == "clean"
    assert sum(piece.chunk.records for piece in pieces_of([run.files[0].part])) == 5 * MB
    assert 0 < most < 50 * MB
    run.files[0].path.unlink()


@pytest.mark.parametrize(
    "settings", [{}, {"max_rate": "2 kB/s"}, {"max_file_events": 3}], ids=["trickle", "max_rate", "rotating"]
)
def test_what_was_read_is_soon_safe_from_a_kill_though_no_more_comes(daq, settings):
    with daq.system(recording(emulator(rate="50Hz", size=64), **settings)) as system:
        wait_until(lambda: counters(system)["records_in"] >= 10)
        system.controller.pause()
        read = counters(system)["records_in"]
        wait_until(lambda: counters(system)["recorded"] >= read)
        system.controller.resume()
        os.kill(system.status()["modules"]["disk"]["pid"], signal.SIGKILL)
        wait_until(lambda: system.controller.wait(0.1))
    found = sequences(daq.folder / "runs/run000001", skip_damage=True)
    assert found == sorted({*found, *range(read)})


def test_bench_measures_it_against_fio_and_leaves_no_file(daq):
    (daq.folder / "a:b").mkdir()
    (result,) = json.loads(daq("bench", "recorder", "--quick", "--json", "--directory", "a:b").stdout)
    assert min(result["rate"], result["baselines"][0]["rate"]) > 0
    assert list((daq.folder / "a:b").iterdir()) == []
    for needed in ("readlink", "dirname"):
        (daq.folder / needed).symlink_to(shutil.which(needed))
    without_fio = ["env", f"PATH={daq.folder}"]
    note, alone = json.loads(daq("bench", "recorder", "--quick", "--json", prefix=without_fio).stdout)
    assert "fio is not installed" in note["note"]
    assert alone["baselines"] == []
