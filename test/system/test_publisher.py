"""A `publisher` serves subscribers that use nothing but pyzmq, and never waits for one."""

import collections
import contextlib
import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import zmq

from harness import DEADLINE, chain, emulator, file_reader
from staying import pids, staying
from test_manual import example
from test_real_data import CASES, data_file


@pytest.fixture
def port():
    """Bound but not listening, it is kept from other tests and left to a server that also reuses addresses."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def publisher(port, *inputs, **settings):
    return {"type": "publisher", "inputs": list(inputs), "settings": {"port": port, **settings}}


def in_one_process(modules):
    return {name: {**module, "process": "all"} for name, module in modules.items()}


@contextlib.contextmanager
def subscribed(port, *topics, shallow=False):
    """Gives a socket that will miss nothing from now on. A shallow one takes next to nothing until it is read."""
    with zmq.Context() as context, context.socket(zmq.SUB) as subscriber:
        subscriber.rcvtimeo, subscriber.linger = DEADLINE * 1000, 0
        subscriber.rcvhwm = 1 if shallow else 0
        if shallow:
            subscriber.rcvbuf = 65536
        subscriber.connect(f"tcp://127.0.0.1:{port}")
        for topic in (*topics, "status/"):
            subscriber.subscribe(topic)
        assert subscriber.recv_multipart()[0] == b"status/"
        yield subscriber


def take_run(subscriber, number, ask_again=False):
    """The run's messages, and its last status."""
    messages = []
    while True:
        while ask_again and not subscriber.poll(20):
            subscriber.subscribe("status/")
        topic, header, payload = subscriber.recv_multipart()
        header = json.loads(header)
        if topic != b"status/":
            messages.append((topic.decode(), header, payload))
        elif header["run"] == number and not header["running"]:
            return messages, header


def test_a_subscriber_gets_what_a_recorder_gets_in_one_run_after_another(daq, port):
    modules = chain(file_reader(data_file("cosmics")), *CASES["cosmics"][1:])
    modules["disk"]["inputs"] = ["wib", "tpg", "trigger", "builder"]
    modules["out"] = publisher(port, *modules["disk"]["inputs"])
    with staying(daq, in_one_process(modules)) as system, subscribed(port, "") as subscriber:
        for number in (1, 2):
            system.start()
            messages, status = take_run(subscriber, number)
            report = system.wait()
            run = daq.last_run()
            assert (report["status"], report["problems"]) == ("clean", [])
            assert report["modules"]["out"]["counters"]["published"] == len(messages)
            assert status["streams"]["wib"] == {
                "content": "fragments",
                "clock_hz": 62.5e6,
                "sources": [100000, 100001, 100002, 100003],
            }
            assert_numbered(messages, status)
            assert_records(messages, run)
            assert_events([each for each in messages if each[0].startswith("event/builder/")], run)


def assert_numbered(messages, status):
    numbers = collections.defaultdict(list)
    for topic, header, _ in messages:
        numbers[topic].append((header["run"], header["message"]))
    assert numbers == {topic: [(status["run"], n) for n in range(count)] for topic, count in status["messages"].items()}


def assert_records(messages, run):
    for kind, module in (("fragment", "wib"), ("hits", "tpg")):
        assert [
            (topic, h["source"], h["sequence"], h["timestamp"], h["span"], h["flags"], payload)
            for topic, h, payload in messages
            if topic.startswith(kind)
        ] == [
            (f"{kind}/{module}/{r.source}/", r.source, r.sequence, r.timestamp, r.span, r.flags, bytes(r.payload))
            for r in run.records(module)
        ]
    assert [(h["sequence"], tuple(h["window"])) for topic, h, _ in messages if topic == "decision/trigger/"] == [
        (event.number, tuple(event.window)) for event in run.events()
    ]


def assert_events(messages, run):
    events = list(run.events())
    assert {event.complete for event in events} == {True, False}
    for event in events:
        count = len(event.fragments) + 2
        (_, opening, _), *fragments, (_, closing, _) = messages[:count]
        assert {header["event"] for _, header, _ in messages[:count]} == {event.number}
        assert (opening["kind"], tuple(opening["window"])) == ("open", tuple(event.window))
        assert sorted((h["source"], h["sequence"], payload) for _, h, payload in fragments) == [
            (each.source, each.sequence, bytes(each.payload)) for each in event.fragments
        ]
        missing = [{"source": id, "reason": why} for id, why in event.reasons.items()]
        wanted = {"kind": "close", "records": count - 2, "complete": event.complete, "cut": event.cut}
        assert closing == closing | wanted | {"timestamp": event.timestamp, "missing": missing}
        messages = messages[count:]
    assert messages == []


def test_only_what_is_subscribed_to_is_sent(daq, port):
    modules = {"gen": emulator(format="counter", sources=[1, 10], count=50, rate="max"), "out": publisher(port, "gen")}
    with staying(daq, in_one_process(modules)) as system:
        system.start()
        counters = system.wait()["modules"]["out"]["counters"]
        assert (counters["published"], counters["unwanted"]) == (0, 100)
        with subscribed(port, "fragment/gen/1/") as subscriber:
            system.start()
            messages, status = take_run(subscriber, 2)
        assert [(header["source"], header["sequence"]) for _, header, _ in messages] == [(1, n) for n in range(50)]
        assert status["messages"] == {"fragment/gen/1/": 50, "fragment/gen/10/": 50}
        counters = system.wait()["modules"]["out"]["counters"]
        assert (counters["published"], counters["unwanted"]) == (50, 50)


@pytest.mark.parametrize(("limit", "counter"), [({"queue": 100}, "overflows"), ({"memory": "4MiB"}, "unsent")])
def test_a_subscriber_that_does_not_read_holds_nothing_back_and_can_tell_what_it_missed(daq, port, limit, counter):
    count, size = 4000, 50_000
    source = emulator(format="counter", sources=1, count=count, size=size, rate="max")
    with (
        staying(daq, {"gen": {**source, "ring": "4MiB"}, "out": publisher(port, "gen", **limit)}) as system,
        subscribed(port, "fragment/", shallow=True) as stuck,
    ):
        system.start()
        report = system.wait(DEADLINE)
        counters = report["modules"]["out"]["counters"]
        assert (report["status"], counters["records_in"]) == ("clean", count)
        assert counters["published"] + counters["unsent"] == count
        assert [name for name in ("overflows", "unsent") if counters[name] > 0] == [counter]
        assert any(f'"{next(iter(limit))}"' in line for line in report["remarks"])
        peak_kilobytes = int(Path(f"/proc/{pids(system)['out']}/status").read_text().split("VmHWM:")[1].split()[0])
        assert peak_kilobytes * 1024 < count * size / 4

        messages, status = take_run(stuck, 1, ask_again=True)
        assert 0 < len(messages) < status["messages"]["fragment/gen/0/"] == count
        assert all(header["message"] == header["sequence"] and len(payload) == size for _, header, payload in messages)


def test_a_stuck_subscriber_costs_neither_another_one_nor_the_shutdown(daq, port):
    # The queue has room for all that the other wants, however the threads are scheduled.
    modules = {
        "bulk": emulator(format="counter", sources=1, count=1000, size=50_000, rate="max"),
        "few": emulator(format="counter", sources=1, count=50, rate="max"),
        "out": publisher(port, "bulk", "few", queue=200),
    }
    with (
        staying(daq, in_one_process(modules)) as system,
        subscribed(port, "", shallow=True),
        subscribed(port, "fragment/few/") as subscriber,
    ):
        for number in (1, 2):
            system.start()
            assert [header["sequence"] for _, header, _ in take_run(subscriber, number)[0]] == list(range(50))
            assert system.wait()["modules"]["out"]["counters"]["overflows"] > 0 or number == 2
        system.down()


def test_it_listens_on_loopback_and_a_port_that_is_taken_fails_the_configure(daq, port):
    modules = in_one_process({"gen": emulator(format="counter", count=1), "out": publisher(port, "gen")})
    with staying(daq, modules):
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        assert [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f":{port:04X}")] == [
            f"0100007F:{port:04X}"
        ]
        result = daq("run", "lab.json", "--output", "other", status=1)
    assert f'cannot publish on 127.0.0.1 port {port}: Address already in use. Choose another "port"' in result.stderr
    assert not list(daq.folder.glob("other/run*"))


def test_the_manuals_subscriber_needs_nothing_of_ours(daq, port):
    topology, script = (example("docs/publishing.md", kind).replace("5556", str(port)) for kind in ("json", "python"))
    command = [sys.executable, "-c", f"import sys; sys.modules['daqling'] = None\n{script}"]
    with (
        staying(daq, json.loads(topology)["modules"]) as system,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as subscriber,
    ):
        try:
            assert subscriber.stdout.readline() == "listening\n"
            system.start()
            lines = subscriber.communicate(timeout=DEADLINE)[0].splitlines()
        finally:
            subscriber.kill()
    assert sorted(lines) == sorted(f"{source} {n} 7200" for source in (0, 1) for n in range(100))
