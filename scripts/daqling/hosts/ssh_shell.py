"""The user's own `ssh`, with its configuration."""

import random
import re
import shutil
import subprocess
import threading
import time
from collections.abc import Sequence

from daqling._core import Error
from daqling.hosts.shell import SECONDS_TO_ANSWER, Script, Shell, last_line

_OPTIONS = (
    "BatchMode=yes",
    # It uses a shared connection that the user has opened, but leaves none behind.
    "ControlMaster=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "ServerAliveInterval=15",
    "ServerAliveCountMax=4",
)
# ssh puts parts of a destination into a ProxyCommand unquoted.
_DESTINATION = re.compile(r"[\w\[][\w.@:%/\[\]+=,-]*")
_LOGINS_AT_ONCE = threading.BoundedSemaphore(32)
# A gateway's sshd drops connections while it has more than its MaxStartups logins under way.
_TURNED_AWAY = re.compile(r"_exchange_identification: ")
_SECONDS_TO_COME_BACK = 8
_REFUSED = re.compile(r"Permission denied \(|Too many authentication failures|Host key verification failed")
_SECONDS_AFTER_REFUSAL = 300
_ADVICE = {
    "HOST IDENTIFICATION HAS CHANGED": "Its host key has changed. `ssh {}` says more.",
    "Host key verification failed": "Its host key is unknown. Run `ssh {}` once, and accept the key.",
    "Permission denied (": "`ssh {}` must work without a password: see ssh-copy-id and ssh-add.",
    "administratively prohibited": "Its sshd allows no forwarding (AllowTcpForwarding).",
}


class Ssh(Shell):
    def __init__(self, destination: str, seconds_to_connect: int = 10) -> None:
        if not _DESTINATION.fullmatch(destination):
            raise Error(f'"{destination}" is no ssh destination, such as daq@readout1. Options go in ~/.ssh/config.')
        if shutil.which("ssh") is None:
            raise Error("there is no ssh on this machine. On Debian, install openssh-client.")
        self.destination = destination
        options = (*_OPTIONS, f"ConnectTimeout={seconds_to_connect}")
        self._start = ["ssh", "-T", "-a", "-x", *(f"-o{option}" for option in options)]

    def command(self, words: Sequence[str]) -> list[str]:
        return [*self._start, "-oClearAllForwardings=yes", "--", self.destination, " ".join(map(_quote, words))]

    def connection(self, address: str, port: int) -> list[str]:
        """A command whose standard input and output are a TCP connection that the host makes."""
        return [*self._start, "-W", f"[{address}]:{port}", "--", self.destination]

    def host_name(self) -> str:
        """What the configuration makes of the destination. Empty if it cannot be read."""
        try:
            settings = subprocess.run(
                [*self._start, "-G", "--", self.destination],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                start_new_session=True,
                timeout=SECONDS_TO_ANSWER,
            ).stdout
        except subprocess.TimeoutExpired:
            return ""
        found = re.search(r"^hostname (\S+)$", settings.decode(errors="replace"), re.MULTILINE)
        return found[1] if found else ""

    def explain(self, errors: str) -> str:
        advice = next((text.format(self.destination) for sign, text in _ADVICE.items() if sign in errors), "")
        # The last line is often only that the connection is closed, and the one before it says why.
        causes = [last_line(line).removeprefix("ssh: ").rstrip(".") for line in errors.strip().splitlines()[-2:]]
        return f"ssh to {self.destination} failed: {'; '.join(causes) or 'the connection ended'}. {advice}".strip()

    def run(self, text: str, *arguments: str) -> Script:
        with _LOGINS_AT_ONCE:
            deadline = time.monotonic() + _SECONDS_TO_COME_BACK
            while True:
                try:
                    return super().run(text, *arguments)
                except Error as error:
                    if not is_turned_away(str(error)) or time.monotonic() > deadline:
                        raise
                time.sleep(random.uniform(0.1, 1))


def pause_after(errors: str, usual: float) -> float:
    """The seconds before the next login. A site may ban a machine whose logins it keeps refusing."""
    return _SECONDS_AFTER_REFUSAL if _REFUSED.search(errors) else usual


def is_turned_away(errors: str) -> bool:
    return _TURNED_AWAY.search(errors) is not None


def _quote(word: str) -> str:
    """So that sh, csh and fish all read it alike."""
    return "'" + re.sub(r"['\\!]", r"'\\\g<0>'", word) + "'"
