"""What a container with default settings withholds, as starts of command lines."""

import errno
import sys

from harness import in_private_mounts

IO_URING_SETUP, IO_URING_ENTER = [425], [426]
# Of those that Docker's seccomp profile refuses, the ones that a program like ours might call.
_NUMA_CALLS, _BPF, _IO_URING = [237, 238, 239, 256, 279], [321], [425, 426, 427]

_FILTER = """
import ctypes, os, struct, sys
load_number, jump_if_equal, answer, fail, allow = 0x20, 0x15, 0x06, 0x50000 + int(sys.argv[2]), 0x7FFF0000
steps = [(load_number, 0, 0, 0)]
for call in sys.argv[1].split():
    steps += [(jump_if_equal, 0, 1, int(call)), (answer, 0, 0, fail)]
steps.append((answer, 0, 0, allow))
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0 and prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
os.execvp(sys.argv[3], sys.argv[3:])
"""
_WITHOUT_TRANSPARENT_HUGE_PAGES = """
import ctypes, os, sys
assert ctypes.CDLL(None).prctl(41, 1, 0, 0, 0) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""


def refusing(calls, code=errno.EPERM):
    """A seccomp filter fails these system calls."""
    return [sys.executable, "-c", _FILTER, " ".join(map(str, calls)), str(code)]


def in_a_default_container():
    """64 MiB of /dev/shm, 64 KiB to lock, no huge pages, and no io_uring or NUMA calls."""
    return [
        *in_private_mounts("-t tmpfs -o size=64m,nosuid,nodev,noexec tmpfs /dev/shm"),
        *["prlimit", "--memlock=65536"],
        *[sys.executable, "-c", _WITHOUT_TRANSPARENT_HUGE_PAGES],
        *refusing(_NUMA_CALLS + _BPF + _IO_URING),
    ]
