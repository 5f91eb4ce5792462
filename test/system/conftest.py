import contextlib
import os
import signal
from pathlib import Path

import pytest

from cable import Cable
from harness import PLUGINS, Daq

os.environ["DAQLING_MODULE_PATH"] = str(PLUGINS)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"In CI no test may be skipped: {report.longrepr[2]}"
    return report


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
    assert [workspace for workspace in workspaces() - before if not is_in_use(workspace)] == []


@pytest.fixture
def cable():
    with contextlib.ExitStack() as stack:
        yield Cable(stack)
