"""Run files written from docs/run-files.md alone, in layouts that a test picks."""

import json
import struct

BLOCK = 4096
DESCRIPTION, RECORDS, INDEX, END = 1, 2, 3, 4


def _table_entry(value):
    for _ in range(8):
        value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value


TABLE = [_table_entry(value) for value in range(256)]


def crc32c(data):
    state = 0xFFFFFFFF
    for byte in data:
        state = TABLE[(state ^ byte) & 255] ^ state >> 8
    return state ^ 0xFFFFFFFF


def chunks_of(data):
    """The type, the offset, and the range of the data of each chunk of a sound file."""
    offset = 0
    while offset < len(data):
        kind, _, _, start, length = struct.unpack_from("<HIQII", data, offset + 10)
        yield kind, offset, range(offset + start, offset + start + length)
        offset = -(-(offset + start + length) // BLOCK) * BLOCK


def event(number, time):
    """Records as (kind, flags, sequence, timestamp, payload). The opening's time is provisional."""
    return [
        (130, 0, number, time + 5, struct.pack("<QQQ", time, time + 10, number)),
        (1, 0, number, time + 7, bytes(16)),
        (131, 0, number, time, b""),
    ]


def write_file(path, description, records, per_chunk):
    file, index = bytearray(), bytearray()

    def append(kind, data, last_index=0, contents=(2**64 - 1, 0, 0, 0, 0, 0)):
        fields = (b"DAQLING\n", 1, kind, 0, len(file), 96, len(data), last_index, *contents, 0, crc32c(data))
        header = struct.pack("<8sHHIQIIQQQQQIIQI", *fields)
        header += struct.pack("<I", crc32c(header))
        file.extend(header + data + bytes(-(96 + len(data)) % BLOCK))
        return header

    append(DESCRIPTION, json.dumps(description).encode())
    for at in range(0, len(records), per_chunk):
        some = records[at : at + per_chunk]
        times = [time for kind, _, _, time, _ in some if kind in (1, 131)]
        opened = [number for kind, _, number, _, _ in some if kind == 130]
        sizes = [len(payload) for kind, _, _, _, payload in some if kind == 1]
        extent = (min(times, default=2**64 - 1), max(times, default=0))
        data = b"".join(struct.pack("<IHHIIQQ", len(p), k, f, 0, 0, n, t) + p for k, f, n, t, p in some)
        index += append(RECORDS, data, 0, (*extent, min(opened, default=0), sum(sizes), len(sizes), len(opened)))
    index_offset = len(file)
    append(INDEX, index)
    append(END, b"", index_offset)
    path.write_bytes(file)
