"""`daq doctor` on real hosts, made in namespaces. test_doctor_rules.py has the cards that no test machine has."""

import json
import shlex

import pytest

from harness import DEADLINE, ROOT, emulator, in_private_mounts, in_private_network, recording

VETH = "ip link add data type veth peer name board && ip address add 10.0.0.3/24 dev data && ip link set board up"


def reader(**settings):
    return recording({"type": "udp_reader", "settings": {"port": 6006, "format": "wibeth", **settings}})


def findings(result, *topics):
    return [finding for finding in json.loads(result.stdout)["findings"] if finding["topic"] in topics]


def after(*commands):
    """The start of a command line that runs the rest after these."""
    return ["sh", "-c", " && ".join([*commands, 'exec "$@"']), "sh"]


def test_without_a_file_it_looks_at_the_host_and_writes_nothing(daq):
    output = daq("doctor").stdout
    for topic in ("/dev/shm", "huge pages", "memlock", "socket buffer", "capabilities", "disk"):
        assert f" {topic} " in output
    assert list(daq.folder.iterdir()) == []


def test_the_demo_is_ready_and_a_wrong_topology_is_wrong_usage(daq):
    assert "This host is ready" in daq("doctor", ROOT / "configs/demo.json").stdout
    assert "treshold" in daq("doctor", ROOT / "configs/demo.json", "--set", "tpg.treshold=1", status=2).stderr
    assert "needs a topology" in daq("doctor", "--set", "tpg.threshold=1", status=2).stderr


def test_its_command_makes_a_small_dev_shm_large_enough_for_the_run(daq):
    container = in_private_mounts("-t tmpfs -o size=8m tmpfs /dev/shm")
    file = daq.topology(recording({**emulator(count=10), "ring": "20MiB"}))
    daq("run", file, prefix=container, status=1)
    (finding,) = findings(daq("doctor", file, "--json", prefix=container, status=1), "/dev/shm")
    assert finding["level"] == "fails"
    mended = [*container, *after(finding["command"])]
    daq("doctor", file, prefix=mended)
    daq("run", file, prefix=mended)


def test_its_commands_mend_a_card_that_is_down_and_has_a_small_mtu(daq):
    network = in_private_network()
    file = daq.topology(reader(address="10.0.0.3"))
    card, mtu = findings(daq("doctor", file, "--json", prefix=[*network, *after(VETH)]), "card", "MTU")
    assert (card["level"], mtu["level"]) == ("loses", "loses")
    assert "the MTU of data is 1500, but packets of 7200 bytes need 7228" in mtu["text"]
    link_is_up = f"timeout {DEADLINE} sh -c 'until ip link show data | grep -q \"state UP\"; do sleep 0.01; done'"
    mended = [*network, *after(VETH, card["command"], mtu["command"], link_is_up)]
    assert [each["level"] for each in findings(daq("doctor", file, "--json", prefix=mended), "card", "MTU")] == [
        "ok"
    ] * 2


def test_it_fails_where_the_run_does_for_the_detectors_address(daq):
    network = [*in_private_network(), *after(VETH, "ip link set data up")]
    file = daq.topology(reader(address="10.0.0.1"))
    assert "no card of this host has the address 10.0.0.1" in daq("doctor", file, prefix=network, status=1).stdout
    daq("run", file, "--duration", "10ms", prefix=network, status=1)


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [("size=16m", 0, "has 16 MiB free. A run fails when"), ("size=4k", 1, "4 KiB free"), ("ro", 1, "may not write")],
)
def test_it_looks_at_the_disk_where_a_recorder_writes(daq, options, status, words):
    (daq.folder / "the disk").mkdir()
    disk = in_private_mounts(f"-t tmpfs -o {options} tmpfs {shlex.quote(str(daq.folder / 'the disk'))}")
    file = daq.topology(recording(emulator()))
    for arguments in (["--output", "the disk/runs"], ["--set", "disk.directory=the disk"]):
        assert words in daq("doctor", file, *arguments, prefix=disk, status=status).stdout


def test_it_needs_no_sys(daq):
    hidden = in_private_mounts("-t tmpfs tmpfs /sys")
    file = daq.topology(reader())
    assert "huge pages" in daq("doctor", prefix=hidden).stdout
    assert "gen: lo is up" in daq("doctor", file, "--set", "gen.cpus=auto", prefix=hidden).stdout


@pytest.mark.parametrize(
    ("host", "advice"), [({}, "another --output."), ({"output": "/dev/null/runs"}, 'another "output" for this host.')]
)
def test_it_names_what_has_chosen_a_hosts_folder(daq, host, advice):
    topology = {"hosts": {"rack": host}, "modules": {"gen": emulator() | {"host": "rack"}}}
    (daq.folder / "lab.json").write_text(json.dumps(topology))
    (disk,) = findings(daq("doctor", "lab.json", "--output=/dev/null/runs", "--json", status=1), "disk")
    assert disk["text"].endswith(advice)
