"""A controller and its hosts on a bridge, all in namespaces of the test's own. Each host has a real sshd."""

import contextlib
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from harness import DEADLINE, ROOT, wait_until

UNPACKED = ROOT / "build/ssh-rig"
LIBRARIES = UNPACKED / "usr/lib/x86_64-linux-gnu"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
CONTROLLER = "10.0.0.254"

_SSHD = """\
HostKey {folder}/key
AuthorizedKeysFile {rig}/home/.ssh/id_ed25519.pub
UsePAM no
StrictModes no
PidFile none
PasswordAuthentication no
KbdInteractiveAuthentication no
KexAlgorithms curve25519-sha256
SetEnv {environment}
"""


def _make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


def _quoted(path):
    return shlex.quote(str(path))


class _Machine:
    """Namespaces that last until the test closes a pipe, or dies."""

    def __init__(self, stack, start, script):
        command = [*start, "sh", "-ec", f"{script}; echo up; read -r _"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = stack.enter_context(subprocess.Popen(command, env={"PATH": SYSTEM_PATH}, **pipes))
        assert self._process.stdout.readline() == b"up\n"
        self.pid = self._process.pid

    def sh(self, command):
        """Runs it on this machine's network."""
        words = ["nsenter", f"--target={self.pid}", "--net", "sh", "-ec", command]
        return subprocess.check_output(words, env={"PATH": SYSTEM_PATH}, text=True, timeout=DEADLINE)


class RigHost(_Machine):
    """The controller reaches it at `address`. Only the other hosts reach it at `inner_address`.

    It sees the test's files, but has `runs` and `data` for itself: they are in `disk`.
    """

    def __init__(self, rig, name, number, hours_ahead, sshd):
        self.name = name
        self.address, self.inner_address = f"10.0.0.{number}", f"10.1.0.{number}"
        self.disk = rig.folder / name
        self._controller = rig.controller
        self._port = f"port{number}"
        self.disk.mkdir()
        self.key = _make_key(self.disk / "key")
        environment = [f"DAQLING_MODULE_PATH={os.environ['DAQLING_MODULE_PATH']}"]
        if hours_ahead:
            library = LIBRARIES / "faketime/libfaketimeMT.so.1"
            environment += [f"LD_PRELOAD={library}", f"FAKETIME={hours_ahead:+}h", "FAKETIME_DONT_FAKE_MONOTONIC=1"]
        settings = _SSHD.format(folder=self.disk, rig=rig.folder, environment=" ".join(f'"{x}"' for x in environment))
        (self.disk / "sshd_config").write_text(f"{sshd}\n{settings}")
        script = [f"echo {name} >/proc/sys/kernel/hostname", "mount -t tmpfs tmpfs /dev/shm"]
        for own in ("runs", "data"):
            (self.disk / own).mkdir()
            script.append(f"mount --bind {_quoted(self.disk / own)} {_quoted(rig.daq.folder / own)}")
        script += [
            f"ip link add card type veth peer name {self._port} netns /run/controller",
            f"ip address add {self.address}/24 dev card; ip address add {self.inner_address}/24 dev card",
            "ip link set lo up; ip link set card up",
            f"LD_LIBRARY_PATH={_quoted(LIBRARIES)} {_quoted(UNPACKED / 'usr/sbin/sshd')}"
            f" -f {_quoted(self.disk / 'sshd_config')} -E {_quoted(self.disk / 'sshd.log')}",
        ]
        own = ["--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
        uptime = ["--time", f"--monotonic={abs(hours_ahead) * 3600}"] if hours_ahead else []
        super().__init__(rig.stack, [*rig.prefix, "unshare", *own, *uptime], "; ".join(script))
        self.restore()
        wait_until(lambda: self.sh("ss -Hltn 'sport = 22'"))

    def mount(self, *arguments):
        entering = ["nsenter", f"--target={self.pid}", "--mount", f"--pid=/proc/{self.pid}/ns/pid_for_children"]
        subprocess.run([*entering, "mount", *arguments], env={"PATH": SYSTEM_PATH}, check=True)

    def cut(self):
        """Its packets vanish, and nobody is told."""
        self._controller.sh(f"ip link set {self._port} nomaster")

    def restore(self):
        self._controller.sh(f"ip link set {self._port} master bridge up")

    def reset_connections(self, which=""):
        """Returns how many there were. `which` is a filter of ss."""
        return len(self.sh(f"ss -HKtn state established {which}").splitlines())

    def processes(self):
        """Command lines by their ids outside, without sshd and the first process."""
        found = {}
        own = Path(f"/proc/{self.pid}/ns/pid_for_children").readlink()
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "ns/pid").readlink() == own and (line := (process / "cmdline").read_text()):
                    found[int(process.name)] = line.replace("\0", " ")
        return {pid: line for pid, line in found.items() if not line.startswith("sshd:") and "sshd_config" not in line}

    def leftovers(self):
        memory = Path(f"/proc/{self.pid}/root/dev/shm").iterdir()
        return [*self.processes().values(), *(path.name for path in memory if "faketime" not in path.name)]


class Rig:
    """What runs behind `prefix` is on the controller, as a user whose home is `home`. It has the test's /dev/shm."""

    def __init__(self, stack, daq):
        if os.geteuid() != 0 or subprocess.run(["unshare", "--net", "--mount", "true"]).returncode != 0:
            pytest.skip("needs network and mount namespaces, and sshd in them: run as root")
        if not UNPACKED.exists():
            pytest.skip(f"needs sshd in {UNPACKED}, where scripts/test puts it")
        self.stack, self.daq = stack, daq
        self.folder = daq.folder / "rig"
        self.home = self.folder / "home"
        self.hosts = {}
        for folder in (self.home / ".ssh", daq.folder / "runs", daq.folder / "data"):
            folder.mkdir(parents=True)
        _make_key(self.home / ".ssh/id_ed25519")
        files = {
            "passwd": f"root:*:0:0::{self.home}:/bin/bash\nsshd:*:65534:65534::/run/sshd:/bin/false\n",
            "hosts": "127.0.0.1 localhost\n",
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
        }
        script = ["echo controller >/proc/sys/kernel/hostname"]
        for name, text in files.items():
            (self.folder / name).write_text(text)
            script.append(f"mount --bind {_quoted(self.folder / name)} /etc/{name}")
        script += [
            "mount -t tmpfs -o mode=755 tmpfs /run; mkdir /run/sshd",
            "touch /run/controller; mount --bind /proc/self/ns/net /run/controller",
            f"ip link add bridge address 02:00:00:00:00:01 type bridge; ip address add {CONTROLLER}/24 dev bridge",
            "ip link set lo up; ip link set bridge up",
        ]
        self.controller = _Machine(stack, ["unshare", "--net", "--mount", "--uts"], "; ".join(script))
        entering = ["nsenter", f"--target={self.controller.pid}", "--net", "--mount", "--uts"]
        self.prefix = [*entering, "env", "--unset=SSH_AUTH_SOCK", f"--chdir={daq.folder}"]

    def add(self, name, hours_ahead=0, sshd="", is_known=True):
        """After this, `ssh NAME` works. `sshd` has lines for its configuration."""
        host = self.hosts[name] = RigHost(self, name, len(self.hosts) + 1, hours_ahead, sshd)
        self.configure(f"Host {name}\nHostName {host.address}")
        if is_known:
            with (self.home / ".ssh/known_hosts").open("a") as known:
                known.write(f"{host.address} {host.key}")
        return host

    def configure(self, lines):
        """Adds to the user's configuration of ssh."""
        with (self.home / ".ssh/config").open("a") as configuration:
            configuration.write(f"{lines}\n")

    def __call__(self, *arguments, status=0):
        return self.daq(*arguments, status=status, prefix=self.prefix)

    def leftovers(self):
        return [each for host in self.hosts.values() for each in host.leftovers()]
