"""The slow-control handshake of DQDK, TRISTAN's receiver, in front of a system that is up. A connection is a run."""

import contextlib
import json
import socket
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

from daqling._core import Error
from daqling.client import Client, Json

PORT = 9000
_COMMANDS = (b"QUERY", b"CLOSE")
_BETWEEN_COMMANDS = b" \t\r\n\0"
_NETWORK_READERS = ("udp_reader", "xdp_reader", "dpdk_reader", "tcp_reader")


def commands(chunks: Iterator[bytes]) -> Iterator[bytes | None]:
    """None stands for anything else. DQDK's clients need not end a command with a line break."""
    text = b""
    for chunk in chunks:
        text += chunk
        while text := text.lstrip(_BETWEEN_COMMANDS):
            if command := next((each for each in _COMMANDS if text.startswith(each)), None):
                text = text.removeprefix(command)
            elif any(each.startswith(text) for each in _COMMANDS):
                break
            else:
                text = text.partition(b"\n")[2]
            yield command


def totals(report: Json, folder: Path) -> Json:
    """What DQDK tells at the end, and the run's number and verdict."""
    modules: dict[str, Json] = report["modules"]
    readers = [name for name, module in modules.items() if module["type"] in _NETWORK_READERS]
    readers = readers or [name for name, module in modules.items() if "sources" in module]

    def count(names: list[str], counter: str) -> int:
        return sum(modules[name]["counters"].get(counter, 0) for name in names)

    # Two histograms of one reader count the same events, and the replicas of one share them.
    farms: dict[tuple[frozenset[str], str], int] = {}
    for name, module in modules.items():
        inputs = frozenset(link["from"] for link in report["links"] if link["to"] == name)
        if module["type"] == "histogram" and inputs.issubset(readers):
            key = (inputs, module.get("replica_of") or name)
            farms[key] = farms.get(key, 0) + count([name], "entries")
    entries = {inputs: total for (inputs, _), total in sorted(farms.items(), key=lambda farm: farm[1])}
    uncounted = [name for name in readers if not any(name in inputs for inputs in entries)]
    return {
        "total_received_events": sum(entries.values()) + count(uncounted, "records_out"),
        "total_received_bytes": count(readers, "bytes_out"),
        "total_received_packets": count(readers, "records_out"),
        "dqdk_runtime_ms": round(1000 * report["seconds"], 2),
        "directory": str(folder),
        "run": report["run"],
        "status": report["status"],
    }


class _OwnRun:
    """The run that one client has started. It never touches another."""

    def __init__(self, system: Client, duration: str | None) -> None:
        output = Path(system.status()["output"])
        self._system = system
        self.number = system.start(duration=duration)
        self.folder = output / f"run{self.number:06}"

    def _report(self) -> Json | None:
        try:
            report: Json = json.loads((self.folder / "report.json").read_bytes())
        except (OSError, ValueError):
            return None
        return report

    def _is_going(self) -> bool:
        with contextlib.suppress(Error):
            status = self._system.status()
            return status["run"] == self.number and status["state"] in ("running", "paused")
        return False

    def state(self) -> str:
        if self._is_going():
            return "READY"
        report = self._report()
        return "CLOSED" if report and report["status"] != "failed" else "ERROR"

    def close(self) -> Json:
        """Returns its report, once its files are closed."""
        if self._report() is None and self._system.status()["run"] == self.number:
            self._system.stop()
        if (report := self._report()) is None:
            raise Error(f"run {self.number} has left no report in {self.folder}")
        return report


class Gateway:
    """`name` picks the system anew for each client. `tell` gets a line for each thing that happens."""

    def __init__(self, name: str | None, duration: str | None, tell: Callable[[str], None]) -> None:
        self._name, self._duration, self._tell = name, duration, tell

    def serve(self, listener: socket.socket) -> NoReturn:
        """Each client has a thread, so that one who comes during a run is refused and not left waiting."""
        while True:
            with contextlib.suppress(ConnectionError):
                connection, peer = listener.accept()
                threading.Thread(target=self._attend, args=(connection, peer[0]), daemon=True).start()

    def _attend(self, connection: socket.socket, peer: str) -> None:
        def send(text: str) -> None:
            with contextlib.suppress(OSError):  # That the client is gone shows when reading.
                connection.sendall(text.encode())

        def receive() -> bytes:
            with contextlib.suppress(OSError):
                return connection.recv(4096)
            return b""

        with connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                self._take_run(peer, send, commands(iter(receive, b"")))
            except Error as error:
                self._tell(f"{peer}: {error}")
                send("ERROR\n")
            # Closing with unread bytes would reset the connection, and could cost the client its last answer.
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
                connection.recv(1 << 16, socket.MSG_DONTWAIT)

    def _take_run(self, peer: str, send: Callable[[str], None], requests: Iterator[bytes | None]) -> None:
        send("STARTED\n")
        run = _OwnRun(Client(self._name, operator=f"slow control at {peer}"), self._duration)
        self._tell(f"{peer}: run {run.number} is running")
        send("READY\n")
        for request in requests:
            if request == b"CLOSE":
                break
            send(f"{run.state() if request else 'ERROR'}\n")
        else:
            self._tell(f"{peer} has hung up without CLOSE")
        report = run.close()
        self._tell("\n".join([f"{peer}: run {run.number} ended as {report['status']}", *report["problems"]]))
        if report["status"] == "failed":
            send("ERROR\n")
        send("CLOSED\n")
        send(json.dumps(totals(report, run.folder)))
