"""What the readers of a card have in common, over a veth pair."""

import random
import socket
import struct
from pathlib import Path

import pytest

import daqling
from cable import HOST, sh
from harness import emulator, frozen, recording, wait_until
from test_readers import SMALL, accounts, packet
from wire import PORT, ip_packets, on_link, write_capture

EVERY_READER = pytest.mark.parametrize("kind", ["udp", "xdp", "dpdk"])
READERS_OF_FRAMES = pytest.mark.parametrize("kind", ["xdp", "dpdk"])


def frames(payload, link="ethernet", **options):
    return [on_link(each, link) for each in ip_packets(payload, **options)]


def counters(daq):
    return daq.last_run().report["modules"]["gen"]["counters"]


def payloads(daq):
    return [bytes(record.payload) for record in daq.last_run().records()]


@EVERY_READER
def test_packets_between_runs_are_stale_and_in_no_run(daq, cable, kind):
    with daq.system(recording(cable.reader(kind, format=SMALL))) as system:
        cable.send(packet(1, n) for n in range(3))
        system.controller.stop()
        assert [record.sequence for record in daq.last_run().records()] == [0, 1, 2]
        with cable.at_detector():
            sh("ip neighbour flush dev board0")  # ARP is answered between runs too.
        cable.send(packet(1, n) for n in range(3, 8))
        system.controller.start()
        cable.send(packet(1, n) for n in range(8, 10))
    assert [record.sequence for record in daq.last_run().records()] == [8, 9]
    assert (daq.last_run().report["status"], counters(daq)["stale"]) == ("clean", 5)


@EVERY_READER
def test_a_jumbo_frame_arrives_whole_and_a_longer_datagram_is_counted(daq, cable, kind):
    sent = [random.Random(size).randbytes(size) for size in (8972, 8973, 20000)]
    with daq.during_run(recording(cable.reader(kind, format={"size": 8972})), status=3):
        cable.send(sent)
    assert (payloads(daq), counters(daq)["malformed"]) == (sent[:1], 2)


@EVERY_READER
def test_a_gap_that_no_count_explains_is_the_wires(daq, cable, kind):
    with daq.during_run(recording(cable.reader(kind, format={**SMALL, "size": 12})), status=3):
        cable.send([packet(1, 0), packet(1, 1, 13), packet(1, 5)])
    assert accounts(daq.last_run()) == {1: (2, 4, 0, 0, 0)}
    assert [counters(daq)[name] for name in ("malformed", "wire_lost", "card_dropped", "kernel_dropped")] == [
        1,
        3,
        0,
        0,
    ]


@EVERY_READER
def test_it_polls_without_sleeping_when_told_to(daq, cable, kind):
    with daq.system(recording(cable.reader(kind, format="raw", busy_poll=True, workers=1))) as system:
        (worker,) = (task for task in threads(system) if (task / "comm").read_text() == "gen/0\n")
        cable.send([b"one"])
        wait_until(lambda: system.status()["modules"]["gen"]["counters"]["cpu_seconds"] > 0.5)
        status = dict(line.split(":") for line in (worker / "status").read_text().splitlines())
    assert int(status["voluntary_ctxt_switches"]) < 50
    assert payloads(daq) == [b"one"]


def threads(system):
    return Path(f"/proc/{system.status()['modules']['gen']['pid']}/task").iterdir()


@READERS_OF_FRAMES
def test_tags_options_padding_and_fragments_are_taken_off(daq, cable, kind):
    ways = [
        {"link": link, **way}
        for link in ("ethernet", "vlan")
        for way in ({}, {"options": bytes([1] * 8)}, {"version": 6}, {"most": 1480}, {"most": 5000, "version": 6})
    ]
    sent = [random.Random(size).randbytes(size) for size in (1, 8000) for _ in ways]
    with daq.during_run(recording(cable.reader(kind, format="raw", verify_checksums=True))):
        for number, payload in enumerate(sent):
            cable.send_frames(frames(payload, number=number, **ways[number % len(ways)]))
        cable.send_frames(frames(bytes(3000), port=PORT + 1, most=1480))
    assert payloads(daq) == sent


@READERS_OF_FRAMES
@pytest.mark.parametrize("verify", [False, True])
def test_a_wrong_checksum_counts_when_asked_for_and_a_cut_frame_always(daq, cable, kind, verify):
    (good,) = frames(bytes(8000))
    with daq.during_run(recording(cable.reader(kind, format="raw", verify_checksums=verify)), status=3):
        cable.send_frames([good, good[:-1] + b"x", good[:-1], good[:60]])
    assert len(payloads(daq)) == 2 - verify
    assert (counters(daq)["bad_checksum"], counters(daq)["malformed"]) == (verify, 2 + verify)


@READERS_OF_FRAMES
def test_no_frame_crashes_it(daq, cable, kind):
    dice = random.Random(3)
    seeds = [
        frame
        for link in ("ethernet", "vlan")
        for way in ({}, {"version": 6}, {"most": 5000}, {"most": 5000, "version": 6})
        for frame in frames(bytes(7000), link, **way)
    ]

    def spoil(frame):
        frame = bytearray(frame[: dice.choice([len(frame), dice.randrange(22, 100), dice.randrange(22, len(frame))])])
        for _ in range(dice.randrange(3)):
            frame[dice.randrange(12, min(len(frame), 90))] = dice.randrange(256)
        return frame

    with daq.during_run(recording(cable.reader(kind, format="raw")), status=3):
        cable.send_frames(spoil(dice.choice(seeds)) for _ in range(2000))
        cable.send([b"last"])
    assert b"last" in payloads(daq)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("udp", {"workers": 2}), ("xdp", {}), ("dpdk", {"device": "net_af_packet0,iface=card0,qpairs=2", "queues": 2})],
)
def test_two_workers_keep_one_account_of_sources_that_move_between_queues(daq, cable, kind, settings):
    sent = [
        [struct.pack("<HH", source, n) + random.Random(n).randbytes(5000) for source in (1, 2)] for n in range(1000)
    ]
    with daq.system(recording(cable.reader(kind, format=SMALL, **settings))) as system:
        assert {"gen/0\n", "gen/1\n"} <= {(task / "comm").read_text() for task in threads(system)}
        cable.send(sent[0])
        wait_until(lambda: system.status()["modules"]["gen"]["counters"]["records_out"] == 2)
        # Each call has a socket of its own, and so the luck of its port decides its queue.
        for start in range(1, len(sent), 50):
            cable.send(each for row in sent[start : start + 50] for each in row)
    run = daq.last_run()
    assert sorted(payloads(daq)) == sorted(each for row in sent for each in row)
    assert [account[:3] for account in accounts(run).values()] == [(1000, 0, 0)] * 2
    assert run.report["status"] == "clean"


@pytest.mark.parametrize(("kind", "settings"), [("udp", {"socket_buffer": "256KiB"}), ("xdp", {"descriptors": 128})])
def test_what_the_kernel_drops_is_counted_to_the_packet(daq, cable, kind, settings):
    with (
        daq.system(recording(cable.reader(kind, format=SMALL, **settings))) as system,
        frozen(system.status()["modules"]["gen"]["pid"]),
    ):
        cable.send(packet(1, n, 7200) for n in range(500))
    assert 0 < len(payloads(daq)) == 500 - counters(daq)["kernel_dropped"] < 100
    assert {len(each) for each in payloads(daq)} == {7200}
    assert daq.last_run().report["status"] == "lossy"


def test_a_frame_that_the_card_calls_damaged_is_counted_as_such(daq, cable):
    sh("ip link add tunnel0 up type vxlan id 1 dstport 4789; ip address add 10.1.0.3/24 dev tunnel0")
    with (
        daq.during_run(recording(cable.reader("udp", address="10.1.0.3", format="raw")), status=3),
        socket.socket(type=socket.SOCK_DGRAM) as sender,
    ):
        # To a tunnel, a mark of congestion around a packet that cannot take one is a frame error.
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, 3)
        sender.sendto(struct.pack(">II", 8 << 24, 1 << 8) + b"\2" * 12 + frames(b"data")[0][12:], ("127.0.0.1", 4789))
    assert counters(daq)["card_errors"] == 1


def faulty(data_format):
    faults = dict.fromkeys(["drop", "duplicate", "reorder", "truncate", "reset"], 0.01)
    return emulator(
        format=data_format, sources=2, count=1800, faults={**faults, "silence": 0.002, "silence_length": 40}
    )


def assert_counted(received, sent):
    injected = sent.report["modules"]["gen"]["counters"]
    drop, duplicate, reorder, truncate, silence, reset = (
        injected[f"injected_{fault}"] for fault in ("drop", "duplicate", "reorder", "truncate", "silence", "reset")
    )
    assert min(drop, duplicate, reorder, truncate, silence, reset) > 0
    lost = drop + truncate + silence
    totals = [sum(column) for column in zip(*accounts(received).values(), strict=True)]
    assert totals == [2 * 1800 - lost + duplicate, lost, duplicate, reorder, reset]
    counted = received.report["modules"]["gen"]["counters"]
    assert counted["malformed"] == truncate
    assert counted.get("wire_lost", drop + silence) == drop + silence


@EVERY_READER
@pytest.mark.parametrize("data_format", ["counter", "wibeth"])
def test_every_injected_fault_is_counted_exactly(daq, cable, kind, data_format):
    reader = cable.reader(kind, format=data_format, sources=2)
    with daq.during_run({"gen": reader}, status=3):
        cable.udp_socket().close()
        with cable.at_detector():
            sender = {"type": "udp_sender", "inputs": ["gen"], "settings": {"address": HOST, "port": PORT}}
            daq("run", daq.topology({"gen": faulty(data_format), "out": sender}), "--output", "sent", status=3)
    assert_counted(daq.last_run(), daqling.open(daq.folder / "sent/run000001"))


@pytest.mark.parametrize("data_format", ["counter", "wibeth"])
def test_every_injected_fault_is_counted_exactly_in_a_capture(daq, data_format):
    sent = daq.run(recording(faulty(data_format)), status=3)
    write_capture(daq.folder / "wire.pcap", (frames(bytes(record.payload))[0] for record in sent.records()))
    reader = {"type": "pcap_reader", "settings": {"path": "wire.pcap", "format": data_format}}
    assert_counted(daq.run({"gen": reader}, status=3), sent)
