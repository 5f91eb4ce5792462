"""A file with hundreds of streams costs no more for each than one with a few."""

import cProfile
import os
import pstats
import random
import shutil
from pathlib import Path

import pytest

import daqling
from daqling.run_file import Stored, pieces_of
from harness import Daq, emulator
from made_files import INDEX, RECORDS, chunks_of

PACKETS = 10


def record(folder, streams, **settings):
    boards = {f"board{n}": emulator(source_offset=n, count=PACKETS, size=64, rate="max") for n in range(streams)}
    modules = {name: {**board, "ring": 1} for name, board in boards.items()}
    modules["disk"] = {"type": "recorder", "inputs": list(boards), "settings": settings}
    return Daq(folder).run({name: {**module, "process": "all"} for name, module in modules.items()}).path


@pytest.fixture(scope="module")
def thirty(tmp_path_factory):
    return record(tmp_path_factory.mktemp("thirty"), 30)


@pytest.fixture
def file(thirty, tmp_path):
    return Path(shutil.copy(thirty / "disk.0000.daq", tmp_path))


def bytes_read():
    return int(Path("/proc/thread-self/io").read_text().split()[1])


def work_of_export(path, to):
    """The bytes that it reads, and the functions that it calls."""
    before = bytes_read()
    with cProfile.Profile() as profile:
        exported = daqling.open(path).export(to, force=True)
    work = bytes_read() - before, pstats.Stats(profile).total_calls
    assert set(exported.counts.values()) == {PACKETS}
    return work


def test_ten_times_the_streams_take_ten_times_the_work_to_export(thirty, tmp_path):
    work_of_export(thirty, tmp_path / "a.h5")  # The first imports a lot.
    few, many = (work_of_export(path, tmp_path / "a.h5") for path in (thirty, record(tmp_path, 300)))
    assert many[0] < 11 * few[0]
    assert many[1] < 11 * few[1]


def described(pieces):
    return [piece.chunk.offset if isinstance(piece, Stored) else piece.text for piece in pieces]


@pytest.mark.parametrize("seed", range(20))
def test_every_stream_has_the_chunks_and_the_damage_that_a_walk_finds(file, seed):
    chance, data = random.Random(seed), bytearray(file.read_bytes())
    headers = [offset for kind, offset, _ in chunks_of(data) if kind == RECORDS]
    index = [entries for kind, _, entries in chunks_of(data) if kind == INDEX][-1]
    for offset in chance.sample(headers, seed % 4):
        data[offset + 20] ^= 1
    if seed % 3 == 1:
        data[chance.choice(index)] ^= 1
    file.write_bytes(data[: chance.choice(headers[1:])] if seed % 3 == 2 else data)
    (read,) = daqling.open(file, skip_damage=True).files
    found = [described(read.pieces(stream)) for stream in range(30)]
    assert found == [described(pieces_of([read.part], stream)) for stream in range(30)]
    assert any(found[-10:])


def counts(run):
    return [sum(1 for _ in run.records(module)) for module in run.streams]


def test_a_file_that_has_grown_gives_its_new_records(file):
    data = file.read_bytes()
    file.write_bytes(data[: [offset for kind, offset, _ in chunks_of(data) if kind == RECORDS][3]])
    run = daqling.open(file, skip_damage=True)
    assert sum(counts(run)) <= 3 * PACKETS
    file.write_bytes(data)
    assert counts(run) == [PACKETS] * 30


def test_an_index_that_goes_bad_between_two_readings_costs_no_record(file):
    run = daqling.open(file, skip_damage=True)
    assert counts(run) == [PACKETS] * 30
    data, status = bytearray(file.read_bytes()), file.stat()
    for entries in [entries for kind, _, entries in chunks_of(data) if kind == INDEX]:
        data[entries.start : entries.stop] = bytes(len(entries))
    file.write_bytes(data)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert len(list(run.records("board29"))) == PACKETS
    assert [line for line in run.damage if "index" not in line] == []
    listed, run.damage = run.damage, []
    assert counts(run) == [PACKETS] * 30
    assert run.damage == listed != []


def test_each_part_of_a_run_gives_its_own_chunks(tmp_path):
    run = daqling.open(record(tmp_path, 30, max_file_size="64KiB"))
    assert len(run.files) > 2
    for source, module in enumerate(run.streams):
        assert [(each.source, each.sequence) for each in run.records(module)] == [(source, n) for n in range(PACKETS)]
