"""`python -m daqling.node` takes the place of `daq-node` for a process with modules in Python."""

import os
import sys

from daqling import _core

if __name__ == "__main__":
    # A thread that a module has left running must not keep the process. Its output is unbuffered.
    os._exit(_core.run_node([os.fsencode(argument) for argument in sys.argv[1:]]))
