"""What `daq tap` shows of a record, a hit, a decision or an event."""

import struct
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from daqling._core import format_size
from daqling.records import HIT_DTYPE, Event, Flag, Kind, Record, hits_in

_BYTES_SHOWN = 16
_SOURCES_SHOWN = 8

Json = dict[str, Any]


class Item(NamedTuple):
    """Each form is made only if it is asked for."""

    fields: Callable[[], Json]
    line: Callable[[], str]
    payloads: list[memoryview]


def _flags(record: Record) -> list[str]:
    return [str(flag.name).lower() for flag in Flag if record.flags & flag]


def _record_fields(record: Record) -> Json:
    return {
        "kind": next((kind.name.lower() for kind in Kind if kind == record.kind), record.kind),
        "source": record.source,
        "sequence": record.sequence,
        "timestamp": record.timestamp,
        "span": record.span,
        "flags": _flags(record),
        "size": len(record.payload),
        "payload": record.payload.hex(),
    }


def _record_line(record: Record) -> str:
    start = record.payload[:_BYTES_SHOWN].hex(" ") + (" ..." if len(record.payload) > _BYTES_SHOWN else "")
    words = [f"source {record.source}", f"sequence {record.sequence}", f"time {record.timestamp}"]
    return "  ".join([*words, f"{len(record.payload)} bytes", *_flags(record), start])


def _hit_item(hit: Json, payload: memoryview) -> Item:
    line = "time {time_start}  source {source}  channel {channel}  samples {samples_over}  peak {adc_peak}"
    return Item(lambda: {"kind": "hit", **hit}, lambda: (line + "  integral {adc_integral}").format_map(hit), [payload])


def _decision_item(record: Record) -> Item:
    begin, end, fired = struct.unpack_from("<QQQ", bytes(record.payload).ljust(24, b"\0"))
    fields = {"number": record.sequence, "timestamp": record.timestamp, "window": [begin, end], "fired": fired}
    line = f"decision {record.sequence}  time {record.timestamp}  window {begin} to {end}"
    return Item(
        lambda: {"kind": "decision", **fields},
        lambda: line + (f"  fired {fired:#b}" if fired else ""),
        [record.payload],
    )


def items_of_record(record: Record, sources: Collection[int]) -> Iterator[Item]:
    """Without `sources`, of all."""
    if record.kind == Kind.HITS:
        size = 32
        for payload in (record.payload[at : at + size] for at in range(0, len(record.payload), size)):
            hits = hits_in(payload)
            hit = dict(zip(hits.dtype.names or (), hits[0].item(), strict=True))
            if not sources or hit["source"] in sources:
                yield _hit_item(hit, payload)
    elif record.kind == Kind.DECISION:
        yield _decision_item(record)
    elif not sources or record.source in sources:
        yield Item(lambda: _record_fields(record), lambda: _record_line(record), [record.payload])


def item_of_event(event: Event, sources: Collection[int]) -> Item:
    """With only the fragments and hits of `sources`, if there are any."""
    fragments = [record for record in event.fragments if not sources or record.source in sources]
    hits = [hit for hit in event.hits.tolist() if not sources or hit[1] in sources]
    missing = {source: reason.name.lower() for source, reason in event.reasons.items()}

    def fields() -> Json:
        return {
            "kind": "event",
            "number": event.number,
            "timestamp": event.timestamp,
            "window": event.window,
            "complete": event.complete,
            "cut": event.cut,
            "missing": missing,
            "fired": event.fired,
            "fragments": [_record_fields(record) for record in fragments],
            "hits": [dict(zip(HIT_DTYPE.names or (), hit, strict=True)) for hit in hits],
        }

    def line() -> str:
        size = format_size(sum(len(record.payload) for record in fragments))
        text = f"event {event.number}  time {event.timestamp}  {len(fragments)} fragments"
        text += f" of {len({record.source for record in fragments})} sources, {size}"
        text += f"  {len(hits)} hits" if hits else ""
        if event.complete:
            return f"{text}  complete"
        named = ", ".join(f"{source} ({why})" for source, why in list(missing.items())[:_SOURCES_SHOWN])
        more = f" and {len(missing) - _SOURCES_SHOWN} more" if len(missing) > _SOURCES_SHOWN else ""
        return f"{text}  {'cut' if event.cut else 'incomplete'}" + (f", without {named}{more}" if missing else "")

    return Item(fields, line, [record.payload for record in fragments])
