"""`daq plot` and the page draw all WIB formats, and put each hit on its pulse, also with a channel map."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

import daqling
from daqling.drawing.event import draw_event
from daqling.web import sampler
from daqling.web.pictures import sample_of_event
from daqling.web.poller import Poller
from harness import chain, emulator, shared_file, wait_until
from test_tpg import MAP, pack

TRIGGER = {"min_hits": 10, "before": 8192, "after": 8192}


def pixels(url):
    return np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGBA"), int)[::-1]


def plotted_hits(run, event):
    """The row of each hit that begins in the picture, and the ADC counts there."""
    axes = draw_event(run, event).axes[0]
    image, (left, right, *_) = axes.images[0].get_array().filled(np.nan), axes.images[0].get_extent()
    times, rows = np.split(np.array(axes.collections[0].get_offsets()), 2)[0].T
    columns = np.rint((times - left) / (right - left) * image.shape[1]).astype(int)
    rows, columns = rows[columns >= 0].astype(int), columns[columns >= 0]
    return rows, image[rows, columns]


def redness_under_hits(picture):
    """On the page, noise is white and a pulse is red. Hits are marked where they begin, so this looks just behind."""
    image = pixels(picture["image"])
    redness = image[..., 0] - image[..., 2]
    scale = image.shape[1] / (picture["end_us"] - picture["start_us"])
    places = [
        (int(height / len(picture["sources"]) * len(image)), round((time - picture["start_us"]) * scale))
        for time, height in picture["hits"]
    ]
    inside = [(row, column) for row, column in places if 0 <= column < image.shape[1] - 4]
    return [redness[row, column : column + 4].max() for row, column in inside if image[row, column + 4, 3]]


@pytest.mark.parametrize(("name", "size"), [("wibeth", 7200), ("wib2", 5664)])
def test_unpack_gives_each_value_its_channel_and_sample(name, size):
    samples, channels, header, before, after = (64, 64, 32, 0, 0) if name == "wibeth" else (12, 256, 0, 20, 4)
    adc = np.random.default_rng(1).integers(0, 2**14, (2, samples, channels))

    def packets(encode):
        rows = ([b"\xff" * before + encode(row) + b"\xff" * after for row in packet] for packet in adc)
        return b"".join(b"\xff" * header + b"".join(each) for each in rows)

    with_top_bits = packets(lambda row: (row | 0xC000).astype("<u2").tobytes())
    for data, format in ((packets(pack), name), (with_top_bits, f"{name}_unpacked")):
        assert np.array_equal(daqling.wib.unpack(data, format), adc.reshape(-1, channels).T)
    with pytest.raises(ValueError, match=f"{size}-byte"):
        daqling.wib.unpack(bytes(100), name)
    with pytest.raises(ValueError, match="wib2_unpacked, not 'tristan'"):
        daqling.wib.unpack(b"", "tristan")


def test_all_formats_are_drawn_in_one_event(daq):
    boards = {
        name: emulator(format=name, sources=[source], count=2400 // layout.samples, rate="max", tracks="20kHz")
        for source, (name, layout) in enumerate(daqling.wib.LAYOUTS.items())
    }
    modules = boards | chain(None, trigger={"min_hits": 10, "before": 8192, "after": 16384})
    del modules["wib"]
    modules["tpg"]["inputs"], modules["buffer"]["inputs"] = list(boards), [*boards, "tpg", "trigger"]
    run = daq.run(modules)
    event = next(each for each in run.events() if each.complete and len(set(each.hits["source"])) == 4)
    rows, counts = plotted_hits(run, event)
    assert set(np.digitize(rows, [64, 320, 384])) == {0, 1, 2, 3}
    assert np.nanmin(counts) > 15
    picture = sample_of_event(1, 0, event, run.streams["builder"], None).waveforms
    assert (picture["sources"], picture["channels"]) == ([0, 1, 2, 3], "64 or 256")
    assert {int(height) for _, height in picture["hits"]} == {0, 1, 2, 3}
    assert min(redness_under_hits(picture)) > 20


def test_hits_with_offline_channels_are_drawn_on_their_frames_or_not_at_all(daq, monkeypatch):
    monkeypatch.setattr(sampler, "_SECONDS_OF_HITS", 0)
    monkeypatch.setattr(sampler, "_LONGEST_REST", 0.1)
    board = emulator(format="wibeth", sources=[100000, 100067], rate="1kHz", tracks="1kHz")
    modules = chain(board, trigger=TRIGGER)
    modules["tpg"] |= {"replicas": 2, "settings": {"threshold": 30, "channel_map": str(shared_file(MAP))}}
    modules["buffer"]["inputs"].append("tpg")
    modules["few"] = {"type": "prescaler", "inputs": ["tpg"], "settings": {"factor": 2}}
    modules["other"] = {"type": "recorder", "inputs": ["builder", "few"]}
    with daq.during_run(modules) as process:
        poller = Poller(str(process.pid), lambda _: None)
        shared, seen = sampler.Sampler(poller), {}

        def has_both():
            poller.poll()
            sample = shared.sample("builder")
            is_complete = sample and sample.title.endswith(": complete")
            if is_complete and {int(height) for _, height in sample.waveforms["hits"]} == {0, 1}:
                seen["event"] = sample
            if (hit_map := shared.hit_map()) and pixels(hit_map.image)[..., 3].mean() > 0.9 * 255:
                seen["map"] = hit_map
            return len(seen) == 2

        wait_until(has_both)
        assert sampler._hit_finders(poller.snapshot.plan["modules"]) == ["tpg-0", "tpg-1"]
    assert (seen["map"].sources, seen["map"].channels) == ([100000, 100067], 64)

    folder = daq.last_run().folder
    run, without_tpg = (daqling.open(next(folder.glob(f"{name}*"))) for name in ("disk", "other"))
    wired = run.streams["tpg"]["details"]["offline_channels"]
    sampled = run.event(int(seen["event"].title.split()[1][:-1])).hits[["source", "channel"]].tolist()
    expected = [64 * (source > 100000) + wired[str(source)].index(channel) for source, channel in sampled]
    assert [int(64 * height) for _, height in seen["event"].waveforms["hits"]] == expected[:1000]

    event = next(each for each in run.events() if each.complete and len(set(each.hits["source"])) == 2)
    assert event.hits["channel"].min() > 64
    rows, counts = plotted_hits(run, event)
    assert set(rows // 64) == {0, 1}
    assert np.nanmin(counts) > 15
    assert len(without_tpg.hits()) > 0
    assert len(plotted_hits(without_tpg, event)[0]) == 0
