"""Both ends of a system's ZeroMQ stream of state, counters, logs and alarms. docs/scripting.md has the format."""

import json
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import zmq

from daqling import _core
from daqling.logbook import Logbook, alarm_changes, time_now

TOPICS = ("alarm", "counters", "log", "state")

_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_BETWEEN_COUNTERS = 1
_SECONDS_BETWEEN_UNWATCHED_LOOKS = 2
_MOST_MESSAGES_QUEUED = 10_000
_SUBSCRIBES = 1

Json = dict[str, Any]


def private_endpoint(workspace: Path) -> str:
    return f"ipc://{workspace}/stream.sock"


class Publisher:
    """Publishes from a thread of its own. It never waits for a subscriber, and without one it asks for no status."""

    def __init__(self, workspace: Path, tcp: str | None, status: Callable[[], Json], logbook: Logbook) -> None:
        self._status = status
        self._logbook = logbook
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.XPUB)
        self._socket.xpub_verbose = True
        self._socket.linger = 500
        self._socket.sndhwm = _MOST_MESSAGES_QUEUED
        self._socket.maxmsgsize = 256  # A subscriber sends only its topics.
        self.endpoints = []
        for endpoint in filter(None, (private_endpoint(workspace), tcp)):
            try:
                self._socket.ipv6 = "[" in endpoint
                self._socket.bind(endpoint)
            except zmq.ZMQError as error:
                self._context.destroy()
                raise _core.Error(f"cannot publish on {endpoint}: {zmq.strerror(error.errno or 0)}") from None
            self.endpoints.append(self._socket.getsockopt_string(zmq.LAST_ENDPOINT))
        self._lock = threading.Lock()
        self._wanted: set[bytes] = set()
        self._seen: Json | None = None
        self._last_line = 0
        self._next_counters = self._next_unwatched_look = 0.0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="publisher", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self.look()
        self._context.destroy()

    def look(self, *, with_counters: bool = False) -> None:
        """Publishes what is new."""
        with self._lock:
            has_newcomer = self._hear_subscribers()
            now = time.monotonic()
            if not self._wanted:
                self._seen = None
                if now >= self._next_unwatched_look:  # So that no backlog of lines grows in the files.
                    self._next_unwatched_look = now + _SECONDS_BETWEEN_UNWATCHED_LOOKS
                    self._new_lines()
                return
            status, lines = self._status(), self._new_lines()
            seen, self._seen = self._seen, status
            if seen:
                for line in lines:
                    self._send("log", status, line)
                for alarm in alarm_changes(seen["alarms"] if seen["run"] == status["run"] else [], status["alarms"]):
                    self._send("alarm", status, alarm)
            if with_counters or now >= self._next_counters:
                self._next_counters = now + _SECONDS_BETWEEN_COUNTERS
                counters = {name: module["counters"] for name, module in status["modules"].items()}
                self._send("counters", status, {"modules": counters, **_crossings_of(status)})
            if has_newcomer or not seen or _state_of(seen) != _state_of(status):
                active = [alarm for alarm in status["alarms"] if alarm["active"]]
                self._send("state", status, {**_state_of(status), "alarms": active})

    def _work(self) -> None:
        while not self._closing.wait(_SECONDS_BETWEEN_LOOKS):
            self.look()

    def _hear_subscribers(self) -> bool:
        has_newcomer = False
        while self._socket.poll(0):
            message = self._socket.recv()
            if message and message[0] == _SUBSCRIBES:
                self._wanted.add(message[1:])
                has_newcomer = True
            else:
                self._wanted.discard(message[1:])
        return has_newcomer

    def _new_lines(self) -> list[Json]:
        lines = self._logbook.lines(self._last_line)
        self._last_line = lines[-1]["number"] if lines else self._last_line
        return lines

    def _send(self, topic: str, status: Json, fields: Json) -> None:
        message = {"topic": topic, "system": status["name"], "time": time_now(), "run": status["run"], **fields}
        self._socket.send_multipart([topic.encode(), json.dumps(message).encode()])


def _state_of(status: Json) -> Json:
    state = {key: status.get(key) for key in ("run", "state", "stopping", "verdict")}
    if "hosts" in status:
        state["hosts"] = {name: host["state"] for name, host in status["hosts"].items()}
    return state


def _crossings_of(status: Json) -> Json:
    return {"crossings": status["crossings"]} if "crossings" in status else {}


class Subscription:
    """Messages as dictionaries, for one thread. Iterating ends when the system does."""

    def __init__(self, system: _core.SystemAddress, topics: Sequence[str], timeout: float) -> None:
        if unknown := set(topics) - set(TOPICS):
            raise _core.TopologyError(f'There is no topic "{min(unknown)}". Choose from: {", ".join(TOPICS)}.')
        self._workspace = system.workspace
        self._topics = set(topics or TOPICS)
        self._early: deque[Json] = deque()
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        self._socket.setsockopt(zmq.LINGER, 0)
        for topic in sorted({*self._topics, "state"}):
            self._socket.subscribe(topic)
        self._socket.connect(private_endpoint(system.workspace))
        # Each new subscriber is greeted with the state, which shows that nothing will be missed from here on.
        deadline = time.monotonic() + timeout
        while not self._early or self._early[-1]["topic"] != "state":
            if (message := self._next(deadline)) is None:
                self.close()
                raise _core.Error(f'the stream of the system "{system.name}" does not answer')
            self._early.append(message)

    def receive(self, timeout: float | None = None) -> Json | None:
        """The next message. None after `timeout` seconds, or once the system has ended."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while message := self._early.popleft() if self._early else self._next(deadline):
            if message["topic"] in self._topics:
                return message
        return None

    def close(self) -> None:
        self._socket.close()

    def __iter__(self) -> Iterator[Json]:
        return iter(self.receive, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _next(self, deadline: float) -> Json | None:
        is_alive = True
        while not self._socket.poll(math.ceil(1000 * max(0, min(_SECONDS_BETWEEN_LOOKS, deadline - time.monotonic())))):
            if not is_alive or time.monotonic() >= deadline:
                return None
            is_alive = any(system.workspace == self._workspace for system in _core.find_systems())
        message: Json = json.loads(self._socket.recv_multipart()[1])
        return message
