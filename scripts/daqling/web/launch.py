"""Sets a server up. It imports nothing heavy, so that faults and links show at once."""

import contextlib
import errno
import ipaddress
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from daqling._core import Error
from daqling.web.access import OPERATOR_VARIABLE, WATCHER_VARIABLE, Tokens

LOOPBACK = "127.0.0.1"
FIRST_PORT = 8470
OPEN_TO_OTHERS = "Other hosts can reach the page, and its tokens travel unencrypted. An SSH tunnel avoids that."
_PORTS_TRIED = 100
_NICE_VARIABLE = "DAQLING_WEB_NICE"
_SECONDS_TO_LEAVE = 3


def listen(address: str, port: int | None) -> socket.socket:
    """Without a port, on the first that is free."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    for each in [*range(FIRST_PORT, FIRST_PORT + _PORTS_TRIED), 0] if port is None else [port]:
        try:
            return socket.create_server((address, each), family=family)
        except (OSError, TypeError) as error:
            failure = error
            if getattr(error, "errno", None) != errno.EADDRINUSE:
                break
    reason = str(getattr(failure, "strerror", failure)).partition(" (")[0]
    raise Error(f"The page cannot listen on {address}, port {each}: {reason}. Choose another address or port.")


def is_local(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def own_names(listener: socket.socket) -> list[str]:
    """By which browsers on other hosts may know the server."""
    return [] if is_local(listener) else [socket.gethostname(), socket.getfqdn()]


def describe_links(listener: socket.socket, tokens: Tokens) -> str:
    address, port = listener.getsockname()[:2]
    host = f"[{address}]" if ":" in address else address
    site = f"http://{socket.gethostname() if ipaddress.ip_address(address).is_unspecified else host}:{port}"
    return f"To operate: {site}/?token={tokens.operator}\nTo watch:   {site}/?token={tokens.watcher}"


def niceness() -> int:
    text = os.environ.get(_NICE_VARIABLE) or "10"
    if text not in map(str, range(20)):
        raise Error(f'{_NICE_VARIABLE} must be from 0 to 19, not "{text}".')
    return int(text)


def _threads() -> list[int]:
    return [int(task.name) for task in Path("/proc/self/task").iterdir()]


def lower_priority() -> None:
    wanted = niceness()
    for thread in _threads():
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread, max(wanted, os.getpriority(os.PRIO_PROCESS, thread)))


def keep_off_pinned_cores(allowed: set[int], plan: dict[str, Any]) -> None:
    elsewhere = {name for name, host in plan["hosts"].items() if host["ssh"] or host["kubernetes"]}
    pinned = {cpu for module in plan["modules"].values() if module["host"] not in elsewhere for cpu in module["cpus"]}
    for thread in _threads():
        with contextlib.suppress(OSError):
            os.sched_setaffinity(thread, allowed - pinned or allowed)


class PageProcess:
    """A server for this process's system. It leaves when this process does, and its own end harms nothing."""

    def __init__(self, address: str, port: int | None) -> None:
        niceness()
        self._tokens = Tokens.from_environment()
        self._listener = listen(address, port)
        self.is_local = is_local(self._listener)
        self.links = describe_links(self._listener, self._tokens)

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        with self._listener as listener:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "daqling.web", str(os.getpid()), str(listener.fileno())],
                stdin=subprocess.PIPE,
                env={**os.environ, OPERATOR_VARIABLE: self._tokens.operator, WATCHER_VARIABLE: self._tokens.watcher},
                pass_fds=[listener.fileno()],
                process_group=0,  # Ctrl-C stops the run, and the page is to show that.
            )
        with process:
            try:
                with contextlib.suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, process.pid, max(niceness(), os.getpriority(os.PRIO_PROCESS, 0)))
                yield
            finally:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=_SECONDS_TO_LEAVE)
                process.kill()
