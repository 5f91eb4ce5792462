"""dpdk_reader and dpdk_sender, on virtual devices."""

import re
import socket
import struct
import uuid

import pytest

from cable import BOARD, HOST, sh
from harness import DEADLINE, chain, emulator, file_reader, recording, wait_until
from test_live_readers import counters, payloads
from test_real_data import CASES, assert_expected, data_file
from wire import PORT


@pytest.fixture
def memif():
    """Gives the two ends of a link, which any user may make."""
    name = f"daqling-test-{uuid.uuid4().hex}"
    return lambda role, more="": f"net_memif0,role={role},socket={name}{more}"


def link(reader, sender, packets, **both):
    """The modules that send `packets` from one device to the other, and check them."""
    return {
        "board": packets,
        "sender": {"type": "dpdk_sender", "inputs": ["board"], "settings": {"device": sender, "port": PORT, **both}},
        "gen": {"type": "dpdk_reader", "settings": {"device": reader, "port": PORT, "format": "counter", **both}},
        "checker": {"type": "checker", "inputs": ["gen"]},
    }


@pytest.mark.parametrize("roles", [("server", "client"), ("client", "server")])
def test_real_frames_cross_a_memif(daq, memif, roles):
    reader = {"device": memif(roles[0]), "port": PORT, "format": "wibeth"}
    modules = chain({"type": "dpdk_reader", "settings": reader}, *CASES["cosmics"][1:])
    modules["file"] = file_reader(data_file("cosmics"))
    modules["sender"] = {
        "type": "dpdk_sender",
        "inputs": ["file"],
        "settings": {"device": memif(roles[1]), "port": PORT},
    }
    assert_expected(daq.run(modules), "cosmics")


@pytest.mark.parametrize(("size", "mtu"), [(32, 9000), (7200, 9000), (7200, 1500), (65507, 9000)])
def test_two_queues_lose_nothing_flat_out(daq, memif, size, mtu):
    count = min(5000, 4_000_000 // size)
    board = emulator(sources=4, size=size, count=count, rate="max")
    report = daq.run(link(memif("server"), memif("client"), board, queues=2, mtu=mtu)).report
    assert report["modules"]["checker"]["counters"]["records_in"] == 4 * count
    assert report["modules"]["sender"]["counters"]["sent"] == 4 * count
    assert report["remarks"][0].endswith("huge pages, on 2 queues, dealt by the device")
    assert counters(daq)["xstat_rx_q0_packets"] == counters(daq)["xstat_rx_q1_packets"] >= 2 * count


@pytest.mark.parametrize("slots", ["", ",bsize=2048"])
def test_jumbo_frames_cross_a_full_memif_whatever_its_slots(daq, memif, slots):
    modules = link(memif("server"), memif("client", slots), emulator(size=8972, count=10_000, rate="max"))
    modules["gen"]["ring"] = "100MB"
    assert daq.run(modules).report["modules"]["checker"]["counters"]["records_in"] == 10_000


def test_a_socket_and_a_dpdk_sender_reach_it_over_a_veth_as_it_comes(daq, cable):
    sh(f"ip link add card1 up type veth peer name card2; ip link set card2 up; ip address add {BOARD}/24 dev card2")
    modules = link(
        "net_af_packet0,iface=card1",
        "net_af_packet0,iface=card2",
        emulator(size=1400, count=100, rate="max"),
        address=HOST,
    )
    modules["more"] = emulator(sources=[1], size=1400, count=50, rate="max")
    modules["socket"] = {"type": "udp_sender", "inputs": ["more"], "settings": {"address": HOST, "port": PORT}}
    assert daq.run(modules).report["modules"]["checker"]["counters"]["records_in"] == 150


def test_the_doctor_knows_its_interface_and_its_memory(daq, cable):
    reader = cable.reader(
        "dpdk", format="raw", device="net_af_packet0,iface=card9", queues=256, mtu=16000, huge_pages=True
    )
    findings = daq("doctor", daq.topology(recording(reader)), status=1).stdout
    assert 'this host has no interface "card9"' in findings
    (needed,) = re.findall(r"needs (.*) of huge pages", daq("run", "lab.json", status=1).stderr)
    assert f"DPDK wants {needed} of reserved huge pages" in findings


def test_a_frame_longer_than_its_buffers_is_joined_from_several(daq, memif):
    modules = link(memif("server"), memif("client"), emulator(size=8972, count=100, rate="max"))
    modules["gen"]["settings"]["mtu"] = 1500
    assert daq.run(modules).report["modules"]["checker"]["counters"]["records_in"] == 100


@pytest.mark.parametrize("roles", [("server", "client"), ("client", "server")])
def test_a_reader_outlives_its_senders_and_takes_the_next(daq, memif, roles):
    modules = link(*map(memif, roles), emulator(count=100, rate="max"))
    sending = {name: modules.pop(name) for name in ("board", "sender")}
    with daq.during_run(modules):
        for source in (1, 2):
            daq("run", daq.topology(sending), "--output", "sent", "--set", f"board.sources=[{source}]")
    assert daq.last_run().report["modules"]["checker"]["counters"]["records_in"] == 200


def test_a_sender_without_a_link_says_so(daq, memif):
    modules = link("", memif("client"), emulator(count=1))
    del modules["gen"], modules["checker"]
    assert "sender: net_memif0 has no link" in daq("run", daq.topology(modules), status=1).stderr


def test_the_kernel_takes_what_the_sender_sends_after_arp(daq, cable):
    settings = {"device": "net_af_packet0,iface=card0", "address": BOARD, "source_address": HOST, "port": PORT}
    modules = recording(emulator(size=20001, count=3, rate="max"))
    modules["sender"] = {"type": "dpdk_sender", "inputs": ["gen"], "settings": settings}
    with cable.at_detector():
        receiver = socket.socket(type=socket.SOCK_DGRAM)
    with receiver:
        receiver.bind((BOARD, PORT))
        receiver.settimeout(DEADLINE)
        daq.run(modules)
        assert [receiver.recvfrom(65536) for _ in range(3)] == [(each, (HOST, 49152)) for each in payloads(daq)]
    error = daq("run", "lab.json", "--set", "sender.address=10.0.0.9", status=1).stderr
    assert "nobody answers ARP for 10.0.0.9" in error


def test_it_announces_its_address_and_answers_for_no_other(daq, cable):
    def arp(operation, sender, target):
        body = struct.pack(
            ">HHBBH6s4s6x4s", 1, 0x800, 6, 4, operation, b"\2board", *map(socket.inet_aton, (sender, target))
        )
        return b"\xff" * 6 + b"\2board\x08\x06" + body

    def hear():
        frame = raw.recv(100)
        return frame[21], socket.inet_ntoa(frame[28:32]), socket.inet_ntoa(frame[38:42])

    with cable.raw_socket(0x806) as raw, daq.during_run(recording(cable.reader("dpdk", format="raw"))):
        raw.settimeout(DEADLINE)
        assert hear() == (1, HOST, HOST)
        raw.send(arp(1, "10.0.0.7", "10.0.0.4"))
        raw.send(arp(1, "10.0.0.8", HOST))
        assert next(heard for heard in iter(hear, None) if heard[0] == 2) == (2, HOST, "10.0.0.8")


@pytest.mark.parametrize(
    ("device", "said"),
    [
        ("net_tap0,iface=dpdk0", "on 2 queues, dealt by RSS. It takes no flow rules"),
        ("net_af_packet0,iface=card0,qpairs=2", "on 2 queues, dealt by the device. It takes no flow rules"),
        ("net_pcap0,iface=card0", "on one queue"),
    ],
)
def test_steering_falls_back_and_says_to_what(daq, cable, device, said):
    reader = cable.reader("dpdk", device=device, queues=2, format={"source": "sender"}, senders={BOARD: 7})
    with daq.system(recording(reader)) as system:
        if "tap" in device:
            sh(f"ip address add {BOARD}/24 dev dpdk0; ip link set dpdk0 up")
            with socket.socket(type=socket.SOCK_DGRAM) as sender:
                sh(f"ip neighbour add {HOST} lladdr 02:00:00:00:00:03 dev dpdk0")
                sender.sendto(b"data", (HOST, PORT))
        else:
            cable.send([b"data"])
        wait_until(lambda: system.status()["modules"]["gen"]["counters"]["records_out"] == 1)
    assert said in daq.last_run().report["remarks"][0]
    assert [record.source for record in daq.last_run().records()] == [7]


def test_frames_that_the_device_has_cut_are_malformed(daq, cable):
    with daq.during_run(
        recording(cable.reader("dpdk", device="net_af_packet0,iface=card0,framesz=2048", format="raw")), status=3
    ):
        cable.send([bytes(1000), bytes(7200)])
    assert (payloads(daq), counters(daq)["malformed"]) == ([bytes(1000)], 1)


def test_two_modules_share_a_process(daq, cable):
    sh("ip link add card1 type veth peer name card2; ip link set card1 up; ip link set card2 up")
    modules = link("net_af_packet0,iface=card1", "net_af_packet1,iface=card2", emulator(count=100), address=HOST)
    modules = {name: {**module, "process": "all"} for name, module in modules.items()}
    assert daq.run(modules).report["modules"]["checker"]["counters"]["records_in"] == 100


def test_a_refusal_names_its_cause(daq, cable):
    def error_with(status=1, **settings):
        return daq("run", daq.topology(recording(cable.reader("dpdk", format="raw", **settings))), status=status).stderr

    assert 'needs a "device" such as "0000:3b:00.0"' in error_with(2, device="card0")
    assert "Use a pcap_reader" in error_with(2, device="net_pcap0,rx_pcap=wire.pcap")
    assert "gen: DPDK cannot open net_af_packet0: " in error_with(device="net_af_packet0,iface=card9")
    assert "gen: DPDK cannot open ffff:ff:1f.6" in error_with(device="ffff:ff:1f.6")
    assert "gen: DPDK did not start" in error_with(eal=["--no-such-thing"])
    assert 'Lower "descriptors", or raise "memory"' in error_with(huge_pages=False, memory="32MiB")
    assert "of huge pages, and" in error_with(huge_pages=True, queues=256, descriptors=32768, mtu=16000)
