"""A login on a host that has this version of `daq`."""

import ipaddress
import sysconfig
from pathlib import Path
from typing import Any

from daqling import _core
from daqling._core import Error
from daqling.hosts.addresses import resolve
from daqling.hosts.shell import Script
from daqling.hosts.ssh_shell import Ssh

_FIND_DAQ = """
    say "$SSH_CONNECTION";
    for daq in "$@" ""; do command -v -- "$daq" >/dev/null 2>&1 && break; done;
    say "$daq";
    [ -n "$daq" ] || exit;
    "$daq" --version </dev/null || { say failed; exit; };
    say "$$";
"""


class Login:
    """Goes on with `text`, a script that finds the command in `$daq`. `host` is an entry of the plan's "hosts"."""

    def __init__(self, host: dict[str, Any], text: str) -> None:
        self.ssh = Ssh(host["ssh"])
        self._given_address: str | None = host["address"]
        places = [host["daq"]] if host["daq"] else [str(Path(sysconfig.get_path("scripts"), "daq")), "daq"]
        # A login starts in the home folder.
        self.script: Script = self.ssh.run(_FIND_DAQ + text, *(_from_home(place) for place in places))
        try:
            self._reached_at = "".join(self.script.reply().split()[2:3])
            self.daq = self.script.reply()
            if not self.daq:
                where = f"at {places[0]}" + ("" if host["daq"] else " or on the PATH of its ssh logins")
                raise Error(
                    f'it has no daq {where}. Install daqling-core there, and give its path as the host\'s "daq".'
                )
            self.shell_pid = self._check_version()
        except BaseException:
            self.script.close()
            raise

    def address(self) -> str:
        """The numeric address at which other hosts reach it."""
        name = self._given_address or self.ssh.host_name()
        found = resolve(name)
        if self._given_address and not found:
            raise Error(f'its "address", {name}, is a name that this machine cannot resolve.')
        if self._given_address and _is_numeric(name):
            return found[0]
        # Behind a gateway or a tunnel, or by Debian's /etc/hosts, a name may mean nothing here, or this machine.
        found += resolve(self._reached_at)
        if not found:
            raise Error(f'{name} is a name that this machine cannot resolve. Give the host an "address".')
        return next((address for address in found if not is_loopback(address)), found[0])

    def _check_version(self) -> str:
        printed, pid = self.script.answer()
        if pid == "failed":
            raise Error(f"its {self.daq} does not run: {self.script.last_words() or 'it printed nothing'}")
        version = printed[-1] if printed else "a program that tells no version"
        if version != f"daqling-core {_core.version}":
            raise Error(
                f"its {self.daq} is {version}, but this is daqling-core {_core.version}. "
                'Install the same version on both, or give its path as the host\'s "daq".'
            )
        return pid


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def _from_home(path: str) -> str:
    return f".{path[1:]}" if path.startswith("~/") else path


def _is_numeric(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
