"""Event collection over TCP: a collector asks each of its readout servers for a fragment, and waits for them all."""

import contextlib
import functools
import math
import random
import selectors
import socket
import time
from collections.abc import Callable, Sequence

from daqling._core import Error
from daqling.bench.switch.network import Star

FRAGMENT_BYTES = 128 << 10
_SEGMENT_BYTES = 1448
_BYTES_AROUND_A_SEGMENT = 32 + 20 + 14 + 24
"""TCP with timestamps, IP, Ethernet, and the cable's checksum, preamble and gap."""
SEGMENTS_OF_A_FRAGMENT = math.ceil(FRAGMENT_BYTES / _SEGMENT_BYTES)
_REQUEST_BYTES = 4
_PATIENCE = 60
_NOISE = memoryview(random.Random(1).randbytes(2 * FRAGMENT_BYTES))


def seconds_on_link(fragments: int, bits_per_second: float) -> float:
    return fragments * (FRAGMENT_BYTES + SEGMENTS_OF_A_FRAGMENT * _BYTES_AROUND_A_SEGMENT) * 8 / bits_per_second


def _fragment(number: int) -> memoryview:
    """Neighbouring numbers have different bytes."""
    return _NOISE[number % FRAGMENT_BYTES :][:FRAGMENT_BYTES]


class _Connection:
    """Both of its ends."""

    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self.client = client
        self.server = server
        self.buffer = bytearray(FRAGMENT_BYTES)
        self.missing = memoryview(self.buffer)[:0]
        self.number = 0

    def ask(self, number: int) -> None:
        self.number = number
        self.missing = memoryview(self.buffer)
        self.client.sendall(number.to_bytes(_REQUEST_BYTES))

    def answer(self) -> None:
        self.server.sendall(_fragment(int.from_bytes(self.server.recv(_REQUEST_BYTES, socket.MSG_WAITALL))))

    def receive(self) -> bool:
        """Returns whether the fragment is whole."""
        self.missing = self.missing[self.client.recv_into(self.missing) :]
        return not self.missing


class Collector:
    """It has one connection to each entry of `servers`, which are hosts of the star."""

    def __init__(
        self, stack: contextlib.ExitStack, star: Star, host: int, address: str, servers: Sequence[int]
    ) -> None:
        self.seconds: list[float] = []
        """Of each event, from the first request to the last byte."""
        with star.hosts[host].entered():
            listener = socket.create_server((address, 0), backlog=len(servers))
        with listener:
            listener.settimeout(_PATIENCE)
            self.connections = [self._connect(stack, star, listener, server) for server in servers]
        self._open = 0
        self._asked_at = 0.0

    @staticmethod
    def _connect(stack: contextlib.ExitStack, star: Star, listener: socket.socket, host: int) -> _Connection:
        with star.hosts[host].entered():
            server = stack.enter_context(socket.create_connection(listener.getsockname(), _PATIENCE))
        client = stack.enter_context(listener.accept()[0])
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return _Connection(client, server)

    def ask(self) -> None:
        self._open = len(self.connections)
        self._asked_at = time.perf_counter()
        for index, connection in enumerate(self.connections):
            connection.ask(len(self.seconds) * len(self.connections) + index)

    def receive(self, connection: _Connection) -> bool:
        """Returns whether the event is whole."""
        self._open -= connection.receive()
        if self._open > 0:
            return False
        self.seconds.append(time.perf_counter() - self._asked_at)
        if any(each.buffer != _fragment(each.number) for each in self.connections):
            raise Error("a fragment did not arrive as it was sent")
        return True


def collect(collectors: Sequence[Collector], wants_more: Callable[[Collector], bool]) -> None:
    """Each collects an event, and then one after another for as long as it wants more."""
    at_work = set(collectors)

    def receive(collector: Collector, connection: _Connection) -> None:
        if collector.receive(connection):
            if wants_more(collector):
                collector.ask()
            else:
                at_work.remove(collector)

    with selectors.DefaultSelector() as selector:
        for collector in collectors:
            for each in collector.connections:
                selector.register(each.server, selectors.EVENT_READ, each.answer)
                selector.register(each.client, selectors.EVENT_READ, functools.partial(receive, collector, each))
        for collector in collectors:
            collector.ask()
        while at_work:
            ready = selector.select(_PATIENCE)
            if not ready:
                raise Error(f"no byte of an event has come for {_PATIENCE} s")
            for key, _ in ready:
                key.data()
