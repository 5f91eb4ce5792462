"""ROOT: a directory for each module, with a TTree for each table, or a TH1D for each class and channel."""

from typing import Any

import awkward
import numpy as np
import uproot
from numpy.typing import NDArray
from uproot.writing.identify import to_TAxis, to_TH1x

from daqling.export.choice import Part
from daqling.export.job import ABOUT, Job
from daqling.export.tables import Table, batches_of, stretches_of, tables_of


def write(job: Job) -> None:
    # Given a name, uproot would take parts of it for a protocol or an object.
    with job.path.open("r+b") as sink, uproot.recreate(sink, compression=uproot.ZSTD(1)) as file:
        for part in job.parts:
            if part.content == "histograms":
                _write_histogram(file, job, part)
                continue
            directory = file.mkdir(part.name)
            trees = {table.name: _make_tree(directory, table) for table in tables_of(part)}
            for table, rows, lists in batches_of(job, part):
                columns = {name: rows[name] for name in table.row.names or ()}
                jagged = {name: awkward.unflatten(each.values, each.lengths) for name, each in lists.items()}
                trees[table.name].extend(columns | jagged)
        file[ABOUT] = job.about()


def _make_tree(directory: uproot.WritableDirectory, table: Table) -> uproot.WritableTree:
    branches: dict[str, Any] = {name: table.row[name] for name in table.row.names or ()}
    return directory.mktree(table.name, branches | {name: f"var * {item.name}" for name, item in table.lists.items()})


def _write_histogram(file: uproot.WritableDirectory, job: Job, part: Part) -> None:
    """One object cannot pass 1 GB, and a table can."""
    snapshot = job.snapshot(part)
    if snapshot is None:
        return
    _, classes, bins = snapshot.shape
    details = job.stream(part).get("details") or {}
    low, high = map(float, details.get("range", (0, bins)))
    axis = to_TAxis("xaxis", details.get("label", ""), bins, low, high)
    centres = low + (np.arange(bins) + 0.5) * (high - low) / bins
    directories = [file.mkdir(f"{part.name}/class{number}") for number in range(classes)]
    for first, counts in stretches_of(job, part, snapshot):
        for number, directory in enumerate(directories):
            directory.update(
                (f"channel{channel}", _spectrum(f"channel {channel}, class {number}", each, axis, centres))
                for channel, each in enumerate(counts[:, number], first)
            )
        job.count(part, "histogram", int(np.count_nonzero(counts)))


def _spectrum(title: str, counts: NDArray[np.uint32], axis: object, centres: NDArray[np.float64]) -> object:
    cells = np.zeros(len(counts) + 2)  # With underflow and overflow.
    cells[1:-1] = counts
    entries, weighted = float(cells.sum()), cells[1:-1] * centres
    moments = float(weighted.sum()), float((weighted * centres).sum())
    return to_TH1x(None, title, cells, entries, entries, entries, *moments, np.empty(0), axis)
