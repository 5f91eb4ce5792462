"""A private Supervisor, which starts and watches a system's processes on this host."""

import contextlib
import os
import re
import resource
import shlex
import signal
import socket
import subprocess
import sys
import time
import xmlrpc.client
from collections.abc import Collection
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, cast

from daqling._core import Error

_SECONDS_BEFORE_SIGKILL = 8
_SECONDS_FOR_A_CALL = 2
_MOST_OPEN_FILES = 65536

_CONFIGURATION = """\
[supervisord]
nodaemon=true
silent=true
logfile=%(here)s/supervisord.log
logfile_maxbytes=256KB
logfile_backups=1
pidfile=%(here)s/supervisord.pid
childlogdir=%(here)s
minfds={descriptors}
minprocs=1

[unix_http_server]
file=%(here)s/supervisord.sock

[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface

[supervisorctl]
serverurl=unix://%(here)s/supervisord.sock

[group:nodes]
programs={names}
"""

# The command is in a script of its own, so no path has to survive the quoting rules of this file.
_PROGRAM = """
[program:{name}]
command=/bin/sh %(here)s/{name}.sh
startsecs=0
startretries=0
autorestart={restarts}
stopwaitsecs={patience}
redirect_stderr=true
stdout_logfile=%(here)s/{name}.out
stdout_logfile_maxbytes=256KB
stdout_logfile_backups=1
"""


def raise_limit_of_open_files() -> None:
    """Each module and each link takes a few descriptors, here and in the processes that inherit this limit."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, _MOST_OPEN_FILES), most_files))


class _UnixConnection(HTTPConnection):
    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(_SECONDS_FOR_A_CALL)
        self.sock.connect(self.host)


class _UnixTransport(xmlrpc.client.Transport):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._unix = _UnixConnection(str(path))

    def make_connection(self, host: object) -> HTTPConnection:
        return self._unix

    def close(self) -> None:
        self._unix.close()


class Supervisor:
    """Starts `commands`, by process name. It listens only on a socket in `workspace`, where all its files are too."""

    def __init__(self, workspace: Path, commands: dict[str, list[str]], restartable: Collection[str] = ()) -> None:
        self._workspace = workspace
        self._forgotten = ""
        configuration = _CONFIGURATION.format(names=",".join(commands), descriptors=64 + 6 * len(commands))
        # What an earlier Supervisor of this system has seen would be taken for this one's.
        for old in [*workspace.glob("*.out*"), *workspace.glob("supervisord.log*")]:
            old.unlink()
        for name, command in commands.items():
            (workspace / f"{name}.sh").write_bytes(os.fsencode(f"exec {shlex.join(command)}\n"))
            configuration += _PROGRAM.format(name=name, patience=_SECONDS_BEFORE_SIGKILL, restarts=name in restartable)
        (workspace / "supervisord.conf").write_text(configuration)
        script = Path(__file__).with_name("supervisor_main.py")
        with (workspace / "supervisord.err").open("wb") as output:
            # In a session of its own: Ctrl-C is for the controller alone, which then stops the run in good order.
            self._process = subprocess.Popen(
                [sys.executable, "-P", script, str(os.getpid()), workspace],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    def check_alive(self) -> None:
        """Raises, with its last words, if Supervisor or one of its processes has ended."""
        if self._process.poll() is not None:
            raise Error(f"Supervisor ended at its start: {self._read('supervisord.err')}")
        for process in self._call("getAllProcessInfo") or []:
            name = process["name"]
            if process["statename"] in ("EXITED", "FATAL", "BACKOFF") or process["stop"]:
                raise Error(f'process "{name}" ended at its start: {self.output(name) or process["spawnerr"]}')

    def output(self, name: str) -> str:
        """What a process has written to its standard output and error."""
        return self._read(f"{name}.out")

    def reap(self) -> None:
        """Has it take note of deaths now, as it does after each call. One that is frozen costs one timeout."""
        if self._call("getState"):
            self._call("getState")

    def cause_of_death(self, name: str) -> str | None:
        """Such as "terminated by SIGKILL", if the process has ended. Without `reap`, that may take a second to show."""
        found = re.findall(rf"exited: {re.escape(name)} \(([^;]+);", self._recent_log())
        return str(found[-1]) if found else None

    def forget_deaths(self) -> None:
        """Or a process that was restarted would be taken for dead in each later run."""
        self._forgotten = self._read("supervisord.log").rpartition("\n")[2]

    def _recent_log(self) -> str:
        log = self._read("supervisord.log")
        return log.rpartition(self._forgotten)[2] if self._forgotten else log

    def close(self) -> None:
        """Ends Supervisor, and waits until it is gone. So are its processes then, unless it had died before."""
        self._process.terminate()
        self._process.send_signal(signal.SIGCONT)
        deadline = time.monotonic() + _SECONDS_BEFORE_SIGKILL + 3
        while self._process.poll() is None and time.monotonic() < deadline:
            self._call("getState")  # Its loop sleeps for a second unless a call wakes it.
            time.sleep(0.005)
        self._process.kill()
        self._process.wait()

    def _call(self, method: str) -> list[dict[str, Any]] | None:
        """None if Supervisor is not listening yet, or any more."""
        transport = _UnixTransport(self._workspace / "supervisord.sock")
        with (
            contextlib.suppress(OSError, HTTPException, xmlrpc.client.Error),
            xmlrpc.client.ServerProxy("http://localhost", transport) as proxy,
        ):
            return cast("list[dict[str, Any]]", getattr(proxy.supervisor, method)())
        return None

    def _read(self, name: str) -> str:
        """With what Supervisor has rotated away, as it may do right after a process's last words."""
        text = b""
        for part in (f"{name}.1", name):
            with contextlib.suppress(FileNotFoundError):
                text += (self._workspace / part).read_bytes()
        return text.decode(errors="replace").strip()
