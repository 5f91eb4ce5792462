"""CSV: one table, with a line of headings. No value needs quotes."""

from itertools import pairwise

import numpy as np
import pyarrow
import pyarrow.csv

from daqling.export.job import Job
from daqling.export.tables import Lists, batches_of, tables_of

_DQDK_HEADINGS = ["Channel", "Histo", "Energy", "Freq"]


def write(job: Job) -> None:
    (part,) = job.parts
    (table,) = tables_of(part)
    numbers = table.row.names or ()
    headings = _DQDK_HEADINGS if table.name == "histogram" else [*numbers, *table.lists]
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with job.path.open("wb") as file:
        file.write(",".join(headings).encode() + b"\n")
        for _, rows, lists in batches_of(job, part):
            columns = [rows[name].view(np.uint8) if table.row[name].kind == "b" else rows[name] for name in numbers]
            texts = [_as_text(name, each) for name, each in lists.items()]
            pyarrow.csv.write_csv(pyarrow.table([*columns, *texts], headings), file, options)


def _as_text(name: str, lists: Lists) -> list[str]:
    stretches = pairwise(lists.offsets.tolist())
    if name == "payload":  # Without its prefix, 1e05 would be read as a number.
        return [f"0x{lists.values.data[begin:end].hex()}" for begin, end in stretches]
    words = list(map(str, lists.values.tolist()))
    return [" ".join(words[begin:end]) for begin, end in stretches]
