"""DUNE's raw-data HDF5, file layout 5: a TriggerRecord for each event, and in it a Fragment for each source."""

import json
import struct
import time
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import h5py
import numpy as np

from daqling.export.hdf5_file import create
from daqling.export.hit_order import Hits
from daqling.export.job import ABOUT, Job
from daqling.export.tables import chosen_hits
from daqling.records import Event
from daqling.wib import TICKS_PER_SAMPLE

_RECORD_HEADER = struct.Struct("<2I3Q2IQ2HI8s")
_COMPONENT_REQUEST = struct.Struct("<2I8s2Q")
_FRAGMENT_HEADER = struct.Struct("<2I5Q3I2H8s")
_RECORD_MARKER, _RECORD_VERSION = 0x33334444, 4
_FRAGMENT_MARKER, _FRAGMENT_VERSION = 0x11112222, 5
_REQUEST_VERSION = _SOURCE_ID_VERSION = 2
_UNUSED = 0xFFFFFFFF
_DATA_NOT_FOUND, _INCOMPLETE = 1, 2
_TRIGGER_PRIMITIVE = np.dtype(
    [
        ("version", "<u2"),
        ("time_start", "<u8"),
        ("time_peak", "<u8"),
        ("time_over_threshold", "<u8"),
        ("channel", "<u4"),
        ("adc_integral", "<u4"),
        ("adc_peak", "<u2"),
        ("detid", "<u2"),
        ("type", "<i4"),
        ("algorithm", "<i4"),
        ("flag", "<u2"),
    ],
    align=True,
)
_LAYOUT = {
    "record_name_prefix": "TriggerRecord",
    "digits_for_record_number": 6,
    "digits_for_sequence_number": 4,
    "record_header_dataset_name": "TriggerRecordHeader",
    "raw_data_group_name": "RawData",
    "view_group_name": "Views",
    "path_param_list": [
        {
            "detector_group_type": "Detector_Readout",
            "detector_group_name": "TPC",
            "element_name_prefix": "Link",
            "digits_for_element_number": 5,
        }
    ],
}

_READOUT, _TRIGGER, _BUILDER = 1, 3, 4
_SUBSYSTEMS = {_READOUT: "Detector_Readout", _TRIGGER: "Trigger", _BUILDER: "TR_Builder"}
_UNKNOWN, _WIB, _PRIMITIVES, _WIBETH = 0, 2, 6, 12
_TYPES = {_UNKNOWN: "Unknown", _WIB: "WIB", _PRIMITIVES: "Trigger_Primitive", _WIBETH: "WIBEth"}
_TYPE_OF_FORMAT = {"wibeth": _WIBETH, "wib2": _WIB}
_DAQ_DETECTOR = 1


class _SourceId(NamedTuple):
    subsys: int
    id: int

    def pack(self) -> bytes:
        return struct.pack("<2HI", _SOURCE_ID_VERSION, *self)


class _Fragment(NamedTuple):
    source: _SourceId
    type: int
    detector: int
    error_bits: int
    payloads: list[memoryview]


class _Place(NamedTuple):
    detector: int = 0
    crate: int = 0
    slot: int = 0
    stream: int = 0

    @classmethod
    def of(cls, frame: memoryview, kind: int) -> "_Place":
        word = int.from_bytes(frame[:8], "little")
        slots, streams = (15, 255) if kind == _WIBETH else (7, 63)
        return cls(word >> 6 & 63, word >> 12 & 1023, word >> 22 & slots, word >> 26 & streams)

    @property
    def geo_id(self) -> int:
        return self.detector | self.crate << 16 | self.slot << 32 | self.stream << 48


def write(job: Job) -> None:
    (part,) = job.parts
    job.count(part, "events", 0)
    with create(job.path) as file:
        records = _Records(file, job)
        for event in job.events(part):
            records.add(event)
            job.count(part, "events", 1)
        records.describe_file()


class _Records:
    def __init__(self, file: h5py.File, job: Job) -> None:
        self._file = file
        self._job = job
        self._run = job.run_number or 0
        self._began = _milliseconds()
        self._bytes = 0
        self._places: dict[int, _Place] = {}
        self._has_unknown = False
        groups = job.stream(job.parts[0])["groups"]
        types = [_TYPE_OF_FORMAT.get(group["format"]["name"], _UNKNOWN) for group in groups]
        self._types = {source: kind for group, kind in zip(groups, types, strict=True) for source in group["sources"]}
        self._type_of_learnt = types[0] if len(set(types)) == 1 else _UNKNOWN

    def add(self, event: Event) -> None:
        fragments = [*self._readout(event), *self._primitives(event)]
        group = self._file.create_group(f"TriggerRecord{event.number:06}.0000")
        builder = _SourceId(_BUILDER, 0)
        header = _RECORD_HEADER.pack(
            *(_RECORD_MARKER, _RECORD_VERSION, event.number, event.timestamp, len(fragments), self._run),
            *(not event.complete, event.fired, 0, 0, _UNUSED, builder.pack()),
        )
        requests = [
            _COMPONENT_REQUEST.pack(_REQUEST_VERSION, _UNUSED, each.source.pack(), *event.window) for each in fragments
        ]
        paths = [self._store(group, builder, "TriggerRecordHeader", [header, *requests])]
        for each in fragments:
            size = _FRAGMENT_HEADER.size + sum(payload.nbytes for payload in each.payloads)
            header = _FRAGMENT_HEADER.pack(
                *(_FRAGMENT_MARKER, _FRAGMENT_VERSION, size, event.number, event.timestamp, *event.window, self._run),
                *(each.error_bits, each.type, 0, each.detector, each.source.pack()),
            )
            paths.append(self._store(group, each.source, _TYPES[each.type], [header, *each.payloads]))
        group.attrs.update(
            record_header_source_id=json.dumps(builder._asdict()),
            source_id_path_map=_map(paths),
            fragment_type_source_id_map=_map(_sources_by("fragment_type", "type", fragments)),
            subdetector_source_id_map=_map(_sources_by("subdetector", "detector", fragments)),
        )

    def describe_file(self) -> None:
        topology = self._job.run.topology
        is_emulated = any(module.get("type") == "emulator" for module in topology["modules"].values())
        self._file.attrs.update(
            {
                "filelayout_version": np.uint32(5),
                "filelayout_params": json.dumps(_LAYOUT),
                "record_type": _LAYOUT["record_name_prefix"],
                "run_number": np.uint32(self._run),
                "file_index": np.uint64(0),
                "recorded_size": np.uint64(self._bytes),
                "application_name": "daqling-core",
                "creation_timestamp": self._began,
                "closing_timestamp": _milliseconds(),
                "source_id_geo_id_map": _map(
                    {**_SourceId(_READOUT, source)._asdict(), "geoids": [place.geo_id]}
                    for source, place in sorted(self._places.items())
                ),
                "operational_environment": topology.get("name", ""),
                "offline_data_stream": "",
                "run_was_for_test_purposes": json.dumps(is_emulated),
                ABOUT: self._job.about(),
            }
        )
        if self._has_unknown:
            self._job.notes.append('Packets other than wibeth and wib2 have the type "Unknown" in DUNE\'s layout.')

    def _readout(self, event: Event) -> Iterator[_Fragment]:
        """A source that gave nothing has a Fragment that says so."""
        wanted = self._job.request.sources
        by_source: dict[int, list[memoryview]] = {each: [] for each in event.reasons if not wanted or each in wanted}
        for fragment in event.fragments:
            by_source.setdefault(fragment.source, []).append(fragment.payload)
        for source, payloads in sorted(by_source.items()):
            kind = self._types.get(source, self._type_of_learnt)
            self._has_unknown |= kind == _UNKNOWN
            if kind != _UNKNOWN and payloads and source not in self._places:
                self._places[source] = _Place.of(payloads[0], kind)
            error_bits = _DATA_NOT_FOUND if not payloads else _INCOMPLETE if source in event.reasons else 0
            yield _Fragment(_SourceId(_READOUT, source), kind, self._detector(source), error_bits, payloads)

    def _primitives(self, event: Event) -> Iterator[_Fragment]:
        """Source by source, as without a channel map each counts its channels from 0."""
        if event.hit_records:
            hits = chosen_hits(self._job, event)
            for source in np.unique(hits["source"]).tolist():
                payload = _as_primitives(hits[hits["source"] == source], self._detector(source))
                yield _Fragment(_SourceId(_TRIGGER, source), _PRIMITIVES, _DAQ_DETECTOR, 0, [payload])

    def _detector(self, source: int) -> int:
        return self._places.get(source, _Place()).detector

    def _store(
        self, group: h5py.Group, source: _SourceId, kind: str, pieces: Iterable[bytes | memoryview]
    ) -> dict[str, Any]:
        """Returns its entry in the map of paths."""
        data = np.frombuffer(b"".join(pieces), np.int8).reshape(-1, 1)
        dataset = group.create_dataset(f"RawData/{_SUBSYSTEMS[source.subsys]}_0x{source.id:08x}_{kind}", data=data)
        self._bytes += len(data)
        return {**source._asdict(), "path": dataset.name}


def _as_primitives(hits: Hits, detector: int) -> memoryview:
    """In version 1, which goes with this layout."""
    primitives = np.zeros(len(hits), _TRIGGER_PRIMITIVE)
    primitives["version"] = 1
    primitives["type"] = 1  # Of a TPC.
    primitives["detid"] = detector
    for name in ("time_start", "channel", "adc_integral", "adc_peak"):
        primitives[name] = hits[name]
    primitives["time_peak"] = hits["time_start"] + hits["samples_to_peak"].astype(np.uint64) * TICKS_PER_SAMPLE
    primitives["time_over_threshold"] = hits["samples_over"].astype(np.uint64) * TICKS_PER_SAMPLE
    return primitives.view(np.uint8).data


def _sources_by(key: str, field: str, fragments: list[_Fragment]) -> Iterator[dict[str, Any]]:
    for value, same in groupby(sorted(fragments, key=attrgetter(field)), attrgetter(field)):
        yield {key: value, "sourceids": [each.source._asdict() for each in same]}


def _map(entries: Iterable[dict[str, Any]]) -> str:
    return json.dumps({"map_entries": list(entries)})


def _milliseconds() -> str:
    return str(time.time_ns() // 10**6)
