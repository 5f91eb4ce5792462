import contextlib
import ctypes
import os
import signal
from pathlib import Path

import pytest

from cable import Cable
from harness import PLUGINS, Daq, wait_until

os.environ["DAQLING_MODULE_PATH"] = str(PLUGINS)
# Under nohup, or in the background of a script, these are ignored, and `daq` would inherit and honour that.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"In CI no test may be skipped: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _own_shared_memory():
    """Root gets a /dev/shm that the tests running beside this one do not see, so none clears up after another."""
    libc = ctypes.CDLL(None)
    new_mounts, recursive_and_private = 0x20000, 0x44000
    if libc.unshare(new_mounts) == 0 and libc.mount(None, b"/", None, ctypes.c_ulong(recursive_and_private), None) == 0:
        libc.mount(b"tmpfs", b"/dev/shm", b"tmpfs", ctypes.c_ulong(0), b"mode=1777")


def workspaces():
    return set(Path("/dev/shm").glob("daqling-*"))


def is_in_use(workspace):
    """Whether a live system, such as somebody else's on this machine, holds its lock."""
    try:
        return f":{(workspace / 'daqling.lock').stat().st_ino} " in Path("/proc/locks").read_text()
    except OSError:
        return not workspace.exists() or not os.access(workspace, os.R_OK)


@pytest.fixture
def daq(tmp_path, monkeypatch):
    """Every test that uses it also checks that no process, socket or shared memory is left."""
    monkeypatch.setenv("DAQLING_TEST", str(tmp_path))
    before = workspaces()
    caller = Daq(tmp_path)
    yield caller
    left = caller.processes()
    for pid in left:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    for process in caller.started:
        process.wait()
        process.stdout.close()
    assert left == {}
    wait_until(lambda: all(map(is_in_use, workspaces() - before)))  # Another test's may be half made.


@pytest.fixture
def cable():
    with contextlib.ExitStack() as stack:
        yield Cable(stack)
