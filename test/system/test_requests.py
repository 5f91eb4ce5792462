"""Fragments on request, and the two sample topologies that pull them: na62.json and atlas.json."""

import contextlib
import socket
import struct
import threading
import time

import numpy as np
import pytest

import daqling
from daqling import _core
from daqling.local_system import LocalSystem
from harness import DEADLINE, ROOT, emulator, frozen, wait_until
from wire import free_port

NA62 = ROOT / "configs/na62.json"
ATLAS = ROOT / "configs/atlas.json"
REQUEST = struct.Struct("<4sHHQQ")
ANSWER = struct.Struct("<4sIIHHIIQQ")
ALIVE = ANSWER.pack(b"ANS1", 255, 0, 1, 0, 0, 0, 0, 0)


def free_ports(count):
    """The first of so many in a row."""
    ports = []
    while len(ports) < count:
        port = free_port("127.0.0.1", socket.SOCK_DGRAM)
        ports = [*ports, port] if ports and port == ports[-1] + 1 else [port]
    return ports[0]


def packet(source, counter, nanoseconds, size):
    """As the emulator's README defines it."""
    first = (counter + (source << 32) + 1) * 0x9E3779B97F4A7C15 % 2**64
    words = np.uint64(first) + np.arange(size // 8 - 4, dtype=np.uint64) * np.uint64(0x0101010101010101)
    return struct.pack("<QQIIQ", counter, 0, source, size, nanoseconds) + words.tobytes()


def assert_whole(event, sources, nanoseconds, size):
    assert event.complete
    assert [(f.source, f.sequence, f.timestamp, bytes(f.payload)) for f in event.fragments] == [
        (source, event.number, nanoseconds, packet(source, event.number, nanoseconds, size))
        for source in range(sources)
    ]


def total(report, farm, counter):
    modules = report["modules"].items()
    return sum(module["counters"].get(counter, 0) for name, module in modules if name.partition("-")[0] == farm)


def na62(*more):
    port = free_ports(17)
    servers = f'[{{"port": {port + 1}, "replicas": 16, "sources": {list(range(16, 32))}}}]'
    ports = [f"first_level.port={port}", f"network.port={port}", f"front_ends.port={port + 1}"]
    return [*ports, f"requester.servers={servers}", *more]


def accepted_by_na62(times):
    def is_bright(number, nanoseconds):
        fragments = b"".join(packet(source, number, nanoseconds, 256) for source in range(16))
        return np.frombuffer(fragments, np.uint8).mean() >= 134

    return [number for number, nanoseconds in enumerate(times) if is_bright(number, nanoseconds)]


def test_na62_writes_each_burst_s_accepted_events_to_one_file_though_requests_are_lost(daq):
    bursts = ["detectors.spill_length=0.4s", "detectors.spill_gap=0.6s", "merger.max_file_gap=0.5s"]
    daq("run", NA62, *(f"--set={each}" for each in na62(*bursts, "front_ends.drop=0.2")))
    run = daq.last_run()
    times = [number // 200 * 10**9 + number % 200 * 2 * 10**6 for number in range(600)]
    accepted = accepted_by_na62(times)
    assert 20 < len(accepted) < 200

    files = [list(daqling.open(path).events()) for path in sorted(run.folder.glob("merger.*"))]
    assert [[event.number for event in file] for file in files] == [
        [number for number in accepted if number // 200 == burst] for burst in range(3)
    ]
    for event in run.events():
        assert_whole(event, 32, times[event.number], 256)
    for node in range(4):
        counters = run.report["modules"][f"requester-{node}"]["counters"]
        assert counters["events"] == sum(number % 4 == node for number in accepted)
    assert total(run.report, "requester", "retries") >= total(run.report, "front_ends", "ignored") > len(accepted)
    assert total(run.report, "requester", "requests") == 16 * len(accepted)


def test_na62_stopped_mid_burst_completes_the_events_that_it_has_yet_to_judge(daq):
    settings = na62("detectors.spill_length=1h", "front_ends.drop=0.2")
    with LocalSystem(_core.Plan(NA62, settings), daq.folder / "runs") as system:
        system.controller.start()
        wait_until(lambda: total(system.status(), "requester", "events") > 0)
        stopping = threading.Thread(target=system.controller.stop)
        # The detectors and the reader end with a backlog before the filter, for which nothing has been requested.
        with frozen(system.status()["modules"]["filter-0"]["pid"]):
            built = total(system.status(), "builder", "events")
            wait_until(lambda: total(system.status(), "builder", "events") > built + 200)
            completed = total(system.status(), "requester", "events")
            stopping.start()
            wait_until(lambda: system.status()["modules"]["builder-0"]["state"] != "running")
        stopping.join()
        report = system.report()
    assert report["status"] == "clean"
    times = range(0, report["modules"]["detectors"]["sources"]["0"]["received"] * 2 * 10**6, 2 * 10**6)
    events = list(daq.last_run().events())
    assert [event.number for event in events] == accepted_by_na62(times)
    assert len(events) > completed
    for event in events:
        assert_whole(event, 32, times[event.number], 256)


def collection_times(run, module):
    """The lower edges of the bins in ms, and their counts."""
    plot = run.plots(module)[module]["collection_time"]
    return plot["x"], plot["y"]


def test_atlas_pulls_whole_events_from_buffers_that_hold_the_detector_back(daq):
    port = free_ports(12)
    settings = [
        f"readout.port={port}",
        f'collector.servers=[{{"port": {port}, "replicas": 12, "sources": 192}}]',
        *("detector.rate=max", "detector.count=100", "readout.capacity=16MiB", "readout.max_wait=1min"),
        "selection.factor=5",
    ]
    daq("run", ATLAS, *(f"--set={each}" for each in settings))
    run = daq.last_run()
    numbers = []
    for event in run.events():
        assert_whole(event, 193, 1000 * event.number, 8192)
        numbers.append(event.number)
    assert numbers == list(range(0, 100, 5))
    for node in range(4):
        counters = run.report["modules"][f"collector-{node}"]["counters"]
        assert (counters["events"], counters["records_out"]) == (25, 25 * 193)
        edges, counts = collection_times(run, f"collector-{node}")
        assert counts.sum() == 25
        times = np.repeat(edges, counts.astype(int))
        for name, rank in {"min": 0, "median": 12, "p99": 24, "max": 24}.items():
            stated = min(counters[f"collection_{name}_ns"] / 1e6, edges[-1])
            assert times[rank] * 0.98 <= stated <= (times[rank] + edges[1]) * 1.02


def pulling(port, count, sources=(1, 2), **settings):
    """A farm of one node, with an event for each of `count` triggers."""
    servers = [{"port": port, "sources": list(sources)}]
    return {
        "trigger": emulator(count=count, rate="max", size=32),
        "builder": {"type": "event_builder", "inputs": ["trigger"]},
        "node": {
            "type": "fragment_requester",
            "inputs": ["builder"],
            "settings": {"servers": servers, "format": "counter", **settings},
        },
        "disk": {"type": "recorder", "inputs": ["node"]},
    }


def found(source, sequence, size=64):
    header = ANSWER.pack(b"ANS1", 0, size, 1, 0, source, 0, sequence, 1000 * sequence)
    return header + packet(source, sequence, 1000 * sequence, size)


@contextlib.contextmanager
def electronics(answer, greet=lambda: True):
    """A server written from the protocol's README. `answer(sequence, sources, needs_from)` gives its datagrams."""
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", free_ports(1)))

        def serve():
            while (received := server.recvfrom(2000))[0]:
                request, node = received
                *_, sequence, needs_from = REQUEST.unpack_from(request)
                sources = np.frombuffer(request, "<u4", offset=REQUEST.size).tolist()
                for datagram in answer(sequence, sources, needs_from) if sources else [ALIVE] * greet():
                    server.sendto(datagram, node)

        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield server.getsockname()[1]
        finally:
            server.sendto(b"", server.getsockname())
            thread.join()


def test_the_distribution_shows_the_events_that_a_server_was_slow_for(daq):
    delays = [0.3 if sequence % 5 == 0 else 0.02 for sequence in range(10)]

    def slowly(sequence, sources, needs_from):
        yield found(sources[0], sequence)
        time.sleep(delays[sequence])
        yield found(sources[1], sequence)

    with electronics(slowly) as port:
        run = daq.run(pulling(port, 10, credits=1, retry_after="1min", plot_range="2s"))
    edges, counts = collection_times(run, "node")
    times = np.repeat(edges, counts.astype(int))
    assert all(times >= 1000 * np.sort(delays) - 1e-6)
    # With one credit the collections follow each other, so together they cannot outlast the run.
    assert times.sum() <= 1000 * run.report["seconds"]
    assert run.report["modules"]["node"]["counters"]["collection_p99_ns"] >= 0.98 * 3e8


def test_it_keeps_to_its_credits_and_asks_again_only_for_what_is_missing(daq):
    asked = []

    def second_time(sequence, sources, needs_from):
        asked.append((sequence, sources, needs_from))
        is_first = [each[0] for each in asked].count(sequence) == 1
        return [found(source, sequence) for source in (sources[:1] if is_first else sources)]

    with electronics(second_time) as port:
        run = daq.run(pulling(port, 9, credits=3, retry_after="200ms"))
    assert [[f.source for f in event.fragments] for event in run.events()] == [[0, 1, 2]] * 9
    assert max(sequence - needs_from for sequence, _, needs_from in asked) == 2
    assert {tuple(sources) for _, sources, _ in asked} == {(1, 2), (2,)}


def test_wrong_answers_are_counted_and_spoil_nothing_else(daq):
    def wrongly(sequence, sources, needs_from):
        yield from (b"noise", found(1, sequence)[:-1], found(77, sequence), found(1, sequence + 100))
        yield from (found(1, sequence), found(1, sequence), found(2, sequence, size=72 if sequence == 1 else 64))

    with electronics(wrongly) as port:
        run = daq.run(pulling(port, 3, max_size=64, retry_after="1min"), status=3)
    assert [list(event.missing) for event in run.events()] == [[], [2], []]
    assert [bytes(event.fragments[1].payload) for event in run.events()] == [found(1, n)[40:] for n in range(3)]
    counters = run.report["modules"]["node"]["counters"]
    assert [counters[name] for name in ("foreign", "surplus", "oversized", "with_loss")] == [6, 9, 1, 1]
    assert "node: source 2 is missing from 1 of 3 events" in run.report["problems"]


def test_a_dead_server_is_waited_for_once_and_taken_back_when_it_answers(daq):
    alive = threading.Event()

    def if_alive(sequence, sources, needs_from):
        return [found(source, sequence) for source in sources if alive.is_set()]

    with electronics(if_alive, alive.is_set) as port:
        modules = pulling(port, None, credits=1, retries=3)
        modules["trigger"]["settings"]["rate"] = "1kHz"
        with daq.system(modules) as system:
            wait_until(lambda: total(system.status(), "node", "with_loss") > 100)
            assert total(system.status(), "node", "retries") == 3
            (alarm,) = (each for each in system.status()["alarms"] if each["name"].startswith("silent server"))
            assert f"127.0.0.1 port {port} does not answer" in alarm["text"]
            alive.set()
            wait_until(
                lambda: total(status := system.status(), "node", "events") > total(status, "node", "with_loss") + 5
            )
            system.controller.stop()
            assert system.report()["status"] == "lossy"
    assert {tuple(event.missing) for event in daq.last_run().events()} == {(1, 2), ()}


@pytest.mark.parametrize("max_wait", [0, "200ms"])
def test_a_server_says_what_it_has_given_up_or_never_had(daq, max_wait):
    port = free_ports(1)
    modules = {
        "board": {**emulator(sources=[1], count=3000, rate="max", faults={"drop": [2990]}), "ring": 1},
        "server": {
            "type": "fragment_server",
            "inputs": ["board"],
            "settings": {"port": port, "capacity": "256KiB", "max_wait": max_wait},
        },
    }
    process = daq.start(modules)
    with socket.socket(type=socket.SOCK_DGRAM) as node:
        node.settimeout(DEADLINE)
        node.connect(("127.0.0.1", port))
        node.send(b"noise")

        def ask(source, sequence):
            node.send(REQUEST.pack(b"REQ1", 0, 1, sequence, 0) + struct.pack("<I", source))
            return node.recv(2000)

        def status_of(answer):
            return ANSWER.unpack_from(answer)[1]

        assert ask(1, 2999) == found(1, 2999, 1024)
        assert [status_of(ask(*wish)) for wish in [(1, 2989), (1, 2990), (1, 5), (9, 2999)]] == [0, 16, 16, 17]
        node.send(REQUEST.pack(b"REQ1", 0, 1, 0, 2**64 - 1))
    assert process.wait(DEADLINE) == 3  # For the packet that the board dropped.
    counters = daq.last_run().report["modules"]["server"]["counters"]
    assert [counters[name] for name in ("sent", "too_old", "not_found", "foreign")] == [2, 1, 2, 1]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("requester.servers=[]", "needs at least one server"),
        ('requester.servers=[{"port": 1, "sources": [15]}]', "would get source 15 twice"),
        ('requester.servers=[{"prot": 1, "sources": [20]}]', 'Did you mean "port"'),
        ('requester.servers=[{"port": 1, "sources": [20], "replicas": 2}]', "at least one source for each"),
        ("requester.format=wibeth", "but its events count at"),
        ("detectors.size=64KiB", "sends fragments of up to 65467 bytes"),
        ("detectors.spill_length=null", 'needs a "spill_length"'),
        ("merger.mode=on_command", 'cannot use "max_file_gap" on command'),
    ],
)
def test_impossible_settings_are_refused(setting, message):
    with pytest.raises(daqling.Error, match=message):
        _core.Plan(NA62, [setting])


def test_na62_raises_no_alarm_between_bursts(daq):
    bursts = ["detectors.spill_length=0.2s", "detectors.spill_gap=5.8s", "detectors.spills=2"]
    daq("run", NA62, *(f"--set={each}" for each in na62(*bursts)))
    assert not {"no data", "silent source"} & {alarm["name"] for alarm in daq.last_run().report["alarms"]}


def pulling_from_a_server(count, detector=None, **settings):
    port = free_ports(1)
    modules = pulling(port, count, **settings)
    sources = modules["node"]["settings"]["servers"][0]["sources"]
    modules["detector"] = emulator(
        **{"count": count, "rate": "max", "size": 8000, "sources": sources} | (detector or {})
    )
    modules["server"] = {"type": "fragment_server", "inputs": ["detector"], "settings": {"port": port}}
    return modules


def test_servers_wait_for_a_node_that_its_disk_holds_back(daq):
    modules = pulling_from_a_server(100, retries=20)
    modules["node"]["ring"] = 1
    modules["trigger"]["settings"]["rate"] = "200Hz"
    with daq.system(modules) as system:
        with frozen(system.status()["modules"]["disk"]["pid"]):
            wait_until(lambda: system.status()["modules"]["node"]["held_back"])
            time.sleep(6)  # Longer than a server waits for a farm that it does not hear.
        assert system.controller.wait(DEADLINE)
        assert system.report()["problems"] == []
    assert [event.complete for event in daq.last_run().events()] == [True] * 100


def test_a_dead_source_behind_a_live_server_is_not_waited_for_in_every_event(daq):
    modules = pulling_from_a_server(400, {"rate": "100Hz", "size": 64}, credits=1, retries=1000, retry_after="1s")
    dead = modules["detector"]["settings"]["sources"][0]
    modules["detector"]["settings"] |= {
        "count": None,
        "faults": {"silence": [5], "silence_length": 1e7, "sources": [dead]},
    }
    modules["trigger"]["settings"] |= {"count": None, "rate": "100Hz"}
    with daq.system(modules) as system:
        wait_until(lambda: system.status()["modules"]["node"]["counters"]["events"] > 50)
        modules = system.status()["modules"]
        assert (modules["detector"]["state"], modules["node"]["counters"]["unanswered"]) == ("running", 0)


def test_events_whose_numbers_are_not_sequences_are_refused(daq):
    modules = pulling_from_a_server(20)
    modules["builder"]["settings"] = {"match": "timestamp", "window": 2500}
    (problem, *_) = daq.run(modules, status=1).report["problems"]
    assert 'It needs events that are built with "match": "sequence"' in problem
