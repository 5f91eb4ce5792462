"""Clearing up after a dead controller. What it does to real systems is in test_up.py and test_lost_hosts.py."""

import fcntl
import threading

from daqling.undertaker import clear_up


def test_it_waits_for_a_node_that_has_lost_its_command_line_but_not_yet_its_lock(tmp_path):
    workspace = tmp_path / "daqling-abcdef"
    workspace.mkdir()
    with (workspace / "daqling.lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX, 1, 1)
        node = threading.Timer(0.3, lock.close)
        node.start()
        clear_up(workspace)
        node.join()
    assert not workspace.exists()
