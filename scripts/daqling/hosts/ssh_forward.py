"""The way to an agent whose port the controller cannot reach."""

import contextlib
import random
import select
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import IO

from daqling._core import Error
from daqling.hosts.shell import SECONDS_TO_ANSWER, end_group
from daqling.hosts.ssh_shell import Ssh, is_turned_away, pause_after

_SECONDS_TO_CONNECT = 2
_SECONDS_BETWEEN_LOGINS = 0.3
_MOST_CONNECTIONS = 4
_TRIES = 10
_GREETING = b"\xff"  # ZeroMQ speaks first.


def is_in_reach(address: str, port: int) -> bool:
    try:
        with socket.create_connection((address, port), _SECONDS_TO_CONNECT) as connection:
            return connection.recv(1) == _GREETING
    except OSError:
        return False


class Forward:
    """Listens at `path`, and gives each connection to an `ssh -W` of its own.

    So a forward that breaks is made again when ZeroMQ reconnects, and none outlives a controller that is killed.
    """

    def __init__(self, ssh: Ssh, address: str, port: int, path: Path) -> None:
        self._command = ssh.connection(address, port)
        self._path = path
        self._closing = threading.Event()
        for tries_left in reversed(range(_TRIES)):
            errors = self._try_out()
            if errors is None:
                break
            if not tries_left or not is_turned_away(errors):
                raise Error(f"its port {port} at {address} is out of reach, and a forward by {ssh.explain(errors)}")
            time.sleep(random.uniform(0.1, 1))
        path.unlink(missing_ok=True)
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        self._thread = threading.Thread(target=self._serve, name="ssh forward", daemon=True)
        self._thread.start()

    @property
    def endpoint(self) -> str:
        return f"ipc://{self._path}"

    def close(self) -> None:
        self._closing.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
        self._path.unlink(missing_ok=True)

    def _carry(self, connection: socket.socket, errors: IO[bytes]) -> "subprocess.Popen[bytes]":
        with connection:
            end = connection.fileno()
            return subprocess.Popen(self._command, stdin=end, stdout=end, stderr=errors, start_new_session=True)

    def _try_out(self) -> str | None:
        """What ssh has said, if it does not work."""
        near, far = socket.socketpair()
        with near, tempfile.TemporaryFile() as errors:
            process = self._carry(far, errors)
            near.settimeout(SECONDS_TO_ANSWER)
            try:
                with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                    if near.recv(1) == _GREETING:
                        return None
                    process.wait(1)
            finally:
                end_group(process)
            errors.seek(0)
            return errors.read().decode(errors="replace")

    def _serve(self) -> None:
        carriers: list[subprocess.Popen[bytes]] = []
        calling = select.poll()
        calling.register(self._listener, select.POLLIN)
        with tempfile.TemporaryFile("a+b", buffering=0) as errors:
            while calling.poll():
                errors.seek(0)
                said = errors.read().decode(errors="replace")
                errors.truncate(0)
                if self._closing.wait(pause_after(said, 0)):
                    break
                carriers = [carrier for carrier in carriers if carrier.poll() is None]
                if len(carriers) == _MOST_CONNECTIONS:  # The oldest was given up on a network that is down.
                    end_group(carriers.pop(0))
                with contextlib.suppress(OSError):
                    carriers.append(self._carry(self._listener.accept()[0], errors))
                self._closing.wait(_SECONDS_BETWEEN_LOGINS)
        for carrier in carriers:
            end_group(carrier)
