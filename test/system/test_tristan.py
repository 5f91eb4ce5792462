"""The emulator's TRISTAN packets, and their decoding."""

import numpy as np
import pytest

from daqling import tristan
from harness import emulator

ENDPOINT = 18575 * 512


def made(daq, **emulators):
    """The packets of each emulator, all in a row."""
    modules = {
        name: {**emulator(**{"format": "tristan", "rate": "max", **settings}), "process": "one"}
        for name, settings in emulators.items()
    }
    run = daq.run({**modules, "disk": {"type": "recorder", "inputs": list(emulators), "process": "one"}})
    return [b"".join(record.payload for record in run.records(name)) for name in emulators]


def test_the_decoder_reads_each_field_from_its_bytes():
    data = bytes(range(1, 9)) + b"\xfd" + bytes(range(10, 21))
    assert tristan.events(data[:16]).tolist() == [(0x0201, 0x0403, 0x070605, 8, 5, 10, 0x100F0E0D0C0B)]
    (event,), samples = tristan.list_waves(data, byte_order="big", packet_bytes=20)
    assert event.tolist() == (0x0102, 0x0304, 0x050607, 8, 5, 10, 0x0B0C0D0E0F10)
    assert samples.tolist() == [[0x1112, 0x1314]]
    headers, samples = tristan.waveforms(data[:10] * 2, packet_bytes=10)
    assert (headers.tolist(), samples.tolist()) == ([(0x0201, 0x0403, 5)] * 2, [[0x0AFD]] * 2)
    assert len(tristan.events(b"")) == len(tristan.waveforms(b"")[1]) == 0
    with pytest.raises(ValueError, match="20 bytes are no whole number of 16-byte events"):
        tristan.events(data)


def test_events_have_a_beta_spectrum_and_follow_from_the_seed(daq):
    same = {"sources": [2], "count": 1000, "classes": 5}
    listed, paced, reseeded, swapped = made(
        daq,
        listed=same,
        paced={**same, "mode": "histogram", "rate": "20kHz"},
        reseeded={**same, "seed": 2},
        swapped={**same, "format": {"name": "tristan", "size": 3392, "byte_order": "big"}},
    )
    assert listed == paced != reseeded
    events = tristan.events(listed)
    assert np.array_equal(events, tristan.events(swapped, byte_order="big"))
    assert np.array_equal(events["id"], np.arange(212_000) % 65536)
    assert np.all(np.diff(events["timestamp"].astype(np.int64)) > 0)
    assert events["timestamp"][-1] / 1e9 == pytest.approx(212_000 / 16.6e6, rel=1e-3)
    assert set(events["channel"]) == set(range(332, 498))
    assert np.bincount(events["class"]) == pytest.approx([42_400] * 5, rel=0.03)
    # Tritium's electrons have 5.69 keV on average, and their number above E goes with the cube of what is left.
    assert events["energy"].mean() / 512 == pytest.approx(5690, abs=30)
    last_4_kev, last_2_kev, beyond = (np.sum(events["energy"] > ENDPOINT - 512 * ev) for ev in (4000, 2000, 0))
    assert (last_4_kev / last_2_kev, beyond) == (pytest.approx(8, rel=0.12), 0)


def test_waveforms_have_noise_and_pulses(daq):
    big = {"name": "tristan", "size": 3392, "byte_order": "big"}
    triggered, raw, swapped = made(
        daq,
        triggered={"mode": "list_wave", "count": 200},
        raw={"mode": "waveform", "count": 400, "sources": [1]},
        swapped={"mode": "waveform", "count": 400, "sources": [1], "format": big},
    )
    events, samples = tristan.list_waves(triggered)
    assert (events["id"].tolist(), samples.shape) == (list(range(200)), (200, 1688))
    assert (samples[:, :200].mean(), samples[:, :200].std()) == pytest.approx((8192, 4), abs=0.2)
    assert samples[:, 204] - 8192.0 == pytest.approx(events["energy"] / 2048, abs=20)
    headers, samples = tristan.waveforms(raw)
    assert headers.tolist() == [(n, 166 + n % 166, n // 166) for n in range(400)]
    assert np.median(samples) == pytest.approx(8192, abs=3)
    assert np.median(samples.max(axis=1)) > 9000
    assert all(map(np.array_equal, (headers, samples), tristan.waveforms(swapped, byte_order="big")))


def test_the_emulator_refuses_packets_that_it_cannot_make(daq):
    modules = {
        "a": emulator(format="tristan_counted", mode="waveform"),
        "b": emulator(format="tristan", sources=[394]),
        "c": emulator(mode="list"),
        "d": emulator(format="tristan", size=1024),
    }
    errors = daq("check", daq.topology(modules), status=2).stderr
    for text in ('"sequence_step"', "a tile's number", 'only the format "tristan"', "which is 3392"):
        assert text in " ".join(errors.split())
