"""What is read from Supervisor's logs."""

import contextlib
import shlex
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from daqling.launcher import Supervisor
from daqling.processes import endings_under
from harness import DEADLINE, frozen, wait_until


@pytest.fixture
def supervise():
    """Starts a shell script as the process "one"."""
    folder = Path(tempfile.mkdtemp())  # The path of a socket must be short.
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, folder)

        def start(script, restartable=()):
            supervisor = Supervisor(folder, {"one": ["sh", "-c", script]}, restartable)
            cleanup.callback(supervisor.close)
            return supervisor

        yield start


def test_last_words_outlive_the_rotation_of_their_log(supervise):
    supervisor = supervise("echo first words; head -c 262132 /dev/zero | tr '\\0' x; exit 7")
    wait_until(
        lambda: supervisor.cause_of_death("one") == "exit status 7" and len(supervisor.output("one")) == 256 << 10
    )
    assert supervisor.output("one").startswith("first words\n")


def test_the_death_of_a_process_that_was_restarted_is_told_once(supervise, tmp_path):
    mark = shlex.quote(str(tmp_path / "has died"))
    supervisor = supervise(f"mkdir {mark} && exit 7; echo alive; exec sleep 600", ["one"])
    wait_until(lambda: "alive" in supervisor.output("one"))
    assert [endings_under(supervisor, ["one"], True)["one"].cause for _ in range(2)] == ["exit status 7", None]


def test_a_frozen_supervisor_is_not_waited_for_once_for_each_process(supervise):
    supervisor = supervise("exit 7")
    wait_until(lambda: supervisor.cause_of_death("one"))
    names = ["one", *(f"other{number}" for number in range(100))]
    with ThreadPoolExecutor() as pool, frozen(supervisor.pid):
        endings = pool.submit(endings_under, supervisor, names, True).result(DEADLINE)
    assert [ending.cause for ending in endings.values()] == ["exit status 7", *[None] * 100]
