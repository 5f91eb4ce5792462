"""Runs Supervisor so that it cannot outlive its controller. It is run as a script, and needs nothing of the package.

Arguments: the controller's process id, and the system's workspace, which holds supervisord.conf.
"""

import ctypes
import os
import shutil
import signal
import sys

from supervisor import supervisord

_PR_SET_PDEATHSIG = 1


def main(controller: int, workspace: str) -> None:
    # At this signal Supervisor stops the nodes, and they close their files.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    try:
        if os.getppid() == controller:
            supervisord.main(["--configuration", f"{workspace}/supervisord.conf"])
    finally:
        if os.getppid() != controller:
            shutil.rmtree(workspace, ignore_errors=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
