"""lossless_switch: between memif ports, and between hosts that have the kernel's own ARP, TCP and UDP."""

import contextlib
import csv
import json
import os
import re
import socket
import struct
import time

import pytest

from daqling.bench.switch.network import Star, why_impossible
from daqling.bench.switch.traffic import SEGMENTS_OF_A_FRAGMENT, Collector, collect
from harness import DEADLINE, ROOT, in_private_network, wait_until
from wire import PORT, checksum

SAMPLE = ROOT / "configs/lossless-switch.json"
ENDS = (
    "forwarded",
    "arp",
    "ignored",
    "dropped",
    "unroutable",
    "unresolved",
    "expired",
    "malformed",
    "too_long",
    "unsent",
)
SO_RCVBUFFORCE = 33
IP_RECVTTL = 12


@pytest.fixture
def stack():
    if reason := why_impossible():
        pytest.skip(reason)
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def star(stack):
    """All runs on one core, as a veth pair can change the order of what two cores send."""
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[os.getpid() % len(cores)]])
    stack.callback(os.sched_setaffinity, 0, cores)
    star = Star(stack, 3, addresses=2)
    stack.enter_context(star.hub.entered())
    return star


def switch(ports, **settings):
    return {"switch": {"type": "lossless_switch", "settings": {"ports": ports, "depth": 4096, **settings}}}


def counters(system):
    return system.status()["modules"]["switch"]["counters"]


def queues(system):
    return {row["destination"]: row for row in csv.DictReader(system.send("switch", "queues").splitlines())}


def stop(system):
    """The report, and the switch's counters, which must balance."""
    system.controller.stop()
    report = system.report()
    final = report["modules"]["switch"]["counters"]
    assert final["received"] == sum(final[end] for end in ENDS)
    return report, final


def udp(stack, host, address="", port=0):
    with host.entered():
        end = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    end.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
    end.settimeout(DEADLINE)
    end.bind((address, port))
    return end


def datagrams(count, *sizes):
    return [(number.to_bytes(2) * 3000)[: sizes[number % len(sizes)]] for number in range(count)]


def send(sender, packets, address):
    for packet in packets:
        sender.sendto(packet, (address, PORT))


def ping(host, address):
    with host.entered(), socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_ICMP) as raw:
        raw.settimeout(DEADLINE)
        body = struct.pack(">HH", 7, 1) + b"anybody there?" * 50
        raw.sendto(b"\x08\0" + checksum(b"\x08\0" + body) + body, (address, 0))
        answer, (sender, _) = raw.recvfrom(2000)
    assert (sender, answer[20:]) == (address, b"\0\0" + checksum(body) + body)


def test_the_sample_holds_a_burst_and_a_shallow_queue_loses_what_it_counts(daq):
    # The queue takes longer to empty than a reader would wait by itself.
    daq("run", SAMPLE, "--set", "switch.rate=80 Mb/s", prefix=in_private_network())
    assert daq.last_run().report["modules"]["checker"]["counters"]["records_in"] == 10_010

    daq("run", SAMPLE, prefix=in_private_network())
    modules = daq.last_run().report["modules"]
    assert [source["received"] for source in modules["collector"]["sources"].values()] == [91] * 110
    assert not any(source["reordered"] for source in modules["collector"]["sources"].values())
    assert modules["checker"]["counters"]["records_in"] == modules["switch"]["counters"]["forwarded"] == 10_010
    (queue,) = csv.DictReader((daq.last_run().folder / "switch.queues.csv").read_text().splitlines())
    assert (queue["destination"], queue["binding"], queue["sent"]) == ("10.0.3.2", "fixed", "10010")

    shallow = ["--set", "switch.depth=10", "--set", "switch.rate=10 Mb/s"]
    daq("run", SAMPLE, *shallow, prefix=in_private_network(), status=3)
    report = daq.last_run().report
    dropped = report["modules"]["switch"]["counters"]["dropped"]
    assert report["modules"]["checker"]["counters"]["records_in"] == 10_010 - dropped
    assert (
        f'switch: the queue for 10.0.3.2 holds 10 packets, and dropped {dropped}. Raise "depth"' in report["problems"]
    )


@pytest.mark.parametrize(
    ("arguments", "workers"),
    [("", {"transmit_workers": 0}), (",qpairs=2", {"queues": 2, "receive_workers": 3, "transmit_workers": 2})],
)
def test_tcp_from_all_to_all_arrives_whole_and_in_order(daq, stack, star, arguments, workers):
    with daq.system(switch(star.switch_ports(arguments), rate="200 Mb/s", **workers)) as system:
        collectors = [
            Collector(stack, star, host, star.address(host), [n for n in range(3) if n != host] * 4)
            for host in range(3)
        ]
        collect(collectors, lambda collector: len(collector.seconds) < 2)  # It compares every byte.
        kernels = star.settled_tcp_counts()
        report, final = stop(system)
    assert report["status"] == "clean"
    assert kernels["TCPOFOQueue"] == kernels["InCsumErrors"] == 0
    assert kernels["OutSegs"] + kernels["RetransSegs"] == kernels["InSegs"] == final["forwarded"]
    assert final["forwarded"] - final["bypassed"] >= 3 * 8 * 2 * (SEGMENTS_OF_A_FRAGMENT - 1)
    assert final["bypassed"] > 0
    if arguments:
        assert "reads net_af_packet1 on 2 queues, dealt by the device. It takes no flow rules" in report["remarks"][1]


def test_the_longest_prefix_wins_and_it_forwards_between_runs_too(daq, stack, star):
    far = {"10.9.1.1": 1, "10.9.2.1": 2, "10.9.2.7": 1, "10.8.0.1": 2}
    routes = {"10.9.2.7/32": "10.0.1.3", "10.9.0.0/16": "10.0.1.2", "10.0.0.0/8": "10.0.2.2", "10.9.2.0/24": "10.0.2.2"}
    for address, host in far.items():
        star.hosts[host].sh(f"ip address add {address}/32 dev eth0")
    receivers = {address: udp(stack, star.hosts[host], address, PORT) for address, host in far.items()}
    # Host 2 answers no ARP, and asks none.
    mac = "02:00:00:00:00:22"
    star.hosts[2].sh(f"ip link set eth0 address {mac} arp off")
    sender = udp(stack, star.hosts[0])

    def reach_all():
        for address, receiver in receivers.items():
            receiver.setsockopt(socket.IPPROTO_IP, IP_RECVTTL, 1)
            send(sender, [address.encode()], address)
            data, ((_, _, time_to_live),), _, (origin, _) = receiver.recvmsg(100, 100)
            assert (data.decode(), time_to_live[0], origin) == (address, 63, "10.0.0.2")

    with daq.system(switch(star.switch_ports(), routes=routes, neighbours={"10.0.2.2": mac})) as system:
        for _ in range(2):
            reach_all()
            ping(star.hosts[0], "10.0.0.1")
            ping(star.hosts[0], "10.0.2.1")
            report, final = stop(system)
            assert (report["status"], final["forwarded"], final["bindings"]) == ("clean", 6, 0)
            reach_all()
            system.controller.start()


def test_queues_are_bound_limited_and_reused_and_a_stop_empties_them(daq, stack, star):
    fixed = {"10.0.1.3": {"rate": "8 Mb/s"}}
    settings = {"destinations": fixed, "spare_queues": 1, "release_after": "50ms", "rate_burst": 2000}
    sender = udp(stack, star.hosts[0])
    with daq.system(switch(star.switch_ports(), **settings)) as system:
        packets = datagrams(600, 1400, 20)  # Data and control traffic, in one flow.
        for host in (1, 2):
            receiver = udp(stack, star.hosts[host], star.address(host), PORT)
            send(sender, packets[:20], star.address(host))
            assert [receiver.recv(5000) for _ in range(20)] == packets[:20]
            wait_until(lambda host=host: queues(system)[star.address(host)]["binding"] == "released")

        receiver = udp(stack, star.hosts[1], "10.0.1.3", PORT)
        began = time.monotonic()
        send(sender, packets, "10.0.1.3")
        report, final = stop(system)
        assert time.monotonic() - began > (sum(map(len, packets[::2])) - 4000) / 1e6
        assert [receiver.recv(5000) for _ in packets] == packets
    assert report["status"] == "clean"
    assert final["bindings"] == final["releases"] >= 2
    assert (final["shared"], final["bound"], final["queued"]) == (0, 1, 0)
    assert final["queue_10_0_1_3_high_water"] > 1


def test_control_traffic_passes_a_full_queue_and_each_loss_has_its_counter(daq, stack, star):
    # At a packet a second, it stays full.
    fixed = {"10.0.1.2": {"rate": "8 kb/s", "depth": 200}}
    star.hub.sh("ip link set port2 mtu 1400")
    star.hosts[2].sh("ip link set eth0 mtu 1400")
    sender, receiver = udp(stack, star.hosts[0]), udp(stack, star.hosts[1], port=PORT)
    ports = [*star.switch_ports(), {"device": "net_tap0,iface=tap0", "address": "10.0.9.1/24"}]
    with daq.system(switch(ports, destinations=fixed, rate_burst=1024)) as system:
        ping(star.hosts[0], "10.0.1.2")
        packets = datagrams(250, 1000)
        send(sender, packets, "10.0.1.2")
        send(sender, packets[:2], "10.0.1.99")
        send(sender, packets[:3], "10.7.7.7")
        send(sender, datagrams(4, 1400), "10.0.2.2")
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, 1)
        send(sender, packets[:5], "10.0.2.2")

        ping(star.hosts[0], "10.0.1.2")
        # The handshake, the request and the acknowledgements all go to the host whose queue is full.
        collect([Collector(stack, star, 0, star.address(0), [1])], lambda _: False)
        assert int(queues(system)["10.0.1.2"]["depth"]) > 0
        wait_until(lambda: counters(system)["queue_10_0_1_2_depth"] > 0)
        star.hub.sh("ip link set tap0 down")  # af_packet does not tell.
        wait_until(lambda: "no link net_tap0" in [alarm["name"] for alarm in system.status()["alarms"]])
        wait_until(lambda: counters(system)["unresolved"] == 2)
        report, final = stop(system)
    assert report["status"] == "lossy"
    assert (final["unroutable"], final["too_long"], final["expired"]) == (3, 4, 5)
    assert final["queue_10_0_1_2_high_water"] == 200
    assert 0 < final["dropped"] == final["queue_10_0_1_2_dropped"] <= 50
    arrived = 250 - final["dropped"] - final["unsent"]
    assert [receiver.recv(2000) for _ in range(arrived)] == packets[:arrived]


def test_the_doctor_looks_at_every_port(daq, star):
    ports = [*star.switch_ports(), {"device": "net_af_packet7,iface=port7", "address": "10.0.7.1/24"}]
    ports.append({"device": "ffff:ff:1f.0", "address": "10.0.8.1/24"})
    findings = " ".join(daq("doctor", daq.topology(switch(ports)), status=1).stdout.split())
    assert 'this host has no interface "port7"' in findings
    assert "this host has no PCI device ffff:ff:1f.0" in findings


def test_wrong_settings_are_refused_with_their_cause(daq):
    first = {"device": "net_null0", "address": "10.0.1.1/24"}
    cases = [
        ({"ports": []}, 'needs 1 to 32 "ports"'),
        ({"ports": [{"device": "net_null0"}]}, 'needs a "device" and an "address"'),
        ({"ports": [{**first, "adress": ""}]}, 'Did you mean "address"'),
        ({"ports": [{**first, "address": "10.0.1.1"}]}, "with its network's length"),
        ({"ports": [{**first, "address": "10.0.1.0/24"}]}, "the switch's own address"),
        ({"ports": [{**first, "device": "eth0"}]}, 'needs a "device" such as'),
        ({"ports": [first, {**first, "address": "10.0.2.1/24"}]}, 'two "ports" on "net_null0"'),
        ({"ports": [first, {"device": "net_null1", "address": "10.0.0.1/16"}]}, "whose networks overlap"),
        ({"routes": {"10.1.2.3/16": "10.0.1.2"}}, 'Did you mean "10.1.0.0/16"'),
        ({"routes": {"default": "10.0.1.2"}}, '"0.0.0.0/0"'),
        ({"routes": {"10.1.0.0/16": "10.0.1.1"}}, "through 10.0.1.1, which is no other host"),
        ({"routes": {"10.0.1.0/24": "10.0.1.2"}}, "which is the network of a port"),
        ({"neighbours": {"10.0.1.2": "02:00"}}, "must be a MAC address"),
        ({"neighbours": {"10.0.2.2": "02:00:00:00:00:01"}}, "the neighbour 10.0.2.2"),
        ({"destinations": {"10.0.2.2": {}}}, "no way to the destination 10.0.2.2"),
        ({"destinations": {"10.0.1.2": {"rate": 1000}}}, '"10.0.1.2" > "rate" must be a rate'),
        ({"rate": "30kHz"}, "with a unit of bits or bytes"),
        ({"transmit_workers": 2}, 'more "transmit_workers" than "ports"'),
        ({"depth": 1e7, "spare_queues": 1000}, 'Lower "depth"'),
    ]
    modules = {f"s{n}": switch(**{"ports": [first], **case})["switch"] for n, (case, _) in enumerate(cases)}
    faults = daq("check", daq.topology(modules), status=2).stderr
    for number, (_, cause) in enumerate(cases):
        assert re.search(rf'^lab.json:\d+: module "s{number}".*{re.escape(cause)}', faults, re.MULTILINE), faults


def test_bench_measures_incast_against_a_bridge_and_draws_it(daq, stack):
    results = json.loads(daq("bench", "switch", "--quick", "--json", "--plot", "incast.png").stdout)
    link, deep, *shallow, all_to_all = (result for result in results if "figures" in result)
    assert link["figures"]["ms"] == pytest.approx(157.1, abs=0.1)
    assert deep["figures"]["ms"] > 0.99 * link["figures"]["ms"]
    assert [result["work"] for result in shallow] == ["lossless_switch, 256 deep", "Linux bridge, 256 deep"]
    assert min(shallow[0]["figures"][count] for count in ("lost", "sent again")) > 0
    assert deep["figures"]["lost"] == all_to_all["figures"]["lost"] == 0
    assert all_to_all["figures"]["Mb/s at worst"] > all_to_all["figures"]["Mb/s each"] / 4
    assert (daq.folder / "incast.png").read_bytes().startswith(b"\x89PNG")
    assert "must end in .png" in daq("bench", "switch", "--plot", "incast.txt", status=2).stderr
