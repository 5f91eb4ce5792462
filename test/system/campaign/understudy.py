"""`daq`, forked from this process. Its imports would otherwise be a fifth of what a trial costs."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import daqling.cli.run
import daqling.cli.up

_FORKING = multiprocessing.get_context("fork")


class Understudy:
    """It must be made before this process has threads. It waits unseen until it is told what to do."""

    def __init__(self, folder):
        self._cue = _FORKING.SimpleQueue()
        self._process = _FORKING.Process(target=self._play, args=(folder,))
        self._process.start()

    def begin(self, *arguments):
        self._cue.put(arguments)

    @property
    def status(self):
        """None until it has ended."""
        return self._process.exitcode

    def _play(self, folder):
        sys.argv = ["daq", *self._cue.get()]
        Path("/proc/self/comm").write_text("daq")
        os.chdir(folder)
        os.environ["TMPDIR"] = tempfile.tempdir = str(folder / "tmp")
        with (folder / "daq.out").open("a") as output:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(output.fileno(), stream.fileno())
        daqling.cli.main()
