"""Mounts, a network and process ids for one trial alone. Its faults can reach nothing else, and nothing outlives it."""

import ctypes
import os
import signal
import subprocess
import traceback

_NEW_MOUNTS, _NEW_PIDS, _NEW_NETWORK = 0x20000, 0x20000000, 0x40000000
_RECURSIVE_AND_PRIVATE = 0x44000
_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None, use_errno=True)


def fork_in_sandbox(work, disk, seconds):
    """Returns the id of a child that ends with `work`, or after that many seconds. `disk` becomes a small tmpfs."""

    def enter():
        _check(_libc.unshare(_NEW_MOUNTS | _NEW_PIDS | _NEW_NETWORK))
        signal.alarm(seconds)
        os.waitpid(_fork(be_init), 0)

    def be_init():
        _mount(None, "/", flags=_RECURSIVE_AND_PRIVATE)
        _mount("proc", "/proc")
        _mount("tmpfs", "/dev/shm", "size=512m,mode=1777")
        _mount("tmpfs", disk, "size=96m")
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        worker = _fork(work)
        while os.wait()[0] != worker:
            pass

    return _fork(enter)


def _fork(work):
    """The child dies with its parent."""
    if pid := os.fork():
        return pid
    try:
        _check(_libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL))
        work()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _mount(kind, target, options="", flags=0):
    kind = kind and kind.encode()
    _check(_libc.mount(kind, os.fsencode(target), kind, ctypes.c_ulong(flags), options.encode()))


def _check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
