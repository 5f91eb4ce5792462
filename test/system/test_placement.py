"""Where threads and rings really end up. The rules for two sockets are in test/unit/placement_test.cpp."""

import json
import os
import re
import resource
from pathlib import Path

import pytest

from daqling.doctor import Host
from harness import DEADLINE, emulator, recording
from wire import Sender

MIB = 1 << 20


def thread_cpus(pid):
    return {
        (task / "comm").read_text().strip(): os.sched_getaffinity(int(task.name))
        for task in Path(f"/proc/{pid}/task").iterdir()
    }


def ring_bytes(pid, ring, key):
    """A line of smaps, summed over the mappings of a ring."""
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    return 1024 * sum(map(int, re.findall(rf"/{ring}\.ring\n.*?^{key}:\s+(\d+) kB", smaps, re.DOTALL | re.MULTILINE)))


def locked_bytes(pid):
    return 1024 * int(re.search(r"VmLck:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def finish(process):
    process.terminate()
    assert process.wait(DEADLINE) == 0


def test_auto_pins_the_named_thread_where_check_says_and_the_run_keeps_auto(daq):
    allowed = os.sched_getaffinity(0)
    if allowed <= Host().hyperthreads_of(min(allowed)):
        pytest.skip("needs two physical cores")
    modules = recording({**emulator(rate="100Hz"), "cpus": "auto"})
    plan = json.loads(daq("check", daq.topology(modules), "--json").stdout)
    (cpu,) = plan["modules"]["gen"]["cpus"]
    assert plan["interrupt_cpus"] == [min(allowed)] != [cpu]

    process = daq.start(modules)
    assert thread_cpus(daq.pid_of("gen"))["gen"] == {cpu}
    assert thread_cpus(daq.pid_of("disk"))["disk"] == allowed
    finish(process)
    assert json.loads((daq.last_run().path / "topology.json").read_text())["modules"]["gen"]["cpus"] == "auto"


def test_with_one_core_auto_runs_unpinned_and_check_and_doctor_say_so(daq):
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    file = daq.topology(recording({**emulator(count=10), "cpus": "auto"}))
    for command in ("check", "doctor"):
        assert "gen: not pinned" in daq(command, file, prefix=one_core).stdout
    daq("run", file, prefix=one_core)


def test_check_shows_the_cores_and_nodes_of_a_synthetic_machine(daq, monkeypatch):
    monkeypatch.setenv("HWLOC_SYNTHETIC", "pack:2 numa:1 core:4 pu:2")
    file = daq.topology(recording({**emulator(), "cpus": [9]}))
    output = daq("check", file, "--set", "disk.cpus=auto").stdout
    assert re.search(r"^gen .* 9 +1$", output, re.MULTILINE)
    assert re.search(r"^disk .* 10 +1$", output, re.MULTILINE)
    assert 'must be "auto" or a list of cores' in daq("check", file, "--set", "disk.cpus=atuo", status=2).stderr


def test_a_ring_is_in_huge_pages_for_its_writer_and_its_reader(daq):
    host = Host()
    if host.kernel() < (6, 1) or host.transparent_huge_pages("shmem_enabled") in (None, "deny"):
        pytest.skip("needs Linux 6.1 with transparent huge pages")
    process = daq.start(recording({**emulator(rate="100Hz"), "ring": "17MiB"}))
    for module in ("gen", "disk"):
        assert ring_bytes(daq.pid_of(module), "gen", "ShmemPmdMapped") >= 8 * MIB
    finish(process)


def test_only_a_live_readers_ring_is_locked(daq):
    if 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] < 4 * MIB:
        pytest.skip("needs a memlock limit of 4 MiB")
    reader = {"type": "udp_reader", "settings": {"port": Sender().port, "format": "raw"}, "ring": "2MiB"}
    process = daq.start({"live": reader, "gen": {**emulator(rate="100Hz"), "ring": "2MiB"}})
    assert locked_bytes(daq.pid_of("live")) >= 2 * MIB
    assert locked_bytes(daq.pid_of("gen")) == 0
    finish(process)


def test_a_ring_that_may_not_be_locked_is_no_error(daq):
    reader = {"type": "udp_reader", "settings": {"port": Sender().port, "format": "raw"}}
    forbidding = ["prlimit", "--memlock=0"] + ["setpriv", "--bounding-set=-ipc_lock"] * (os.geteuid() == 0)
    daq("run", daq.topology(recording(reader)), "--duration", "10ms", prefix=forbidding)
