import fcntl
import random
import re
import socket
import struct
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from harness import DEADLINE, chain, emulator, recording, wait_until
from test_real_data import CASES, assert_expected, data_file
from wire import free_port

SIZED = {
    "size": {"offset": 0, "bytes": 4},
    "source": {"offset": 4, "bytes": 4},
    "sequence": {"offset": 8, "bytes": 4},
    "timestamp": {"offset": 12, "bytes": 8},
}
HEADER = struct.Struct("<IIIQ")


def packet(number, size=100, source=0, ticks_apart=1000):
    return HEADER.pack(size, source, number, number * ticks_apart).ljust(size, bytes([number % 251]))


def stream(numbers, **options):
    return b"".join(packet(number, **options) for number in numbers)


class Port:
    """A free port on loopback."""

    def __init__(self, address="127.0.0.1"):
        self.address = address
        self.number = free_port(address, socket.SOCK_STREAM)

    def reader(self, **settings):
        return {
            "type": "tcp_reader",
            "settings": {"address": self.address, "port": self.number, "format": SIZED, **settings},
        }

    def connect(self):
        client = socket.create_connection((self.address, self.number), DEADLINE)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return client

    def listen(self):
        server = socket.create_server((self.address, self.number))
        server.settimeout(DEADLINE)
        return server


def deliver(client, data=b""):
    """Returns once the reader's kernel has it all."""
    if data:
        client.sendall(data)
    wait_until(lambda: fcntl.ioctl(client, termios.TIOCOUTQ, bytes(4)) == bytes(4))


def counters(system, name="gen"):
    return system.status()["modules"][name]["counters"]


def await_count(system, counter, value, name="gen"):
    wait_until(lambda: counters(system, name)[counter] == value)


def pause(system):
    """Returns once the reader has heard of it, which it does between two sleeps."""
    system.controller.pause()
    tasks = Path(f"/proc/{system.status()['modules']['gen']['pid']}/task").iterdir()
    (thread,) = (task for task in tasks if (task / "comm").read_text() == "gen\n")

    def sleeps():
        return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", (thread / "status").read_text(), re.MULTILINE)[1])

    before = sleeps()
    wait_until(lambda: sleeps() > before + 2)


def sequences(daq):
    return [record.sequence for record in daq.last_run().records()]


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_real_frames_in_odd_pieces_give_the_expected_hits_and_events(daq, address):
    port, dice, data = Port(address), random.Random(1), data_file("cosmics").read_bytes()
    with daq.system(chain(port.reader(format="wibeth"), *CASES["cosmics"][1:])), port.connect() as client:
        while data:
            size = dice.choice([1, 7, 1447, 7199, 7201, 50_001])
            client.sendall(data[:size])
            data = data[size:]
        deliver(client)
    assert_expected(daq.last_run(), "cosmics")


def test_packets_of_any_length_up_to_max_size_arrive_whole(daq):
    port, dice = Port(), random.Random(2)
    # The second header straddles the end of what is read in one go.
    sizes = [512 * 1024 - 7, 5_000_000, 20, *(20 + dice.randrange(10 ** dice.randint(1, 6)) for _ in range(200))]
    packets = [packet(number, size) for number, size in enumerate(sizes)]
    with daq.system(recording(port.reader(max_size="5MB"))), port.connect() as client:
        deliver(client, b"".join(packets))
    assert [bytes(record.payload) for record in daq.last_run().records()] == packets


def test_a_slow_recorder_holds_the_sender_back_and_nothing_is_lost(daq):
    port, count = Port(), 4000
    data = memoryview(stream(range(count), size=10_000))
    modules = recording({**port.reader(max_size=10_000), "ring": "64KiB"}, max_rate="20 MB/s")
    with daq.system(modules) as system, port.connect() as client:
        client.sendall(data)
        assert counters(system, "disk")["records_in"] > count / 4  # No buffer on the way holds the rest.
        await_count(system, "records_out", count)
    assert sequences(daq) == list(range(count))
    assert daq.last_run().report["status"] == "clean"


def test_clients_are_framed_apart_and_named_by_their_address(daq):
    ports = [Port(), Port()]
    reader = ports[0].reader(
        port=[port.number for port in ports],
        format={**SIZED, "source": "sender"},
        senders={"127.0.0.1": 1, "127.0.0.2": 2},
    )
    with (
        daq.system(recording(reader)),
        ports[0].connect() as first,
        socket.create_connection(("127.0.0.1", ports[1].number), DEADLINE, ("127.0.0.2", 0)) as second,
    ):
        data = stream(range(20))
        for start in range(0, len(data), 77):
            first.sendall(data[start : start + 77])
            second.sendall(data[start : start + 77])
        deliver(first)
        deliver(second)
    records = list(daq.last_run().records())
    assert [b"".join(r.payload for r in records if r.source == source) for source in (1, 2)] == [data, data]


def test_clients_beyond_the_limit_wait_for_a_place_or_are_reported(daq):
    port = Port()
    with ExitStack() as stack, daq.system(recording(port.reader())) as system:
        clients = [stack.enter_context(port.connect()) for _ in range(258)]
        for source, client in enumerate(clients):
            client.sendall(packet(0, source=source))
        await_count(system, "records_out", 256)
        clients[0].close()
        await_count(system, "records_out", 257)
    (problem,) = daq.last_run().report["problems"]
    assert "has 256 clients, which is the most" in problem


def test_a_connection_and_its_framing_last_from_run_to_run(daq):
    port, data = Port(), stream(range(10))
    with daq.system(recording(port.reader())) as system, port.connect() as client:
        deliver(client, data[:350])
        system.controller.stop()
        assert sequences(daq) == [0, 1, 2]
        assert "at least 50 bytes are not in the run" in system.report()["remarks"][0]
        deliver(client, data[350:810])
        with port.connect() as other:
            deliver(other, stream(range(2), source=1)[:-1])
            other.shutdown(socket.SHUT_WR)
            deliver(other)
        system.controller.start()
        deliver(client, data[810:])
        system.controller.stop()
        report = system.report()
    assert b"".join(record.payload for record in daq.last_run().records()) == data[800:]
    assert (report["status"], report["modules"]["gen"]["counters"]["stale"]) == ("clean", 7)


def test_it_keeps_trying_to_connect_and_connects_again(daq):
    port = Port()
    with daq.system(recording(port.reader(connect=True))) as system:
        system.controller.stop()
        assert (
            f"gen: never got through to 127.0.0.1 port {port.number}: Connection refused" in system.report()["remarks"]
        )
        system.controller.start()
        for numbers in (range(5), range(5, 9)):
            with port.listen() as server, server.accept()[0] as board:
                server.close()
                board.sendall(stream(numbers))
        await_count(system, "records_out", 9)
    report = daq.last_run().report
    assert sequences(daq) == list(range(9))
    assert (report["status"], report["remarks"], report["modules"]["gen"]["counters"]["connections"]) == (
        "clean",
        [],
        2,
    )


@pytest.mark.parametrize("kept", [1, 99])
def test_a_packet_that_a_closed_connection_cuts_is_malformed(daq, kept):
    port = Port()
    with daq.system(recording(port.reader())) as system:
        with port.connect() as client:
            client.sendall(stream(range(2)) + packet(2)[:kept])
        await_count(system, "malformed", 1)
        with port.connect() as client:
            deliver(client, packet(3))
    assert sequences(daq) == [0, 1, 3]
    assert f"ended {kept} bytes into a packet" in daq.last_run().report["problems"][0]


@pytest.mark.parametrize("length", [0, 19, 1001, 2**32 - 1])
def test_an_impossible_length_closes_that_connection_and_no_other(daq, length):
    port = Port()
    with daq.system(recording(port.reader(max_size=1000))), port.connect() as good, port.connect() as bad:
        peer = f"127.0.0.1 port {bad.getsockname()[1]}"
        bad.sendall(packet(0, source=1) + HEADER.pack(length, 1, 1, 0) + packet(2, source=1))
        with suppress(ConnectionResetError):
            assert bad.recv(1) == b""
        deliver(good, packet(7, size=1000))
    report = daq.last_run().report
    assert sequences(daq) == [0, 7]
    assert (report["status"], report["modules"]["gen"]["counters"]["malformed"]) == ("lossy", 1)
    assert f"closed the connection with {peer}, which gave a packet a length of {length}." in report["problems"][0]


@pytest.mark.parametrize("triggered", [False, True])
def test_a_pause_holds_it_and_nothing_is_then_lost_or_silent(daq, triggered):
    port = Port()
    modules = recording(port.reader(sources=[1, 2], max_lag=20_000, max_size=100))
    if triggered:
        window = {"period": 10_000, "after": 10_000}
        modules["trigger"] = {"type": "periodic_trigger", "inputs": ["gen"], "settings": window}
        modules["buffer"] = {"type": "latency_buffer", "inputs": ["gen", "trigger"]}
        modules["builder"] = {"type": "event_builder", "inputs": ["buffer", "trigger"]}
        modules["disk"]["inputs"] = ["builder"]
    with daq.system(modules) as system, port.connect() as fast, port.connect() as slow:
        pause(system)
        deliver(fast, stream(range(2000), size=20, source=1))
        deliver(slow, stream(range(1000), size=40, source=2, ticks_apart=2000 if triggered else 1000))
        deliver(slow, b"" if triggered else stream(range(1000, 2000), size=20, source=2))
        assert counters(system)["records_out"] == 0
        system.controller.resume()
        await_count(system, "records_out", 3000 if triggered else 4000)
    run = daq.last_run()
    assert run.report["problems"] == []
    assert [len(event.fragments) for event in run.events()] == [15] * (200 if triggered else 0)


def test_a_stop_in_a_pause_takes_what_has_waited(daq):
    port = Port()
    with daq.system(recording(port.reader())) as system, port.connect() as client:
        pause(system)
        deliver(client, stream(range(50)))
    assert sequences(daq) == list(range(50))


def test_a_sender_that_never_ends_does_not_keep_the_run_from_ending(daq):
    port = Port()

    def send_until_closed(client):
        with suppress(ConnectionError):
            for first in range(1, 10**7, 100):
                client.sendall(stream(range(first, first + 100)))

    process = daq.start(recording(port.reader()))
    with port.connect() as client, ThreadPoolExecutor() as pool:
        deliver(client, packet(0))
        sending = pool.submit(send_until_closed, client)
        process.terminate()
        assert process.wait(DEADLINE) == 0
        sending.result()
    source = daq.last_run().report["modules"]["gen"]["sources"]["0"]
    assert 0 < source["received"] < 10**7


def test_it_takes_no_cpu_while_it_is_idle(daq):
    port = Port()
    modules = {**recording(port.reader()), "dialer": Port().reader(connect=True), "clock": emulator(rate=10)}
    with daq.system(modules) as system, port.connect() as idle:
        idle.sendall(packet(0)[:50])
        port.connect().close()
        ticks = counters(system, "clock")["records_out"]
        wait_until(lambda: counters(system, "clock")["records_out"] > ticks + 15)
    assert all(daq.last_run().report["modules"][name]["counters"]["cpu_seconds"] < 0.1 for name in ("gen", "dialer"))


def test_it_starts_before_other_sources_and_ends_after_them(daq):
    modules = {"other": emulator(count=10), **recording(Port().reader())}
    assert "Start order: disk; gen; other" in daq("check", daq.topology(modules)).stdout
    assert daq.run(modules).report["seconds"] > 0.2


def test_a_port_that_is_taken_is_named(daq):
    port = Port()
    with port.listen():
        error = daq("run", daq.topology(recording(port.reader())), status=1).stderr
    assert f"gen: cannot listen on 127.0.0.1 port {port.number}: Address already in use" in error


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"format": "raw"}, 'needs a "format" with a "size"'),
        ({"format": "wibeth", "max_size": "1MB"}, 'the "size" of its "format" is fixed'),
        ({"max_size": 19}, 'needs a "max_size" of at least 20'),
        ({"max_size": "1GiB"}, "must be at most"),
        ({"address": "239.1.2.3"}, "TCP cannot use"),
    ],
)
def test_settings_that_cannot_work_are_refused(daq, settings, message):
    assert message in daq("check", daq.topology(recording(Port().reader(**settings))), status=2).stderr
