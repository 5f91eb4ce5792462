import os
import random
import struct
import sys

import pytest

from daqling import _core
from harness import DEADLINE, emulator, frozen, in_private_network, recording, wait_until
from wire import Sender, ip_packets, on_link, write_capture

COUNTED = {"sequence": {"offset": 0, "bytes": 4}, "size": 1000}
# Runs a command, sends to the group on loopback once that is running, and stops it.
SEND_TO_GROUP = """
import fcntl, socket, struct, subprocess, sys
with socket.socket(type=socket.SOCK_DGRAM) as sender:
    fcntl.ioctl(sender, 0x8914, struct.pack("16sH22x", b"lo", 0x1001))  # Up, with multicast.
    run = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE)
    run.stdout.readline()
    sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("127.0.0.1"))
    sender.sendto(b"to all", ("239.1.2.3", 6006))
    run.terminate()
    sys.exit(run.wait())
"""


def packets(numbers):
    return [struct.pack("<IQ", n, 1000 * n).ljust(1000) for n in numbers]


def reader_for(sender, **settings):
    return {
        "type": "udp_reader",
        "settings": {"address": sender.address, "port": sender.port, "format": COUNTED, **settings},
    }


def sequences(daq):
    return [record.sequence for record in daq.last_run().records()]


def test_a_pause_does_not_hold_a_live_reader(daq):
    sender = Sender()
    with daq.system(recording(reader_for(sender))) as system:
        system.controller.pause()
        sender.send(packets(range(500)))
        wait_until(lambda: system.status()["modules"]["disk"]["counters"]["records_in"] == 500)
    assert daq.last_run().report["status"] == "clean"


def test_drops_in_the_kernel_are_counted_though_no_gap_shows_them(daq):
    sender = Sender()
    with (
        daq.system(recording(reader_for(sender, socket_buffer="64KiB"))) as system,
        frozen(system.status()["modules"]["gen"]["pid"]),
    ):
        sender.send(packets(range(1000)), wait=False)
        system.controller.request_stop("of the test")
        assert not system.controller.wait(1.5)  # Longer than a reader goes on after a stop.
    report = daq.last_run().report
    source, counters = report["modules"]["gen"]["sources"]["0"], report["modules"]["gen"]["counters"]
    assert (source["lost"], source["received"] + counters["kernel_dropped"]) == (0, 1000)
    assert counters["kernel_dropped"] > 500
    assert (report["status"], report["reproducible"]) == ("lossy", False)


def test_a_buffer_that_is_not_granted_gets_a_remark_with_the_remedy(daq):
    without_net_admin = ["setpriv", "--bounding-set=-net_admin"] if os.geteuid() == 0 else []
    modules = recording(reader_for(Sender(), socket_buffer=10**9))
    output = daq("run", daq.topology(modules), "--duration", "0", prefix=without_net_admin).stdout
    granted = daq.last_run().report["modules"]["gen"]["counters"]["socket_buffer"]
    assert granted < 10**9
    assert f"of 953.7 MiB, and was granted {_core.format_size(granted)}" in output
    assert "sysctl -w net.core.rmem_max=1000000000" in output


def test_with_its_ring_full_it_drops_and_counts(daq):
    sender = Sender()
    with daq.system(recording({**reader_for(sender), "ring": "64KiB"}, max_rate="200 kB/s")):
        sender.send(packets(range(2000)))
    module = daq.last_run().report["modules"]["gen"]
    assert (module["sources"]["0"]["received"], module["sources"]["0"]["lost"]) == (2000, 0)
    assert 0 < module["counters"]["dropped"] == 2000 - len(sequences(daq))


def test_it_joins_a_multicast_group(daq):
    modules = recording(
        {"type": "udp_reader", "settings": {"address": "239.1.2.3", "interface": "lo", "port": 6006, "format": "raw"}}
    )
    daq("run", daq.topology(modules), prefix=[*in_private_network(), sys.executable, "-c", SEND_TO_GROUP])
    assert [bytes(record.payload) for record in daq.last_run().records()] == [b"to all"]


def test_datagrams_that_the_kernel_has_merged_are_cut_apart_again(daq):
    sender = Sender("::1")
    with daq.system(recording(reader_for(sender, format={"sequence": COUNTED["sequence"]}))):
        sender.send([b"".join(packets(range(40)))[:-1]], segment=1000)
    assert [(r.sequence, len(r.payload)) for r in daq.last_run().records()] == [(n, 1000 - n // 39) for n in range(40)]


@pytest.mark.parametrize("seed", range(3))
def test_backlogs_of_any_sizes_trains_and_faults_give_what_their_capture_gives(daq, seed):
    """While sizes repeat, the kernel puts datagrams straight into the ring, where nothing may overwrite them."""
    dice = random.Random(seed)
    timed = {"sequence": {"offset": 0, "bytes": 4}, "timestamp": {"offset": 4, "bytes": 8}}
    counter, time, size, trains = 0, 0, 100, []
    for _ in range(400):
        size = dice.choice([5, 12, 100, 101, 1000]) if dice.random() < 0.1 else size
        train = []
        for _ in range(dice.choice([1, 1, 1, 8]) if len(trains) % 100 < 50 else 1):
            counter += dice.choices([1, 2, 5000], [50, 1, 1])[0]
            time += dice.choices([10, 10**5], [30, 1])[0]
            wild = 10**6 * (dice.random() < 0.02)
            train.append((struct.pack("<IQ", counter + wild, time) + dice.randbytes(size))[:size])
        trains.append(train)

    def take(reader):
        modules = recording(reader)
        modules["trigger"] = {"type": "periodic_trigger", "inputs": ["gen"], "settings": {"period": 10**6}}
        return modules

    def outcome():
        return [(r.sequence, r.timestamp, r.flags, bytes(r.payload)) for r in daq.last_run().records()]

    sender = Sender()
    with daq.system(take(reader_for(sender, format=timed))) as system:
        for start in range(0, len(trains), 10):
            with frozen(system.status()["modules"]["gen"]["pid"]):
                for train in trains[start : start + 10]:
                    sender.send([b"".join(train)], wait=False, segment=len(train[0]))
            wait_until(sender.is_drained)
    live = outcome()
    write_capture(daq.folder / "wire.pcap", (on_link(*ip_packets(each)) for train in trains for each in train))
    daq.run(take({"type": "pcap_reader", "settings": {"path": "wire.pcap", "format": timed}}), status=3)
    assert live == outcome()
    assert len(live) > 200


@pytest.mark.parametrize("workers", [1, 2, 4])
def test_it_listens_on_several_ports(daq, workers):
    senders = [Sender(), Sender(), Sender()]
    ports = [sender.port for sender in senders]
    with daq.system(recording(reader_for(senders[0], port=ports, format="raw", workers=workers))):
        for sender in senders:
            sender.send([str(sender.port).encode()])
    assert {int(record.payload) for record in daq.last_run().records()} == {sender.port for sender in senders}


@pytest.mark.parametrize("workers", [1, 2])
def test_a_port_that_is_taken_or_an_address_that_is_not_ours_is_named(daq, workers):
    sender = Sender()
    process = daq.start(recording(reader_for(sender, workers=workers)))
    assert (
        f"gen: cannot listen on 127.0.0.1 port {sender.port}: Address already in use"
        in daq("run", "lab.json", status=1).stderr
    )
    process.terminate()
    assert process.wait(DEADLINE) == 0
    assert "must be an IP address" in daq("check", "lab.json", "--set", "gen.address=10.0.0", status=2).stderr


def test_it_starts_before_other_sources_and_ends_after_them(daq):
    modules = {"other": emulator(count=10), **recording(reader_for(Sender()))}
    assert "Start order: disk; gen; other" in daq("check", daq.topology(modules)).stdout
    assert daq.run(modules).report["seconds"] > 0.2
