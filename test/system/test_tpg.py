"""tpg with DUNE's channel map, and on WIB2 and unpacked packets."""

import csv
import io
import struct

import numpy as np
import pytest

from daqling.bench.usage import private_bytes
from harness import chain, emulator, file_reader, shared_file, wait_until
from test_real_data import FRAME, assert_expected_hits, data_file
from wire import PORT, ip_packets, on_link, write_capture

MAP = "data/chanmaps/PD2HDChannelMap_v6.txt"


def finding(source, **settings):
    return {
        "wib": source,
        "tpg": {"type": "tpg", "inputs": ["wib"], "settings": settings},
        "disk": {"type": "recorder", "inputs": ["tpg"]},
    }


def pack(values):
    bits = np.asarray(values, "<u2")[..., np.newaxis] >> np.arange(14) & 1
    return np.packbits(bits.astype(np.uint8).ravel(), bitorder="little").tobytes()


def unpack(data):
    return (np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little").reshape(-1, 14) << np.arange(14)).sum(1)


def staircase(path, sources):
    """One frame of each source, in which channel c is 100 counts high in sample c."""
    rows = pack(1000 + 100 * np.eye(64))
    with path.open("wb") as file:
        for source in sources:
            word = source // 100000 << 12 | source // 1000 % 100 << 22 | source % 1000 << 26
            file.write(struct.pack("<QQ16x", word, 0) + rows)
    return file_reader(path)


def seen(run):
    """The offline channel of each source and frame channel of a staircase."""
    return {(source, time // 32): channel for time, source, channel, *_ in run.hits().tolist()}


def map_rows():
    return [line.split() for line in shared_file(MAP).read_text().splitlines()]


def test_the_channel_map_agrees_with_all_look_ups_of_dunes_software(daq):
    golden = {
        (crate * 100000 + slot * 1000 + stream, channel): offline
        for _, crate, slot, stream, channel, offline in np.loadtxt(
            shared_file("data/chanmaps/chanmap_golden_cold.txt"), int
        ).tolist()
    }
    assert len(golden) == 1024
    reader = staircase(daq.folder / "frames", sorted({source for source, _ in golden}))
    found = seen(daq.run(finding(reader, channel_map=str(shared_file(MAP)))))
    assert {key: found[key] for key in golden} == golden


def test_each_plane_has_its_own_settings_and_masks_take_offline_channels(daq):
    planes = {int(row[0]): int(row[7]) for row in map_rows()}
    reader = staircase(daq.folder / "frames", [100000, 100067])
    settings = {"channel_map": str(shared_file(MAP)), "filter": "running_sum", "memory": [0, 0, 5], "scale": [4, 6, 8]}
    run = daq.run(finding(reader, threshold=[40, 59, 39], masked_channels=[180, 1000], **settings))
    wired = run.streams["tpg"]["details"]["offline_channels"]
    assert sorted(wired["100000"]) == [*range(180, 200), *range(1000, 1020), *range(1840, 1864)]
    last = {wired[source][-1] for source in wired}  # Their frame ends before a second sample.
    # Plane 0 reaches 40, which is not above its threshold. Plane 2 keeps half of its 80 for one more sample.
    assert {hit["channel"]: (hit["adc_peak"], hit["samples_over"]) for hit in run.hits()} == {
        channel: (60, 1) if planes[channel] == 1 else (80, 1 if channel in last else 2)
        for channel in wired["100000"] + wired["100067"]
        if planes[channel] > 0 and channel != 1000
    }


def small_map():
    return [[1000 + n, 1, "APA 1", 1, 0, 1, 0, n % 3, 0, 1, 1, 0, 63 - n] for n in range(60)]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, **dialect).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    "saved",
    [
        ("# a comment\n\n" + as_csv(small_map(), delimiter="\t", lineterminator=" \n")).encode(),
        as_csv([["Détecteur"], ["offline", "crate"], *small_map(), [""] * 13], delimiter=";").encode("utf-16"),
    ],
    ids=["plain", "spreadsheet"],
)
def test_a_map_works_as_people_save_it_and_channels_that_it_lacks_give_no_hits(daq, saved):
    (daq.folder / "la carte é.txt").write_bytes(saved)
    run = daq.run(finding(staircase(daq.folder / "frames", [100000]), channel_map="la carte é.txt"))
    assert seen(run) == {(100000, 63 - n): 1000 + n for n in range(60)}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (
            [7, 1, "A", 1, 0, 1, 0, 3, 0, 1, 1, 0, 0],
            'map:61: the plane (column 8) must be a whole number from 0 to 2, not "3"',
        ),
        ([1005, 1, "A", 1, 0, 1, 0, 0, 0, 1, 1, 0, 0], "map:61: offline channel 1005 is on line 6 too"),
        ([7, 1, "A", 1, 0, 1, 0, 0, 0, 1, 1, 0, 63], "frame channel are on line 1 too"),
        ([7, 1, 2], "map:61: has 3 columns"),
        ([], 'has a "channel_map" without source 100001'),
    ],
)
def test_a_wrong_map_is_refused_with_the_line(daq, row, message):
    (daq.folder / "map").write_text(as_csv([*small_map(), row]))
    modules = finding(emulator(format="wibeth", sources=[100000, 100001]), channel_map="map")
    assert message in " ".join(daq("check", daq.topology(modules), status=2).stderr.split())


@pytest.mark.parametrize("format", ["wib2", "wib2_unpacked"])
def test_the_real_wib2_board_gives_its_pulse_on_its_own_channels(daq, format):
    frames = np.fromfile(shared_file("data/wib2/femb.wib2"), np.uint8).reshape(-1, 472)[: 177 * 12]
    adc = unpack(frames[:, 20:468].tobytes()).reshape(-1, 256)
    frames[:, 4:12] = (10**9 + 32 * np.arange(len(frames), dtype="<u8")).view(np.uint8).reshape(-1, 8)
    if format == "wib2_unpacked":
        frames = np.hstack([frames[:, :20], adc.astype("<u2").view(np.uint8), frames[:, 468:]])
    frames.tofile(daq.folder / "frames")
    hits = daq.run(finding(file_reader("frames", format=format), threshold=1500)).hits()
    assert set(hits["channel"]) == set(range(128))
    first = hits[hits["time_start"] < 10**9 + 32 * 100]
    first = first[np.argsort(first["channel"])]
    assert first["channel"].tolist() == list(range(128))
    assert set((first["time_start"] - 10**9) // 32 + first["samples_to_peak"]) == {47}
    assert np.abs(first["adc_peak"] - (adc[47, :128] - np.sort(adc[:64, :128], axis=0)[31])).max() <= 4


def test_unpacked_frames_on_two_workers_give_the_expected_hits(daq):
    frames = np.fromfile(data_file("cosmics"), np.uint8).reshape(-1, FRAME)
    values = unpack(frames[:, 32:].tobytes()).astype("<u2").reshape(len(frames), -1)
    np.hstack([frames[:, :32], values.view(np.uint8)]).tofile(daq.folder / "frames")
    reader = file_reader("frames", format="wibeth_unpacked")
    assert_expected_hits(daq.run(finding(reader, filter="running_sum", threshold=60, workers=2)), "cosmics_running_sum")


def test_emulated_superchunks_read_back_by_their_format_and_make_events(daq):
    board = emulator(format="wib2", sources=[100001, 207063], count=3000, rate="max", tracks="1kHz")
    modules = chain(board)
    modules["disk"]["inputs"].append("wib")
    run = daq.run(modules)
    assert sum(event.complete for event in run.events()) >= 5
    (daq.folder / "frames").write_bytes(b"".join(record.payload for record in run.records("wib")))
    again = daq.run(chain(file_reader("frames", format="wib2")))
    assert np.array_equal(again.hits(), run.hits())


def test_a_storm_of_hits_takes_bounded_memory(daq):
    def peak_memory(threshold):
        modules = finding(emulator(format="wibeth", sources=8, rate="max"), threshold=threshold, workers=2)
        modules["disk"] = {"type": "thinner", "inputs": ["tpg"]}
        with daq.system(modules) as system:
            wait_until(lambda: system.status()["modules"]["tpg"]["counters"].get("records_in", 0) > 8000)
            status = system.status()
            return private_bytes(status["modules"]["tpg"]["pid"]), status["modules"]["tpg"]["counters"]["hits"]

    (calm, _), (storm, hits) = peak_memory(1000), peak_memory(0)
    assert hits * 32 > 200e6
    assert storm - calm < 40e6


@pytest.mark.parametrize("way", [{}, {"inline": True}])
def test_hits_of_a_lagging_source_that_nobody_expects_are_not_cut(daq, way):
    def frame(stream, number, samples):
        values = np.full((64, 64), 1000)
        values[samples, 0] = 1200
        words = 1 << 12 | stream << 26 | number << 40 | 899 << 52, 10**9 + 2048 * number
        return struct.pack("<QQ16x", *words) + pack(values)

    edges = slice(60, None), slice(4)  # Each pulse lies across two frames.
    frames = [frame(stream, n + lead, edges[n % 2]) for n in range(300) for stream, lead in ((0, 3), (1, 0))]
    write_capture(daq.folder / "data.pcap", (on_link(packet) for each in frames for packet in ip_packets(each)))
    settings = {"path": "data.pcap", "port": PORT, "format": "wibeth", "sources": [100000]}
    modules = finding({"type": "pcap_reader", "settings": settings}, threshold=30)
    hits = daq.run(modules | {"tpg": modules["tpg"] | way}).hits()
    assert hits[hits["source"] == 100001]["samples_over"].tolist() == [8] * 150
