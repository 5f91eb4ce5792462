"""Parquet: one table, with a row group for each batch."""

import pyarrow
import pyarrow.parquet

from daqling.export.job import ABOUT, Job
from daqling.export.tables import Lists, batches_of, tables_of


def write(job: Job) -> None:
    (part,) = job.parts
    (table,) = tables_of(part)
    numbers = list(table.row.names or ())
    types = {name: pyarrow.from_numpy_dtype(table.row[name]) for name in numbers} | {
        name: pyarrow.large_binary() if name == "payload" else pyarrow.list_(pyarrow.from_numpy_dtype(item))
        for name, item in table.lists.items()
    }
    schema = pyarrow.schema(types)
    options = {"compression": "zstd", "use_dictionary": numbers, "write_statistics": numbers}
    with job.path.open("wb") as sink, pyarrow.parquet.ParquetWriter(sink, schema, **options) as file:
        for _, rows, lists in batches_of(job, part):
            columns = [*(rows[name] for name in numbers), *(_column(lists[name], types[name]) for name in lists)]
            file.write_table(pyarrow.table(columns, schema=schema))
        file.add_key_value_metadata({ABOUT: job.about()})


def _column(lists: Lists, kind: pyarrow.DataType) -> pyarrow.Array:
    if pyarrow.types.is_list(kind):
        return pyarrow.ListArray.from_arrays(lists.offsets, lists.values)
    buffers = [None, pyarrow.py_buffer(lists.offsets), pyarrow.py_buffer(lists.values)]
    return pyarrow.Array.from_buffers(kind, len(lists.lengths), buffers)
