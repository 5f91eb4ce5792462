"""Runs a function in a process that outlives this one, its terminal and its session."""

import contextlib
import json
import os
import signal
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from daqling import _core

Work = Callable[[Callable[[], None]], None]


def run_detached(work: Work, errors: Path) -> int:
    """Returns the process id once `work` has called its argument. What it raises before that is raised here.

    The process appends its standard error to `errors`. This one must not have started a thread.
    """
    with errors.open("ab") as error_file:
        reading, writing = os.pipe()
        pid = os.fork()
        if pid == 0:
            os.close(reading)
            _be_child(work, writing, error_file.fileno())
    os.close(writing)
    try:
        with os.fdopen(reading, "rb") as pipe:
            word = json.loads(pipe.readline() or "null")
    except KeyboardInterrupt:
        os.kill(pid, signal.SIGTERM)
        os.waitpid(pid, 0)
        raise
    if word == "ready":
        return pid
    os.waitpid(pid, 0)
    if word is None:
        raise _core.Error(f"The controller ended before it was ready. {errors} may say why.")
    raise (_core.TopologyError if word["is_wrong"] else _core.Error)(word["error"])


def _be_child(work: Work, pipe: int, errors: int) -> NoReturn:
    def tell(word: object) -> None:
        os.write(pipe, json.dumps(word).encode() + b"\n")

    try:
        os.setsid()
        nothing = os.open(os.devnull, os.O_RDWR)
        for source, standard in ((nothing, 0), (nothing, 1), (errors, 2)):
            os.dup2(source, standard)
        # Whoever has passed on a pipe or a lock must not have to wait for this process.
        for descriptor in (int(entry.name) for entry in list(Path("/proc/self/fd").iterdir())):
            with contextlib.suppress(OSError):
                if descriptor > 2 and os.get_inheritable(descriptor):
                    os.close(descriptor)
        work(lambda: tell("ready"))
    except (_core.Error, OSError) as error:
        try:
            tell({"error": str(error), "is_wrong": isinstance(error, _core.TopologyError)})
        except OSError:
            traceback.print_exception(error)
    except BaseException:
        traceback.print_exc()
    else:
        os._exit(0)
    finally:
        os._exit(1)
