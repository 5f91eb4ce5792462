"""HDF5: a group for each module, and in it a dataset for each table."""

from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from daqling.export.choice import Part
from daqling.export.hdf5_file import create
from daqling.export.job import ABOUT, Job
from daqling.export.tables import Batch, Table, batches_of, stretches_of, tables_of

_CHUNK_BYTES = 2**16


def write(job: Job) -> None:
    with create(job.path) as file:
        for part in job.parts:
            if part.content == "histograms":
                _write_histogram(file, job, part)
                continue
            group = file.create_group(part.name)
            group.attrs["clock_hz"] = float(job.stream(part)["clock_hz"])
            tables = {table.name: _Datasets(group, table) for table in tables_of(part)}
            for batch in batches_of(job, part):
                tables[batch.table.name].append(batch)
        file.attrs[ABOUT] = job.about()


class _Datasets:
    """A column of lists is a dataset of its own, in which each row has a stretch."""

    def __init__(self, group: h5py.Group, table: Table) -> None:
        ends = [(f"{name}_{end}", "<u8") for name in table.lists for end in ("begin", "end")]
        self._rows = _growing(group, table.name, np.dtype(table.row.descr + ends))
        self._lists = {name: _growing(group, name, item) for name, item in table.lists.items()}

    def append(self, batch: Batch) -> None:
        rows = batch.rows
        if batch.lists:
            rows = np.empty(len(rows), self._rows.dtype)
            rows[list(batch.rows.dtype.names or ())] = batch.rows
        for name, lists in batch.lists.items():
            offsets = lists.offsets + len(self._lists[name])
            rows[f"{name}_begin"], rows[f"{name}_end"] = offsets[:-1], offsets[1:]
            _append(self._lists[name], lists.values)
        _append(self._rows, rows)


def _growing(group: h5py.Group, name: str, item: np.dtype[Any]) -> h5py.Dataset:
    return group.create_dataset(name, (0,), item, maxshape=(None,), chunks=(_CHUNK_BYTES // item.itemsize,))


def _append(dataset: h5py.Dataset, values: NDArray[Any]) -> None:
    if len(values):
        dataset.resize((len(dataset) + len(values),))
        dataset[-len(values) :] = values


def _write_histogram(file: h5py.File, job: Job, part: Part) -> None:
    snapshot = job.snapshot(part)
    if snapshot is None:
        return
    channels, classes, bins = snapshot.shape
    cells = _CHUNK_BYTES // 4
    chunk = (min(channels, max(1, cells // (classes * bins))), min(classes, max(1, cells // bins)), min(bins, cells))
    dataset = file.create_dataset(
        f"{part.name}/histogram", snapshot.shape, "<u4", chunks=chunk, shuffle=True, compression=1
    )
    details = job.stream(part).get("details") or {}
    if "range" in details:
        dataset.attrs.update(range=np.array(details["range"], "<u8"), label=details["label"])
    dataset.attrs.update(snapshot=snapshot.number, final=snapshot.final, seconds=snapshot.seconds)
    for first, counts in stretches_of(job, part, snapshot):
        dataset[first : first + len(counts)] = counts
        job.count(part, "histogram", int(np.count_nonzero(counts)))
