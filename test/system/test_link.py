"""udp_sender and checker."""

import socket
import struct

import pytest

from harness import ROOT, chain, emulator, file_reader, frozen, in_private_network, recording, wait_until
from test_real_data import CASES, assert_expected, data_file
from wire import Sender, free_port

# So many packets fit any socket buffer, however long the reader is kept from a core.
FEW = 12


def test_the_link_test_runs_as_it_is(daq):
    port = Sender().port
    daq(
        "run",
        ROOT / "configs/link-test.json",
        f"--set=sender.port={port}",
        f"--set=reader.port={port}",
        "--set=generator.count=50",
    )
    modules = daq.last_run().report["modules"]
    assert modules["sender"]["counters"]["sent"] == modules["checker"]["counters"]["records_in"] == 100


def test_the_reader_waits_for_a_sender_that_is_behind_its_finite_source(daq):
    port = Sender().port
    modules = chain({"type": "udp_reader", "settings": {"port": port, "format": "wibeth"}}, *CASES["cosmics"][1:])
    modules["file"] = file_reader(data_file("cosmics"))
    modules["sender"] = {"type": "udp_sender", "inputs": ["file"], "settings": {"port": port, "rate": "60Hz"}}
    run = daq.run(modules)
    assert_expected(run, "cosmics")
    assert run.report["seconds"] > 2


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_trains_of_packets_arrive_as_they_were(daq, address):
    wire = {"address": address, "port": Sender(address).port}
    modules = recording({"type": "udp_reader", "settings": {**wire, "format": "counter"}})
    for source, size in enumerate([32, 1400, 7200]):
        modules[f"board{source}"] = emulator(sources=[source], size=size, count=FEW, rate="max")
    modules["sender"] = {"type": "udp_sender", "inputs": ["board0", "board1", "board2"], "settings": wire}
    modules["disk"]["inputs"] += modules["sender"]["inputs"]
    run = daq.run(modules)
    sent = [bytes(record.payload) for source in range(3) for record in run.records(f"board{source}")]
    assert [bytes(record.payload) for record in sorted(run.records("gen"), key=lambda record: record.source)] == sent
    assert len(sent) == 3 * FEW


def test_what_cannot_be_sent_is_counted_with_the_reason(daq):
    modules = {
        "gen": emulator(count=FEW, rate="max"),
        "sender": {"type": "udp_sender", "inputs": ["gen"], "settings": {"port": 6006}},
    }
    daq("run", daq.topology(modules), status=3, prefix=in_private_network())  # Its loopback is down.
    run = daq.last_run()
    assert run.report["modules"]["sender"]["counters"]["unsent"] == FEW
    assert "Network is unreachable" in (run.path / "logs/sender.log").read_text()


def test_the_checker_finds_one_wrong_bit(daq):
    data = bytearray(b"".join(record.payload for record in daq.run(recording(emulator(count=9, size=101))).records()))
    data[3 * 101 + 100] ^= 1
    data[5 * 101 + 8 : 5 * 101 + 16] = struct.pack("<Q", 1)
    (daq.folder / "data").write_bytes(data)
    run = daq.run(
        {"gen": file_reader("data", format="counter"), "checker": {"type": "checker", "inputs": ["gen"]}}, status=3
    )
    assert run.report["modules"]["checker"]["counters"]["corrupt"] == 2
    assert "packet 3 of source 0 is wrong from byte 100" in (run.path / "logs/checker.log").read_text()


def test_a_sender_refuses_an_address_that_it_cannot_send_from(daq):
    sender = {"type": "udp_sender", "inputs": ["gen"], "settings": {"port": Sender().port, "source_address": "::1"}}
    file = daq.topology({"gen": emulator(count=1), "sender": sender})
    assert "both IPv4 or both IPv6" in " ".join(daq("check", file, status=2).stderr.split())
    network = [*in_private_network(), "sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"', "sh"]
    errors = daq("run", file, "--set", "sender.source_address=192.0.2.9", status=1, prefix=network).stderr
    assert "cannot send from 192.0.2.9" in errors


def test_a_reader_behind_a_relay_with_a_backlog_gets_all_of_it_at_a_stop(daq):
    first, second = (free_port("127.0.0.1", socket.SOCK_DGRAM) for _ in range(2))
    modules = {
        "gen": emulator(format="counter", size=100, count=40, rate="1kHz"),
        "wire": {"type": "udp_sender", "inputs": ["gen"], "settings": {"port": first}},
        "near": {"type": "udp_reader", "settings": {"port": first, "format": "counter"}},
        "relay": {"type": "udp_sender", "inputs": ["near"], "settings": {"port": second, "rate": "20Hz"}},
        "far": {"type": "udp_reader", "settings": {"port": second, "format": "counter"}},
    }
    assert daq.run(modules).report["modules"]["far"]["counters"]["records_out"] == 40


def test_a_sender_that_is_held_up_until_its_reader_has_closed_makes_the_run_lossy(daq):
    port = free_port("127.0.0.1", socket.SOCK_DGRAM)
    modules = {
        "gen": emulator(format="counter", size=100, rate="100Hz"),
        "wire": {"type": "udp_sender", "inputs": ["gen"], "settings": {"port": port}},
        "reader": {"type": "udp_reader", "settings": {"port": port, "format": "counter"}},
    }
    with daq.system(modules, patience=6) as system:

        def module(name):
            system.controller.wait(0)
            return system.status()["modules"][name]

        with frozen(module("wire")["pid"]):
            wait_until(lambda: module("gen")["counters"]["records_out"] > module("wire")["counters"]["records_in"] + 5)
            system.controller.request_stop("the test says so")
            wait_until(lambda: module("reader")["state"] != "running")
        system.controller.stop()
        report = system.report()
    assert report["modules"]["reader"]["counters"]["records_out"] < report["modules"]["wire"]["counters"]["sent"]
    assert report["status"] == "lossy"
    (problem,) = report["problems"]
    assert problem.startswith("wire: was held up at the stop until the network readers had closed")
