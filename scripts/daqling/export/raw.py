"""A flat file: the packets end to end, as `file_reader` plays them."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from daqling.export.job import Job
from daqling.records import Event, Flag, Kind, Record

_REMEMBERED = 2**16
_MALFORMED = int(Flag.MALFORMED)


def write(job: Job) -> None:
    (part,) = job.parts
    packets = _each_once(job.events(part)) if part.has_events else job.records(part, Kind.FRAGMENT)
    written = spoiled = 0
    sources = set()
    with job.path.open("wb", buffering=2**20) as file:
        for packet in packets:
            if packet.flags & _MALFORMED:  # Behind a packet that is cut short, no other could be found.
                spoiled += 1
                continue
            file.write(packet.payload)
            sources.add(packet.source)
            written += 1
    job.count(part, "fragments", written)

    if spoiled:
        job.notes.append(f"{spoiled:,} packets that the emulator had spoiled are left out.")
    groups = job.stream(part)["groups"]
    formats = [group["format"] for group in groups if len(groups) == 1 or sources.intersection(group["sources"])]
    if any(each != formats[0] for each in formats):
        job.notes.append("The packets have several formats, and file_reader takes one. --source ID exports a part.")
    elif len(sources) > 1 and any(each.get("source", "sender") == "sender" for each in formats):
        job.notes.append(f"These packets do not tell which of {len(sources)} sources sent them. --source ID takes one.")


def _each_once(events: Iterable[Event]) -> Iterator[Record]:
    """Windows may overlap. Within an event, the sources are merged by time, and each keeps its own order."""
    older: set[tuple[int, int, int]] = set()
    newer: set[tuple[int, int, int]] = set()
    for event in events:
        if len(newer) > _REMEMBERED:
            older, newer = newer, set()
        by_source = [list(fragments) for _, fragments in groupby(event.fragments, attrgetter("source"))]
        for fragment in heapq.merge(*by_source, key=attrgetter("timestamp")):
            key = fragment.source, fragment.sequence, fragment.timestamp
            if key not in newer and key not in older:
                yield fragment
            newer.add(key)
