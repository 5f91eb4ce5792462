"""Systems on several hosts, and the links between them."""

import json
import os
import re
import socket
import struct
import subprocess
from pathlib import Path

import pytest
import zmq

from daqling import _core
from daqling.bench.hosts import detector_topology
from daqling.local_system import LocalSystem
from harness import DEADLINE, ROOT, emulator, frozen, wait_until
from rehearsed_hosts import ADDRESSES, last_report, links_of, on, reading, run_on_hosts, spread, two_disks
from staying import counter, staying
from test_real_data import assert_expected, chain_for
from wire import free_port


@pytest.mark.parametrize(
    ("hosts", "network"),
    [("abcabc", {}), ("aab-c-", {"encrypt": False, "queue": "64KiB"}), ("-a-bbb", {"rate_limit": "20 MB/s"})],
)
def test_real_data_give_the_same_hits_and_events_wherever_the_modules_are(daq, hosts, network):
    modules = chain_for("cosmics")
    for module, host in zip(modules.values(), hosts, strict=True):
        module |= {"ring": 1} if host == "-" else {"ring": 1, "host": host}
    run = run_on_hosts(daq, modules, network=network)
    assert_expected(run, "cosmics")
    assert list(run.report["modules"]) == list(modules)
    assert [file["host"] for file in run.report["files"]] == [hosts[-1].replace("-", "local")]


def test_a_long_replay_through_the_smallest_rings_and_queues_equals_one_on_one_host(daq):
    modules = chain_for("cosmics", repeat=30)
    alone = daq.run(modules)
    for module, host in zip(modules.values(), "abcacb", strict=True):
        module |= {"ring": 1, "host": host}
    together = run_on_hosts(daq, modules, network={"queue": "64KiB"})

    def events(run):
        return [(e.number, e.timestamp, e.missing, [(f.source, f.sequence) for f in e.fragments]) for e in run.events()]

    assert len(events(alone)) >= 30
    assert events(together) == events(alone)
    assert together.hits().tolist() == alone.hits().tolist()
    assert together.report["links"] == alone.report["links"]


def test_a_host_gets_one_copy_of_only_what_its_modules_want(daq):
    modules = {
        "gen": on("a", emulator(format="counter", sources=6, count=200, rate="max")),
        "one": on("b", reading("recorder", {"from": "gen", "sources": [0, 1]})),
        "two": on("b", reading("checker", {"from": "gen", "sources": [1, 2]})),
        "builder": on("a", reading("event_builder", "gen")),
        "farm": on(["b", "c"], reading("recorder", "builder"), replicas=4),
    }
    run = run_on_hosts(daq, modules)
    sent = {name: (link["sent"], link["received"]) for name, link in run.report["crossings"].items()}
    assert sent == {"gen-to-b": (600, 600), "builder-to-b": (600, 600), "builder-to-c": (600, 600)}
    assert {"from": "gen", "to": "two", "written": 1200, "read": 400, "skipped": 800} in run.report["links"]
    assert [(event.number, len(event.fragments)) for event in run.events()] == [(n, 6) for n in range(200)]
    hosts = {file["path"].split(".")[0]: file["host"] for file in run.report["files"]}
    assert hosts == {"one": "b", "farm-0": "b", "farm-1": "c", "farm-2": "b", "farm-3": "c"}


def test_a_stalled_host_holds_the_others_back_only_once_its_queue_is_full(daq):
    modules = {name: {**module, "ring": "64KiB"} for name, module in two_disks().items()}
    modules["gen"]["settings"]["rate"] = "8kHz"
    with staying(daq, spread(daq, modules, c={"queue": "8MiB"}), "--patience", "60s") as system:
        system.start()
        with frozen(system.status()["modules"]["spare"]["pid"]):
            wait_until(lambda: system.status()["crossings"]["gen-to-c"]["queued"] > 7.5 * 2**20)
            wait_until(lambda: system.status()["modules"]["gen"]["held_back"])
            ahead = lambda: counter(system, "disk", "bytes_in") - counter(system, "spare", "bytes_in")  # noqa: E731
            wait_until(lambda: ahead() > 7 * 2**20)
            assert ahead() < 9 * 2**20
            wait_until(lambda: system.status()["bottleneck"] == "spare")
        assert system.stop()["status"] == "clean"


def test_a_rate_limit_is_for_all_links_to_a_host_together(daq):
    source = emulator(size=10_000, count=100, rate="max")
    modules = {"one": on("a", source), "two": on("a", source), "disk": on("b", reading("recorder", "one", "two"))}
    report = run_on_hosts(daq, modules, b={"rate_limit": "2 MB/s"}).report
    assert report["modules"]["disk"]["counters"]["bytes_in"] == 2_000_000
    assert report["seconds"] > 0.95


def test_a_decision_keeps_its_credit_until_the_far_host_has_released_it(daq):
    trigger = reading("periodic_trigger", "gen", period="5ms", before=0, after=100, credits=3, when_busy="veto")
    modules = {
        "gen": on("a", emulator(rate="1kHz")),
        "trigger": on("a", trigger),
        "buffer": on("a", reading("latency_buffer", "gen", "trigger")),
        "builder": on("b", reading("event_builder", "buffer", "trigger")),
    }
    with staying(daq, spread(daq, modules), "--patience", "60s") as system:
        system.start()
        wait_until(lambda: counter(system, "builder", "events") > 20)
        with frozen(system.status()["modules"]["builder"]["pid"]):
            vetoed = counter(system, "trigger", "vetoed")
            wait_until(lambda: counter(system, "trigger", "vetoed") > vetoed + 50)
            # The builder may have been frozen between a release and its count.
            assert 3 <= counter(system, "trigger", "decisions") - counter(system, "builder", "events") <= 6
        assert system.stop()["status"] == "clean"


def test_a_link_that_stands_still_is_no_silent_detector_and_no_timeout(daq):
    modules = {
        "one": on("a", emulator(rate="1kHz", count=5000)),
        "two": on("b", emulator(rate="1kHz", count=5000, source_offset=1)),
        "builder": on("c", reading("event_builder", "one", "two")),
    }
    with staying(daq, spread(daq, modules), "--patience", "60s") as system:
        system.start()
        wait_until(lambda: counter(system, "builder", "events") > 0)
        with frozen(links_of(daq, "b")):
            read = counter(system, "one", "records_out")
            wait_until(lambda: counter(system, "one", "records_out") >= min(5000, read + 3500))
        report = last_report(daq, system)
    counters = report["modules"]["builder"]["counters"]
    assert (report["status"], counters["events"], counters["incomplete"]) == ("clean", 5000, 0)


def test_live_data_wait_in_the_queue_while_another_link_stands_still(daq):
    modules = {"builder": on("c", reading("event_builder", "reader0", "reader1"))}
    for source, host in enumerate("ab"):
        wire = {"address": ADDRESSES[host], "port": free_port(ADDRESSES[host], socket.SOCK_DGRAM)}
        modules[f"gen{source}"] = on(host, emulator(size=8000, rate="250Hz", count=1250, sources=[source]))
        modules[f"wire{source}"] = on(host, reading("udp_sender", f"gen{source}", **wire))
        reader = reading("udp_reader", format="counter", sources=[source], **wire)
        modules[f"reader{source}"] = on(host, reader, ring="4MiB" if host == "a" else "16MiB")
    with staying(daq, spread(daq, modules), "--patience", "60s") as system:
        system.start()
        wait_until(lambda: counter(system, "builder", "events") > 0)
        with frozen(links_of(daq, "b")):
            wait_until(lambda: counter(system, "reader0", "records_out") > 1000)
        report = last_report(daq, system)
    counters = report["modules"]["builder"]["counters"]
    assert (report["problems"], counters["events"], counters["incomplete"]) == ([], 1250, 0)


def test_a_farms_events_stay_in_order_while_a_link_stands_still(daq):
    modules = {
        "gen": on("a", emulator(rate="500Hz", count=1500)),
        "builder": on(["b", "c"], reading("event_builder", "gen"), replicas=2),
        "filter": on("a", reading("prescaler", "builder", factor=1)),
    }
    with staying(daq, spread(daq, modules), "--patience", "60s") as system:
        system.start()
        wait_until(lambda: counter(system, "filter", "records_in") > 0)
        with frozen(links_of(daq, "b")):
            wait_until(lambda: counter(system, "builder-1", "events") > 700)
        report = last_report(daq, system)
    assert (report["status"], report["reproducible"]) == ("clean", True)


def test_a_reader_waits_as_long_for_a_source_as_on_one_host(daq):
    port = free_port(ADDRESSES["a"], socket.SOCK_STREAM)
    reader = reading("tcp_reader", address=ADDRESSES["a"], port=port, format="counter", sources=2, max_size=4000)
    modules = {
        "reader": on("a", reader),
        "trigger": on("b", reading("periodic_trigger", "reader", period="10ms", after="1ms")),
        "buffer": on("b", reading("latency_buffer", "reader", "trigger", capacity="32MiB")),
        "builder": on("b", reading("event_builder", "buffer", "trigger")),
    }
    # Source 1 falls 12 MB behind, which is more than half of a ring that no module holds.
    order = [(1, n) for n in range(10)] + [(0, n) for n in range(3000)] + [(1, n) for n in range(10, 3000)]
    with staying(daq, spread(daq, modules)) as system:
        system.start()
        with socket.create_connection((ADDRESSES["a"], port), DEADLINE) as wire:
            for source, n in order:
                wire.sendall(struct.pack("<QQIIQ", n, 0, source, 4000, 10**6 + n * 10**5).ljust(4000, b"\0"))
        wait_until(lambda: counter(system, "reader", "records_out") == 6000)
        report = system.stop()
    assert (report["problems"], report["modules"]["builder"]["counters"]["events"]) == ([], 30)


def test_records_that_take_longer_than_the_patience_cross_whole(daq):
    modules = {
        "gen": on("a", emulator(format="counter", size=3_000_001, count=2, rate="max")),
        "checker": on("b", reading("checker", "gen")),
    }
    report = run_on_hosts(daq, modules, "--patience", "2s", b={"rate_limit": "1.2 MB/s"}).report
    assert report["modules"]["checker"]["counters"]["bytes_in"] == 6_000_002


def test_a_monitor_behind_a_slow_link_skips_and_does_not_keep_the_run(daq):
    modules = {
        "gen": on("a", emulator(size=4000, count=5000, rate="5kHz"), ring="256KiB"),
        "monitor": on("b", reading("recorder", {"from": "gen", "sampling": True})),
    }
    (link,) = run_on_hosts(daq, modules, b={"rate_limit": "100 kB/s"}).report["links"]
    assert 0 < link["read"] < 500


def test_a_monitor_on_a_stalled_host_holds_nobody_back(daq):
    modules = {
        "gen": on("a", emulator(size=4000, rate="10kHz"), ring="256KiB"),
        "monitor": on("b", reading("recorder", {"from": "gen", "sampling": True})),
    }
    with staying(daq, spread(daq, modules, network={"queue": "256KiB"}), "--patience", "60s") as system:
        system.start()
        with frozen(links_of(daq, "b")):
            before = counter(system, "gen", "records_out")
            wait_until(lambda: counter(system, "gen", "records_out") > before + 3000)
        report = system.stop()
    (link,) = report["links"]
    assert (report["status"], link["read"] + link["skipped"]) == ("clean", link["written"])
    assert link["skipped"] > 2000


def test_a_deadlock_across_hosts_names_the_ring_and_its_holder(daq):
    modules = {
        "gen": on("a", emulator(size=4000, rate="max"), ring="64KiB"),
        "hoarder": on("b", reading("troublemaker", "gen", trouble="hoard")),
    }
    report = run_on_hosts(daq, modules, network={"queue": "64KiB"}, status=1).report
    assert re.match(r'gen-on-b: its ring .* is full, "hoarder" holds it.* Raise "ring" of "gen"', report["problems"][0])


def test_commands_changes_and_logs_reach_hosts_that_keep_their_own_folders(daq):
    modules = {
        "gen": on("a", emulator(rate="1kHz")),
        "trigger": on("a", reading("software_trigger", "gen")),
        "disk": on("b", reading("recorder", "trigger")),
    }
    (daq.folder / "b/run000006").mkdir(parents=True)
    with staying(daq, spread(daq, modules, a={"output": "a"}, b={"output": "b"})) as system:
        pid = system.status()["modules"]["gen"]["pid"]
        system.configure("gen.rate=2kHz")
        assert system.status()["modules"]["gen"]["pid"] == pid
        system.start()
        wait_until(lambda: counter(system, "gen", "records_out") > 10)
        system.pause()
        system.resume()
        system.send("trigger", "trigger")
        wait_until(lambda: counter(system, "disk", "records_in") == 1)
        report = system.stop()
        system.configure("gen.size=99999")
        assert system.status()["modules"]["gen"]["pid"] != pid
    assert (report["run"], report["status"]) == (7, "clean")
    (file,) = report["files"]
    assert Path(report["hosts"][file["host"]]["folder"], file["path"]) == daq.folder / "b/run000007/disk.0000.daq"
    for host, module in (("a", "trigger"), ("b", "disk")):
        own = (daq.folder / host / f"run000007/logs/{module}.log").read_text()
        assert own.endswith("finished\n")
        assert (daq.folder / f"runs/run000007/logs/{module}.log").read_text() == own


def test_a_module_in_python_runs_on_another_host(daq):
    topology = json.loads(_core.Plan(ROOT / "configs/python-filter.json", []).describe())["topology"]
    for index, module in enumerate(topology["modules"].values()):
        module["host"] = "ab"[index % 2]
    topology["hosts"] = {name: {"address": address} for name, address in ADDRESSES.items()}
    (daq.folder / "lab.json").write_text(json.dumps(topology))
    daq("run", "lab.json", "--duration", "0.5s")
    assert len(daq.last_run().report["crossings"]) >= 2


def listening_ports(daq):
    sockets = subprocess.run(["ss", "-Hltnp"], capture_output=True, text=True, check=True).stdout.splitlines()
    ours = daq.processes()
    return [line.split()[3] for line in sockets if any(int(pid) in ours for pid in re.findall(r"pid=(\d+)", line))]


@pytest.mark.parametrize("encrypt", [True, False])
def test_a_client_without_the_keys_can_neither_command_a_node_nor_put_a_record_on_a_link(daq, encrypt):
    modules = {"gen": on("a", emulator(count=20, rate="max")), "disk": on("b", reading("recorder", "gen"))}
    with staying(daq, spread(daq, modules, {"encrypt": encrypt})) as system, zmq.Context() as context:
        endpoints = listening_ports(daq)
        assert sorted(endpoint.split(":")[0] for endpoint in endpoints) == ["127.0.0.2", "127.0.0.3", "127.0.0.3"]
        public, secret = zmq.curve_keypair()
        guesses = (
            {},
            {zmq.PLAIN_USERNAME: b"daqling", zmq.PLAIN_PASSWORD: secret},
            {zmq.CURVE_SERVERKEY: public, zmq.CURVE_PUBLICKEY: public, zmq.CURVE_SECRETKEY: secret},
        )
        # The first parcel of run 1, as a link's sender would write it.
        head = struct.pack("<4sHH5Q2IQ", b"DQL1", 0, 0, 1, 1, 0, 0, 0, 1, 0, 0)
        for endpoint in endpoints:
            for options in guesses:
                with context.socket(zmq.DEALER) as client, client.get_monitor_socket() as monitor:
                    for option, value in {zmq.LINGER: 0, **options}.items():
                        client.set(option, value)
                    client.connect(f"tcp://{endpoint}")
                    client.send_multipart([head, struct.pack("<IHHIIQQ", 0, 1, 0, 99, 0, 0, 0)])
                    client.send_multipart([head, b'{"node": 0, "letter": {"id": 1, "command": "shutdown"}}'])
                    seen = 0
                    while not seen & (zmq.EVENT_DISCONNECTED | zmq.EVENT_HANDSHAKE_SUCCEEDED):
                        assert monitor.poll(DEADLINE * 1000)
                        seen |= int.from_bytes(monitor.recv_multipart()[0][:2], "little")
                    assert not seen & zmq.EVENT_HANDSHAKE_SUCCEEDED
                    client.disable_monitor()
        system.start()
        assert last_report(daq, system)["status"] == "clean"
    assert [(record.source, record.sequence) for record in daq.last_run().records()] == [(0, n) for n in range(20)]


def test_keys_are_on_no_command_line_and_in_no_file(daq):
    spread(daq, two_disks())
    with LocalSystem(_core.Plan(daq.folder / "lab.json", []), daq.folder / "runs") as system:
        system.controller.start()
        system.controller.stop()
        places = [Path(f"/proc/{pid}/{name}") for pid in daq.processes() for name in ("cmdline", "environ")]
        places += [path for root in (daq.folder, *Path("/dev/shm").glob("daqling-*")) for path in root.rglob("*")]
        text = b"".join(path.read_bytes() for path in places if path.is_file() and os.access(path, os.R_OK))
        assert b"daqling.hosts.agent" in text
        assert not any(key.encode() in text for key in system.controller.keys.split())


def test_a_detector_of_150_hosts_is_planned(daq):
    (daq.folder / "lab.json").write_text(json.dumps(detector_topology(150, 40, 8)))
    plan = json.loads(daq("check", "lab.json", "--json").stdout)
    assert (len(plan["hosts"]), plan["modules"]["builder-0"]["sources"]) == (159, 6000)
    assert len(plan["crossings"]) == 150 + 158 + 150 * 8


def test_32_hosts_start_run_and_stop_cleanly(daq):
    topology = detector_topology(29, 1, 2, count=300, rate="max", tracks="1kHz")
    for module in topology["modules"].values():
        module["ring"] = 1
    (daq.folder / "lab.json").write_text(json.dumps(topology))
    daq("run", "lab.json", "--patience", "60s")
    run = daq.last_run()
    assert [host["state"] for host in run.report["hosts"].values()] == ["up"] * 32
    events = list(run.events())
    assert len(events) == run.report["modules"]["trigger"]["counters"]["decisions"] > 2
    assert all(len({fragment.source for fragment in event.fragments}) == 29 for event in events if event.complete)
    assert any(event.complete for event in events)


def test_a_change_of_encryption_replaces_the_processes_and_one_of_a_rate_does_not(daq):
    modules = {"gen": on("a", emulator(count=10)), "disk": on("b", reading("recorder", "gen"))}
    with staying(daq, spread(daq, modules, network={"encrypt": False})) as system:
        assert not system.configure("disk.max_rate=1MB/s")["restarted"]
        spread(daq, modules, network={"encrypt": True})
        assert system.configure()["restarted"]
        system.start()
        assert system.wait(DEADLINE)["status"] == "clean"
