"""An HDF5 file whose failures are plain `OSError`s."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import h5py


@contextlib.contextmanager
def create(path: Path) -> Iterator[h5py.File]:
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_libver_bounds(h5py.h5f.LIBVER_EARLIEST, h5py.h5f.LIBVER_V110)
    # Nobody else knows the file yet, and network file systems may refuse the lock.
    access.set_file_locking(False, True)
    # What waits in these buffers is written by a destructor, where a failure is passed over and then ends in a crash.
    access.set_sieve_buf_size(0)
    access.set_cache(0, 0, 0, 0)
    try:
        file = h5py.File(h5py.h5f.create(os.fsencode(path), h5py.h5f.ACC_TRUNC, fapl=access))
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
