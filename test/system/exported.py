"""Reads exports back with their own libraries, by docs/export.md, and says what `daqling.open` has for each table.

A table is a dictionary of columns, each a list of Python's own numbers, lists or bytes.
"""

import csv
import json
import struct

import h5py
import numpy as np
import pyarrow.parquet
import uproot

import daqling

HIT = daqling.HIT_DTYPE.names
FRAGMENT = ("source", "sequence", "timestamp", "span", "flags", "payload")
EVENT = ("number", "timestamp", "fragments", "complete", "cut", "window_begin", "window_end", "fired")
CELL = ("channel", "class", "bin", "count")
LISTS = ("missing", "reasons", "payload")


def _table(names, rows):
    rows = list(rows)
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}


def _fragment(record):
    return record.source, record.sequence, record.timestamp, record.span, record.flags, bytes(record.payload)


def cells(counts):
    return _table(CELL, ((*where, int(counts[tuple(where)])) for where in np.argwhere(counts).tolist()))


def tables_in(run):
    tables = {}
    for module, stream in run.streams.items():
        match stream["content"]:
            case "hits":
                tables[f"{module}/hits"] = _table(HIT, run.hits(module).tolist())
            case "fragments":
                tables[f"{module}/fragments"] = _table(FRAGMENT, map(_fragment, run.records(module)))
            case "histograms":
                tables[f"{module}/histogram"] = cells(run.histogram(module))
            case "events" | "answers":
                events = list(run.events(module))
                rows = (
                    (e.number, e.timestamp, len(e.fragments), e.complete, e.cut, *e.window, e.fired) for e in events
                )
                tables[f"{module}/events"] = _table(EVENT, rows) | {
                    "missing": [event.missing for event in events],
                    "reasons": [[event.reasons[source] for source in event.missing] for event in events],
                }
                rows = ((event.number, *_fragment(each)) for event in events for each in event.fragments)
                tables[f"{module}/fragments"] = _table(("event", *FRAGMENT), rows)
                rows = ((event.number, *hit) for event in events for hit in event.hits.tolist())
                tables[f"{module}/event_hits"] = _table(("event", *HIT), rows)
    return tables


def read_hdf5(path):
    tables = {}
    with h5py.File(path) as file:
        for module, group in file.items():
            for name in set(group) - set(LISTS):
                rows = group[name][:]
                if name == "histogram":
                    tables[f"{module}/{name}"] = cells(rows)
                    continue
                table = tables[f"{module}/{name}"] = {column: rows[column].tolist() for column in rows.dtype.names}
                for column in (each for each in LISTS if f"{each}_begin" in table):
                    values = group[column][:].tobytes() if column == "payload" else group[column][:].tolist()
                    ends = zip(table.pop(f"{column}_begin"), table.pop(f"{column}_end"), strict=True)
                    table[column] = [values[begin:end] for begin, end in ends]
    return tables


def read_root(path):
    tables = {}
    with path.open("rb") as source, uproot.open(source) as file:
        for name in file.keys(filter_classname="TTree", cycle=False):
            columns = file[name].arrays(library="np")
            tables[name] = {
                column: [each.tobytes() if column == "payload" else each.tolist() for each in values]
                for column, values in columns.items()
                if column.removeprefix("n") not in LISTS or column in LISTS
            }
        for module in (name.removesuffix("/class0") for name in file.keys(filter_name="*/class0", cycle=False)):
            classes = [file[f"{module}/class{number}"] for number in range(len(file[module].keys(recursive=False)))]
            counts = [[each[f"channel{number}"].values() for each in classes] for number in range(len(classes[0]))]
            tables[f"{module}/histogram"] = cells(np.array(counts))
    return tables


def read_parquet(path):
    return pyarrow.parquet.read_table(path).to_pydict()


def read_csv(path):
    def parse(column, text):
        if column == "payload":
            return bytes.fromhex(text.removeprefix("0x"))
        return list(map(int, text.split())) if column in LISTS else int(text)

    with path.open(newline="") as file:
        names, *rows = csv.reader(file)
    names = CELL if names == ["Channel", "Histo", "Energy", "Freq"] else names
    return _table(names, ([parse(*each) for each in zip(names, row, strict=True)] for row in rows))


def about(path):
    if path.suffix == ".root":
        with uproot.open(path) as file:
            return json.loads(str(file["daqling.json"]))
    if path.suffix == ".parquet":
        return json.loads(pyarrow.parquet.read_metadata(path).metadata[b"daqling.json"])
    with h5py.File(path) as file:
        return json.loads(file.attrs["daqling.json"])


def assert_all_formats_agree(run, folder):
    """Returns the tables."""
    expected = tables_in(run)
    counts = {name: len(next(iter(table.values()))) for name, table in expected.items()}
    for suffix, read in (("h5", read_hdf5), ("root", read_root)):
        exported = run.export(folder / f"all.{suffix}")
        assert read(exported.path) == expected, suffix
        assert exported.counts == counts
    for suffix, read in (("parquet", read_parquet), ("csv", read_csv)):
        for name, table in expected.items():
            module, what = name.split("/")
            assert read(run.export(folder / f"one.{suffix}", modules=module, what=what, force=True).path) == table, name
    return expected


DUNE_FRAGMENT = struct.Struct("<2I5Q3I4HI")


def read_dune(path):
    """Finds the data by the attributes, as DUNE's reader does: each record's header, and its fragments by SourceID."""

    def entries(owner, name):
        return json.loads(owner.attrs[name])["map_entries"]

    def by_source(group, key):
        pairs = ((each, entry[key]) for entry in entries(group, f"{key}_source_id_map") for each in entry["sourceids"])
        return {(source["subsys"], source["id"]): value for source, value in pairs}

    records, size = [], 0
    with h5py.File(path) as file:
        for name, group in file.items():
            data = {}
            for entry in entries(group, "source_id_path_map"):
                dataset = file[entry["path"]]
                assert (dataset.dtype, dataset.shape[1], dataset.chunks) == (np.int8, 1, None)
                data[entry["subsys"], entry["id"]] = dataset[:].tobytes()
                size += dataset.size
            assert len(data) == len(group["RawData"])
            packed = data.pop(tuple(json.loads(group.attrs["record_header_source_id"]).values()))
            header = struct.unpack_from("<2I3Q2IQ2HI2HI", packed)
            assert (header[:2], header[4], header[8:]) == ((0x33334444, 4), len(data), (0, 0, 2**32 - 1, 2, 4, 0))
            assert name == f"TriggerRecord{header[2]:06}.0000"
            fragments = {source: (DUNE_FRAGMENT.unpack_from(each), each[72:]) for source, each in data.items()}
            requests = [(2, 2**32 - 1, 2, *source, *fields[5:7]) for source, (fields, _) in fragments.items()]
            assert list(struct.iter_unpack("<2I2HI2Q", packed[64:])) == requests
            assert by_source(group, "fragment_type") == {source: each[0][9] for source, each in fragments.items()}
            assert by_source(group, "subdetector") == {source: each[0][11] for source, each in fragments.items()}
            for source, (fields, payload) in fragments.items():
                assert fields[:5] == (0x11112222, 5, 72 + len(payload), *header[2:4])
                assert (fields[7], fields[12:]) == (header[5], (2, *source))
            records.append((header, fragments))
        assert file.attrs["recorded_size"] == size
    return sorted(records, key=lambda record: record[0][2])


def assert_dune_agrees(run, folder):
    records = read_dune(run.export(folder / "events.dune.h5").path)
    for event, (header, fragments) in zip(run.events(), records, strict=True):
        assert header[2:4] + header[5:8] == (
            event.number,
            event.timestamp,
            run.report["run"],
            not event.complete,
            event.fired,
        )
        payloads = dict.fromkeys(event.missing, b"")
        for fragment in event.fragments:
            payloads[fragment.source] = payloads.get(fragment.source, b"") + fragment.payload
        assert {source: each[1] for (subsystem, source), each in fragments.items() if subsystem == 1} == payloads
        hits = []
        for (subsystem, source), (fields, payload) in fragments.items():
            assert fields[5:7] == event.window
            if subsystem == 1:
                assert fields[8] == (1 if not payload else 2 if source in event.missing else 0)
                continue
            assert (subsystem, fields[9]) == (3, 6)
            for version, start, peak, over, channel, integral, adc, *_ in struct.iter_unpack(
                "<H6x3QiIHHiiH2x", payload
            ):
                hits.append((version, start, source, channel, over / 32, (peak - start) / 32, adc, integral))
        assert sorted(hits) == [(1, *hit[:-1]) for hit in event.hits.tolist()]
    return records
