"""Reaches a port of a pod from outside the cluster's network."""

import re
import socket
from threading import Event
from typing import IO

from daqling._core import Error
from daqling.hosts.kubernetes.kubectl import Companion, Kubectl

_SECONDS_TO_CONNECT = 1.5
_SECONDS_TO_FORWARD = 60


def is_reachable(address: str, port: int) -> bool:
    try:
        socket.create_connection((address, port), _SECONDS_TO_CONNECT).close()
    except OSError:
        return False
    return True


class Forward:
    """`kubectl port-forward`, on the loopback interface. It keeps its port when it has to be started again."""

    def __init__(self, kubectl: Kubectl, pod: str, port: int) -> None:
        self._local = ""
        self._last_words = "no answer"
        self._has_tried = Event()
        command = kubectl.command("port-forward", "--address=127.0.0.1", f"pod/{pod}")
        self._companion = Companion(lambda: [*command, f"{self._local}:{port}"], self._read)

    def endpoint(self) -> str:
        self._has_tried.wait(_SECONDS_TO_FORWARD)
        if not self._local:
            raise Error(f"cannot be reached directly, and `kubectl port-forward` failed: {self._last_words}")
        return f"tcp://127.0.0.1:{self._local}"

    def close(self) -> None:
        self._companion.close()

    def _read(self, lines: IO[str]) -> None:
        for line in lines:
            self._last_words = line.strip()
            if match := re.match(r"Forwarding from 127\.0\.0\.1:([0-9]+)", line):
                self._local = match[1]
                self._has_tried.set()
        self._has_tried.set()
