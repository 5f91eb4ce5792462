"""Real detector data give exactly the hits and events that are known to be right."""

import csv

import numpy as np
import pytest

import daqling
from daqling.drawing.event import draw_event
from harness import chain, file_reader, recording, shared_file

FRAME = 7200
CASES = {
    "cosmics": ("protodune_cosmics", 30, {"min_hits": 30, "window": 4096, "before": 2048, "after": 8192}),
    "pulser": ("cold_pulser", 1500, {"min_hits": 100, "window": 1024, "before": 512, "after": 1024}),
}


def data_file(case):
    return shared_file(f"data/wibeth/{CASES[case][0]}.wibeth")


def chain_for(case, path=None, **settings):
    return chain(file_reader(path or data_file(case), **settings), *CASES[case][1:])


def frames_in(path):
    """By source and timestamp, decoded here and not by the product."""
    data = path.read_bytes()
    frames = {}
    for start in range(0, len(data), FRAME):
        word, timestamp = np.frombuffer(data, "<u8", 2, start).tolist()
        source = (word >> 12 & 1023) * 100000 + (word >> 22 & 15) * 1000 + (word >> 26 & 255)
        frames[source, timestamp] = data[start : start + FRAME]
    return frames


def expected(name):
    with shared_file(f"expected/{name}.csv").open() as file:
        header, *rows = csv.reader(file)
    return tuple(header), [tuple(map(int, row)) for row in rows]


def assert_expected_hits(run, name):
    assert (run.hits().dtype.names, run.hits().tolist()) == expected(f"{name}.hits")


def assert_expected(run, case):
    assert_expected_hits(run, case)
    events = list(run.events())
    assert [(e.number, e.timestamp, len(e.fragments), e.complete) for e in events] == expected(f"{case}.events")[1]
    frames = frames_in(data_file(case))
    window = CASES[case][2]
    for event in events:
        begin, end = event.timestamp - window["before"], event.timestamp + window["after"]
        overlapping = [frames[key] for key in sorted(frames) if key[1] < end and key[1] + 2048 > begin]
        assert [bytes(fragment.payload) for fragment in event.fragments] == overlapping
        assert event.cut == (not event.complete) == bool(event.missing)
    assert (run.report["status"], run.report["reproducible"], run.report["problems"]) == ("clean", True, [])
    assert all(link["written"] == link["read"] and link["skipped"] == 0 for link in run.report["links"])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "ways", ["", "one process", "smallest rings", "slow recorder", "one process, smallest rings, slow recorder"]
)
def test_the_chain_gives_the_expected_hits_and_events(daq, case, ways):
    modules = chain_for(case)
    for module in modules.values():
        if "one process" in ways:
            module["process"] = "all"
        if "smallest rings" in ways:
            module["ring"] = 1
    if "slow recorder" in ways:
        modules["disk"]["settings"] = {"max_rate": "1 MB/s"}
    run = daq.run(modules)
    assert_expected(run, case)
    assert run.report["seconds"] > 0.5 or "slow recorder" not in ways
    packets, resyncs = {"cosmics": (33, 0), "pulser": (178, 4)}[case]
    for source in run.report["modules"]["wib"]["sources"].values():
        assert source == {"received": packets, "lost": 0, "duplicate": 0, "reordered": 0, "resyncs": resyncs}


@pytest.mark.parametrize("case", CASES)
def test_a_long_replay_through_the_smallest_rings_equals_one_through_large_rings(daq, case):
    results = []
    for ring in (1, "64MiB"):
        modules = chain_for(case, repeat=40)
        for module in modules.values():
            module["ring"] = ring
        run = daq.run(modules)
        events = [(e.timestamp, e.missing, [(f.source, f.sequence) for f in e.fragments]) for e in run.events()]
        results.append((run.hits().tolist(), events))
    assert len(results[0][1]) >= 40 * 5
    assert results[0] == results[1]


@pytest.mark.parametrize("name", ["running_sum", "abs_running_sum"])
def test_the_filters_give_the_expected_hits(daq, name):
    run = daq.run(chain_for("cosmics"), "--set", "tpg.threshold=60", "--set", f"tpg.filter={name}")
    assert_expected_hits(run, f"cosmics_{name}")


@pytest.mark.parametrize("case", CASES)
def test_files_of_one_source_each_joined_with_cat_give_the_same(daq, case):
    frames = frames_in(data_file(case))
    joined = daq.folder / "joined.wibeth"
    joined.write_bytes(b"".join(frames[key] for key in sorted(frames, key=lambda key: (-key[0], key[1]))))
    assert_expected(daq.run(chain_for(case, joined)), case)


def test_two_hit_finders_and_two_buffers_that_share_the_sources_give_the_same(daq):
    modules = chain_for("cosmics")
    halves = [{"from": "wib", "sources": sources} for sources in ([100000, 100003], [100001, 100002])]
    for name in ("tpg", "buffer"):
        modules[f"{name}2"] = {**modules[name], "inputs": [halves[1], *modules[name]["inputs"][1:]]}
        modules[name]["inputs"][0] = halves[0]
    modules["trigger"]["inputs"].append("tpg2")
    modules["builder"]["inputs"].append("buffer2")
    modules["disk"]["inputs"].append("tpg2")
    run = daq.run(modules)
    assert_expected_hits(run, "cosmics")
    assert [(e.number, e.timestamp, len(e.fragments), e.complete) for e in run.events()] == expected("cosmics.events")[
        1
    ]


def test_a_raw_recording_is_the_input_byte_for_byte(daq):
    run = daq.run(recording(file_reader(data_file("pulser"))))
    assert b"".join(record.payload for record in run.records("gen")) == data_file("pulser").read_bytes()


def test_a_file_that_ends_mid_frame_gives_its_whole_frames(daq):
    data = data_file("cosmics").read_bytes()
    (daq.folder / "cut.wibeth").write_bytes(data[: 10 * FRAME + 1234])
    run = daq.run(recording(file_reader("cut.wibeth")), status=3)
    assert b"".join(record.payload for record in run.records()) == data[: 10 * FRAME]
    assert run.report["modules"]["gen"]["counters"]["malformed"] == 1
    assert run.report["status"] == "lossy"
    assert "the last 1234 bytes" in run.report["problems"][0]


def test_time_that_jumps_back_fails_only_a_run_that_matches_by_time(daq):
    twice = daq.folder / "twice.wibeth"
    earlier = np.fromfile(data_file("cosmics"), "<u8").reshape(-1, FRAME // 8)
    earlier[:, 1] -= 1_000_000
    twice.write_bytes(data_file("cosmics").read_bytes() + earlier.tobytes())
    assert "source 100000 jumps back" in daq.run(chain_for("cosmics", twice), status=1).report["problems"][0]
    assert len(list(daq.run(recording(file_reader(twice))).records())) == 264


def test_frames_unpack_to_the_values_of_dunes_own_decoder(daq):
    golden = np.fromfile(shared_file("data/wibeth/pdhd_fragment.adc.bin"), "<i2").reshape(64, 128)
    modules = recording(file_reader(shared_file("data/wibeth/pdhd_2frames.wibeth")))
    # With a pedestal that stays at 0, each channel is one hit whose peak and sum come from the C++ unpacker.
    settings = {"threshold": 0, "pedestal_start": 0, "accumulator_limit": 1000}
    modules["tpg"] = {"type": "tpg", "inputs": ["gen"], "settings": settings}
    modules["disk"]["inputs"].append("tpg")
    run = daq.run(modules)
    records = list(run.records("gen"))
    assert [(r.source, r.sequence, r.timestamp) for r in records] == [
        (100000, 2214, 107544625968523275),
        (100000, 2215, 107544625968525323),
    ]
    assert np.array_equal(daqling.wibeth.unpack(b"".join(record.payload for record in records)), golden)
    hits = run.hits()
    assert np.array_equal(hits["adc_integral"], golden.sum(axis=1))
    assert np.array_equal(hits["adc_peak"], golden.max(axis=1))
    assert np.array_equal(hits["samples_to_peak"], golden.argmax(axis=1))


def test_the_plot_has_the_waveforms_and_puts_the_hits_on_them(daq):
    run = daq.run(chain_for("cosmics"))
    event = run.event(3)
    axes = draw_event(run, event).axes[0]
    image = axes.images[0].get_array()
    first = (event.fragments[0].timestamp - 10**17) // 32
    truth = np.load(shared_file("data/adc/protodune_cosmics.npy"))[first : first + 6 * 64].T
    assert np.array_equal(image, truth - np.median(truth, axis=1, keepdims=True))

    left, right, *_ = axes.images[0].get_extent()
    starts, ends = np.split(axes.collections[0].get_offsets(), 2)
    columns = [
        np.rint((points[:, 0] - left) / (right - left) * image.shape[1]).astype(int) for points in (starts, ends)
    ]
    peaks = [image[int(row), max(a, 0) : b].max() for row, a, b in zip(starts[:, 1], *columns, strict=True)]
    assert len(peaks) >= 30
    assert min(peaks) > 20

    daq("plot", run.path, "--event", 3, "--to", "event.png")
    assert (daq.folder / "event.png").read_bytes().startswith(b"\x89PNG")
