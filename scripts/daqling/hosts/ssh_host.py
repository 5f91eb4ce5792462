"""One host's agent, started and watched through ssh."""

import contextlib
import json
import math
import secrets
import signal
import socket
import threading
from pathlib import Path
from typing import Any

from daqling._core import Error
from daqling.hosts.launcher import Contact, tcp_endpoint
from daqling.hosts.shell import Script
from daqling.hosts.ssh_forward import Forward, is_in_reach
from daqling.hosts.ssh_login import Login, is_loopback
from daqling.hosts.ssh_shell import Ssh, pause_after

# The shell stays as long as the agent, also if the session breaks. `token` makes it known by its command line.
_RUN_AGENT = """
    : {token};
    read -r arguments || exit;
    set -f;
    "$daq" agent --session $arguments;
    say "$?";
"""
_AWAIT_END = """while grep -qsa "$2" "/proc/$1/cmdline"; do sleep "$3"; done; say gone;"""
_SECONDS_BETWEEN_LOGINS = 1
_SECONDS_TO_LEAVE = 30
_SECONDS_FOR_A_LAST_LOGIN = 3
_SECONDS_FOR_THE_WATCHER = 5


class SshHost:
    """Making one logs in and checks the version. It starts nothing yet."""

    def __init__(self, host: dict[str, Any]) -> None:
        self._token = secrets.token_hex(8)
        self._login = Login(host, _RUN_AGENT.format(token=self._token))
        self._script = self._login.script
        self._script_lock = threading.Lock()
        self._forward: Forward | None = None
        self._watcher: threading.Thread | None = None
        self._has_ended = threading.Event()
        self._closing = threading.Event()
        self.loss: str | None = None
        """Why the agent is gone. A session that breaks says nothing about that."""
        self.hostname = ""
        try:
            self.address = self._login.address()
        except BaseException:
            self._script.close()
            raise

    @property
    def is_this_machine(self) -> bool:
        return self.hostname == socket.gethostname()

    def start(self, keys: str, arguments: list[str], socket_path: Path) -> Contact:
        self._script.send(" ".join(arguments))
        self._script.send(keys.strip())
        port = self._read_hello()
        self._watcher = threading.Thread(target=self._watch, name="ssh watch", daemon=True)
        self._watcher.start()
        if (self.is_this_machine or not is_loopback(self.address)) and is_in_reach(self.address, port):
            return Contact(tcp_endpoint(self.address, port), self.address)
        self._forward = Forward(self._login.ssh, self.address, port, socket_path)
        return Contact(self._forward.endpoint, self.address)

    def close(self) -> None:
        """Waits for the agent's end, unless the host is out of reach. Then the agent leaves by itself."""
        if self._forward:
            self._forward.close()
        with self._script_lock:
            self._closing.set()
            self._script.end_input()
        if self._watcher:
            if not self._has_ended.wait(1):
                with contextlib.suppress(Error):
                    ssh = Ssh(self._login.ssh.destination, _SECONDS_FOR_A_LAST_LOGIN)
                    with ssh.run(_AWAIT_END, self._login.shell_pid, self._token, "0.05") as script:
                        script.reply(_SECONDS_TO_LEAVE)
                    # The watching shell looks less often, and would outlive the end of its session.
                    self._watcher.join(_SECONDS_FOR_THE_WATCHER)
            self._script.interrupt()
            self._watcher.join()
        self._script.close()

    def _read_hello(self) -> int:
        while True:
            has_ended, line = self._script.line()
            if has_ended:
                raise Error(self._script.last_words() or f"its agent {_ending(line)} at its start.")
            with contextlib.suppress(ValueError, KeyError, TypeError):  # A site's wrapper may print, too.
                hello = json.loads(line)
                self.hostname = hello["hostname"]
                return int(hello["port"])

    def _watch(self) -> None:
        while not self._has_ended.is_set():
            try:
                word = self._script.reply(math.inf)
            except Error:
                pause = pause_after(self._script.errors(), _SECONDS_BETWEEN_LOGINS)
                if self._closing.wait(pause) or not self._log_in_again():
                    return
                continue
            if word != "ready":
                self.loss = f"its agent {_ending(word)}"
                self._has_ended.set()

    def _log_in_again(self) -> bool:
        with self._script_lock, contextlib.suppress(Error, OSError):
            if not self._closing.is_set():
                broken = self._script
                self._script = Script(self._login.ssh, _AWAIT_END, self._login.shell_pid, self._token, "0.5")
                broken.close()
        return not self._closing.is_set()


def _ending(status: str) -> str:
    """`status` is as a shell gives it, if it is known."""
    number = int(status) if status.isdecimal() else 0
    with contextlib.suppress(ValueError):
        return f"was ended by {signal.Signals(number - 128).name}"
    return f"ended with status {number}" if number else "has ended"
