"""The recorder on disks and kernels that give it less than it asks for."""

import errno
import struct

import numpy as np
import pytest

import daqling
from container import IO_URING_ENTER, IO_URING_SETUP, refusing
from harness import emulator, in_private_mounts, recording


def on_a_disk(daq, mount):
    """A command prefix under which the folder "small" is that file system. What a run leaves there goes to "kept"."""
    (daq.folder / "small").mkdir()
    (daq.folder / "keep").write_text('"$@"; status=$?; cp -r small/run000001/. kept; exit $status\n')
    return [*in_private_mounts(f"{mount} {daq.folder}/small"), "sh", "keep"]


def test_where_io_uring_and_direct_writes_are_refused_it_says_so_once_and_goes_on(daq):
    prefix = [*on_a_disk(daq, "-t ramfs ramfs"), *refusing(IO_URING_SETUP)]
    result = daq("run", daq.topology(recording(emulator(count=9000, rate="max"), directory="small")), prefix=prefix)
    assert result.stdout.count("uses plain writes") == 1
    assert "refuses O_DIRECT, and io_uring is refused (Operation not permitted)" in result.stdout
    assert [record.sequence for record in daqling.open(daq.folder / "kept").records()] == list(range(9000))


def test_writes_that_io_uring_has_no_memory_for_are_made_without_it(daq):
    modules = recording({**emulator(count=9000, rate="max"), "ring": "1MiB"})
    daq("run", daq.topology(modules), prefix=refusing(IO_URING_ENTER, errno.EAGAIN))
    assert [record.sequence for record in daq.last_run().records()] == list(range(9000))


@pytest.mark.parametrize("size", [32, 33, 4064, 20_000_001])
def test_packets_of_any_size_pass_the_smallest_ring_unchanged(daq, size):
    count = max(7, 200_000 // size)
    records = daq.run(recording({**emulator(count=count, size=size, rate="max"), "ring": 1})).records()
    for sequence, record in zip(range(count), records, strict=True):
        words = np.arange(size // 8, dtype="<u8") * 0x0101010101010101 + (sequence + 1) * 0x9E3779B97F4A7C15 % 2**64
        assert record.payload[:24] == struct.pack("<QQII", sequence, 0, 0, size)
        assert bytes(record.payload[32:]) == words.tobytes()[: size - 32]


def test_a_run_claims_no_file_of_another_in_a_shared_directory(daq):
    topology = daq.topology(recording(emulator(count=5), directory="store"))
    daq("run", topology, "--output", "first")
    assert "never replaces another" in daq("run", topology, "--output", "second", status=1).stderr
    assert daqling.open(daq.folder / "second/run000001").files == []
    assert len(list(daqling.open(daq.folder / "first/run000001").records())) == 5
