"""Prints all that runs/ holds. Payloads and arrays are given as checksums."""

import zlib

import numpy as np

import daqling
from daqling.run_list import RunList


def crc(data):
    return f"{zlib.crc32(data):08x}"


def show(record):
    header = (record.source, record.sequence, record.timestamp, record.span, int(record.flags))
    return f"{daqling.Kind(record.kind).name} {header} {len(record.payload)} {crc(record.payload)}"


run = daqling.open("runs/run000001", skip_damage=False)
print(run.report["run"], run.report["status"], run.report["problems"], run.damage, run.topology["name"])
for module, stream in sorted(run.streams.items()):
    groups = [(group["format"]["name"], group["sources"]) for group in stream["groups"]]
    print(module, stream["content"], float(stream["clock_hz"]), groups)
for module in ("wib", "boards", "trigger"):
    print(*map(show, run.records(module)), sep="\n")
for module in ("builder", "joiner"):
    for event in run.events(module):
        reasons = {source: daqling.Absence(reason).name for source, reason in event.reasons.items()}
        print(module, event.number, event.timestamp, event.window, event.fired, event.complete, event.cut, reasons)
        print(" ", event.missing, len(event.hits), *map(show, event.fragments))
print([(record.sequence, bool(record.flags & daqling.Flag.DUPLICATE)) for record in run.strays("joiner")])
print([event.number for event in run.events("joiner", first=6, last=9)], run.event(4, "joiner").missing)
print([event.number for event in run.events("joiner", start=200_000, end=500_000)])
print([record.sequence for record in run.records("wib", start=10**9 + 2048, end=10**9 + 6144)])
print([event.number for event in daqling.open("runs/run000001/parts.0001.daq").events()])

hits = run.hits("tpg")
fields = ("time_start", "source", "channel", "samples_over", "samples_to_peak", "adc_peak", "adc_integral", "flags")
print(len(hits), {name: crc(hits[name].astype("<u8").tobytes()) for name in fields})
print(len(run.hits(start=10**9 + 2048, end=10**9 + 4096)))
table, final = run.histogram("spectra"), run.snapshot("spectra")
print(table.dtype, table.shape, table.sum(), crc(table.tobytes()), run.histogram(channels=range(8)).sum())
print(final.number, final.final, final.shape, np.array_equal(final.counts(), table), len(list(run.snapshots())))
print(run.streams["spectra"]["details"]["range"])
for name, plot in sorted(run.plots("tpg")["tpg"].items()):
    print(name, plot["x_label"], plot["y_label"], crc(plot["x"].tobytes()), crc(plot["y"].tobytes()))

frames = b"".join(record.payload for record in run.records("wib"))
adc, layout = daqling.wib.unpack(frames, "wibeth"), daqling.wib.LAYOUTS["wibeth"]
print(adc.dtype, adc.shape, crc(np.ascontiguousarray(adc)), np.array_equal(adc, daqling.wibeth.unpack(frames)))
print(layout.channels, layout.samples, layout.packet_bytes)
packet = bytes(range(212)) * 16
print(daqling.tristan.events(packet)[["id", "channel", "energy", "class", "timestamp"]][1].tolist())
for decode in (daqling.tristan.list_waves, daqling.tristan.waveforms):
    headers, samples = decode(packet, byte_order="big")
    print(headers["channel"].tolist(), samples.shape, int(samples[0, 0]))

exported = run.export("some.h5", what=["events", "fragments"], modules="joiner", sources=[1], events=range(3, 6))
print(exported.path.name, exported.format, exported.counts, exported.damage)

runs = RunList("runs")
for entry in runs.runs():
    keys = ("run", "name", "status", "ended_by", "events", "records", "lost", "bytes", "tags", "comments", "scan")
    print([entry[key] for key in keys])
runs.comment(1, "Read again.")
runs.tag(1, "old")
runs.untag(1, "good")
print(runs.get(1)["tags"], len(runs.get(1)["comments"]), runs.report(2)["status"], runs.topology(2)["name"])
print(sorted(change["path"] for change in runs.diff(1, 2) if change["change"] == "added"), runs.rebuild())
