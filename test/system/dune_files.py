"""Files in DUNE's layouts, written with h5py and struct alone."""

import json
import struct
from dataclasses import dataclass

import h5py
import numpy as np

FRAME, SPAN = 7200, 2048


@dataclass
class Fragment:
    id: int
    window: tuple[int, int]
    payload: bytes
    type: int = 12
    errors: int = 0
    size: int | None = None
    version: int = 5

    def packed(self, trigger=0):
        size = 72 + len(self.payload) if self.size is None else self.size
        start = (0x11112222, self.version, size, trigger, self.window[0], *self.window)
        return struct.pack("<2I5Q3I4HI", *start, 1, self.errors, self.type, 0, 3, 2, 1, self.id) + self.payload


def read_out(frames, begin, end):
    """A trigger record of `frames`, which are by source and time: a fragment for each source, numbered from 100."""
    sources = sorted({source for source, _ in frames})
    inside = [(source, time) for source, time in sorted(frames) if time < end and time + SPAN > begin]
    return [
        Fragment(100 + index, (begin, end), b"".join(frames[key] for key in inside if key[0] == source))
        for index, source in enumerate(sources)
    ]


def column(data, dtype="int8"):
    return np.frombuffer(data, dtype).reshape(-1, 1)


def write_hdf5(path, records, *, kind="TriggerRecord", dtype="int8", record_errors=0, **storage):
    with h5py.File(path, "w") as file:
        file.attrs["filelayout_version"] = np.uint32(5)
        file.attrs["filelayout_params"] = json.dumps({"record_name_prefix": kind, "digits_for_record_number": 6})
        file.attrs["record_type"] = kind
        for number, fragments in enumerate(records):
            if kind == "TimeSlice":
                group = file.create_group(f"TimeSlice{number:06}/RawData")
                header = struct.pack("<2IQ2I2HI", 0x55556666, 2, number, 1, 0xFFFFFFFF, 2, 4, 0)
            else:
                group = file.create_group(f"TriggerRecord{number:06}.0000/RawData")
                start = (0x33334444, 4, number, 0, 0, 1, record_errors)
                header = struct.pack("<2I3Q2IQ2HI2HI", *start, 1, 0, 0, 0xFFFFFFFF, 2, 4, 0)
            group[f"TR_Builder_0x00000000_{kind}Header"] = column(header, dtype)
            for fragment in fragments:
                name = f"Detector_Readout_0x{fragment.id:08x}_{'WIBEth' if fragment.type == 12 else 'Unknown'}"
                group.create_dataset(name, data=column(fragment.packed(number), dtype), **storage)


def write_fragments(path, records):
    path.write_bytes(b"".join(each.packed(number) for number, fragments in enumerate(records) for each in fragments))
