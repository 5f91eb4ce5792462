"""An HDF5 file whose failures are plain `OSError`s."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import h5py


@contextlib.contextmanager
def create(path: Path) -> Iterator[h5py.File]:
    # Nobody else knows the file yet, and network file systems may refuse the lock.
    # Without a cache of chunks, a write fails where it is made, and not in a destructor.
    file = h5py.File(path, "w", locking=False, rdcc_nbytes=0)
    try:
        try:
            yield file
        except BaseException:
            with contextlib.suppress(Exception):
                file.close()
            raise
        file.close()
    except (RuntimeError, ValueError) as error:
        if number := re.search(r"errno = (\d+)", str(error)):
            raise OSError(int(number[1]), str(error)) from error
        raise
