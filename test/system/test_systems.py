"""The systems of docs/systems.md: what each records is what its emulator made."""

import os
import re
import struct
from collections import Counter

import numpy as np
import pytest

from daqling import tristan
from harness import ROOT, frozen, wait_until
from papers import counters, own_memif, own_port, packets, sample, tile_links
from staying import counter, staying

TICKS_PER_MS = 62_500


def assert_events_hold_their_windows(run, emulator):
    """Returns the events, each of which has exactly the packets that the emulator made for its window."""
    made = [(r.source, r.timestamp, r.span, hash(bytes(r.payload))) for r in run.records(emulator)]
    events = list(run.events("builder"))
    for event in events:
        begin, end = event.window
        expected = sorted(each for each in made if each[1] < end and each[1] + each[2] > begin)
        assert [(f.source, f.timestamp, f.span, hash(bytes(f.payload))) for f in event.fragments] == expected
        assert event.complete or event.cut
    return events


def coincidences(hits, least=100, window=4063, after=8125):
    """The times at which a multiplicity trigger must decide."""
    decided, recent, resume = [], [], 0
    for time in hits["time_start"].tolist():
        if time >= resume:
            recent = [each for each in recent if each > time - window] + [time]
            if len(recent) == least:
                decided.append(recent[0])
                recent, resume = [], max(recent[0] + after, time + 1)
    return decided


def test_dune_builds_the_events_of_three_triggers_and_records_raw_data_on_command(daq):
    settings = own_memif("wire", "card") | {"wibs.count": None, "wibs.tracks": "500Hz", "pulser.period": "2ms"}
    direct = {"type": "tpg", "inputs": ["wibs"], "settings": {"filter": "running_sum", "threshold": 60}}
    file, *options = sample(daq, "dune", "wibs", settings | {"supernova.history": "1ms"}, direct=direct)
    with staying(daq, file, *options) as system:
        system.start()
        wait_until(lambda: counter(system, "builder", "events") >= 4)
        system.send("request", "trigger")
        system.send("supernova", "record", duration="1ms")
        after = counter(system, "tpg", "records_in") + 40 * 100
        wait_until(lambda: counter(system, "tpg", "records_in") > after)
        assert system.stop()["problems"] == []
    run = daq.last_run()
    assert len(run.report["modules"]["card"]["sources"]) == 40
    assert run.hits("tpg").tolist() == run.hits("direct").tolist()

    events = assert_events_hold_their_windows(run, "wibs")
    activity, pulser, request = ([e.timestamp for e in events if e.fired == 1 << bit] for bit in range(3))
    assert activity == coincidences(run.hits("direct")) != []
    assert pulser == list(range(0, max(r.timestamp + r.span for r in run.records("wibs")), 2 * TICKS_PER_MS))
    assert len(request) == 1

    made, burst = packets(run.records("wibs")), list(run.records("card"))
    first, last = min(r.sequence for r in burst), max(r.sequence for r in burst)
    assert packets(burst) == {source: frames[first : last + 1] for source, frames in made.items()}
    assert (last + 1 - first) * 2048 == pytest.approx(2 * TICKS_PER_MS, abs=2 * 2048)


@pytest.mark.parametrize("mirrored", ["wibs", "soc"])
def test_a_smartnic_sends_on_only_hits_and_the_server_builds_events_from_the_mirror(daq, mirrored):
    settings = own_memif("wire", "soc") | own_memif("mirror", "raw")
    settings |= {"wibs.count": None, "wibs.tracks": "1kHz", "mirror.inputs": [mirrored], "soc.ring": "128MB"}
    file, *options = sample(daq, "smartnic", "wibs", settings, host="card", direct={"type": "tpg", "inputs": ["wibs"]})
    with staying(daq, file, *options) as system:
        system.start()
        wait_until(lambda: counter(system, "builder", "events") >= 3)
        modules = system.status()["modules"]
        assert modules["tpg"]["pid"] == modules["soc"]["pid"]
        report = system.stop()
    assert report["problems"] == []
    assert [(each["from"], each["to_host"]) for each in report["crossings"].values()] == [("tpg", "server")]
    run = daq.last_run()
    assert len(report["modules"]["soc"]["sources"]) == 12
    assert report["modules"]["raw"]["counters"]["records_out"] == report["modules"]["wibs"]["counters"]["records_out"]
    assert run.hits("tpg").tolist() == run.hits("direct").tolist()
    events = assert_events_hold_their_windows(run, "wibs")
    assert [event.timestamp for event in events] == coincidences(run.hits("direct"))


def assert_spectra(run, events, bins):
    table = run.snapshot("spectra")
    assert (table.final, table.shape) == (True, (1494, 4, bins))
    assert set(events["channel"] // 166) == set(range(9))
    cells = (events["channel"].astype(int) * 4 + events["class"]) * bins + (events["energy"].astype(int) * bins >> 24)
    expected, counts = np.unique(cells, return_counts=True)
    found = table.counts().reshape(-1)
    assert np.array_equal(found[expected], counts)
    assert np.count_nonzero(found) == len(expected)


def joined(records):
    return b"".join(record.payload for record in records)


def take_tiles(daq, name, **settings):
    # So few packets fit the socket buffer of any user, however long the reader is kept from a core.
    count = 200 if os.geteuid() == 0 else 4
    daq("run", *sample(daq, name, "tiles", tile_links() | {"tiles.count": count, "tiles.rate": "2kHz"} | settings))
    run = daq.last_run()
    assert [each["received"] for each in run.report["modules"]["reader"]["sources"].values()] == [count] * 9
    return run


def test_tristan_counts_nine_tiles_into_spectra(daq):
    run = take_tiles(daq, "tristan-histogram")
    assert_spectra(run, tristan.events(joined(run.records("tiles"))), 32768)


def test_tristan_keeps_every_event_in_the_list_mode(daq):
    run = take_tiles(daq, "tristan-list")
    assert packets(run.records("reader")) == packets(run.records("tiles"))
    assert_spectra(run, tristan.events(joined(run.records("tiles"))), 1024)


def test_tristan_keeps_every_waveform_in_the_list_wave_mode(daq):
    run = take_tiles(daq, "tristan-list-wave")
    assert packets(run.records("reader")) == packets(run.records("tiles"))
    assert_spectra(run, tristan.list_waves(joined(run.records("tiles")))[0], 1024)


def test_tristan_names_the_tile_that_lost_a_packet(daq):
    faults = {"tiles.count": 4, "tiles.faults": {"drop": [2], "sources": [7]}, "spectra.bins": 16}
    daq("run", *sample(daq, "tristan-histogram", "tiles", tile_links() | faults), status=3)
    sources = daq.last_run().report["modules"]["reader"]["sources"]
    assert {tile: each["lost"] for tile, each in sources.items() if each["lost"]} == {"7": 1}


def test_tristan_counts_in_line_through_af_xdp(daq, cable):
    run = take_tiles(daq, "tristan-histogram-xdp", **{"spectra.bins": 1024})
    assert_spectra(run, tristan.events(joined(run.records("tiles"))), 1024)


def test_tristan_takes_waveforms_through_af_xdp(daq, cable):
    run = take_tiles(daq, "tristan-waveform-xdp")
    assert packets(run.records("reader")) == packets(run.records("tiles"))


def test_tristan_keeps_a_whole_burst_in_memory_while_the_disk_stands_still(daq):
    # Root's socket holds the burst too, so it may come faster, and a loaded machine cannot lose any of it.
    haste = {"tiles.rate": "20kHz", "reader.socket_buffer": "500MB"} if os.geteuid() == 0 else {}
    file, *options = sample(daq, "tristan-waveform", "tiles", tile_links() | haste)
    with staying(daq, file, *options, "--patience=100s") as system:
        disk = system.status()["modules"]["disk"]["pid"]
        system.start()
        with frozen(disk):
            early = counter(system, "disk", "records_in")
            wait_until(lambda: counter(system, "reader", "records_out") + counter(system, "reader", "dropped") == 70470)
        assert system.wait()["problems"] == []
    assert early < 70470 / 2
    run = daq.last_run()
    made = packets(run.records("tiles"))
    assert packets(run.records("reader")) == made
    assert set(tristan.waveforms(b"".join(made[8]))[0]["channel"]) == set(range(8 * 166, 9 * 166))


def test_lhcb_checks_every_packet_and_measures_the_rate(daq):
    output = daq("run", *sample(daq, "lhcb", "generator", own_memif("sender", "reader") | {"generator.count": 5000}))
    run = daq.last_run()
    checked = counters(run, "checker")
    assert [int.from_bytes(r.payload[:16], "little") for r in run.records("generator")] == list(range(5000))
    assert (checked["records_in"], checked["bytes_in"], checked["corrupt"]) == (5000, 5000 * 8192, 0)
    assert checked["bits_per_second"] > 8 * 4997 * 8192 / run.report["seconds"]
    assert re.search(r"^checker .* [0-9.]+ [kMG]b/s", output.stdout, re.MULTILINE)


def test_lhcb_counts_the_loss_and_disorder_that_were_made(daq):
    faults = {"generator.count": 5000, "generator.faults": {"drop": 0.01, "reorder": 0.01, "duplicate": 0.01}}
    daq("run", *sample(daq, "lhcb", "generator", own_memif("sender", "reader") | faults), status=3)
    run = daq.last_run()
    made, seen = counters(run, "generator"), run.report["modules"]["reader"]["sources"]["0"]
    injected = [made[f"injected_{fault}"] for fault in ("drop", "reorder", "duplicate")]
    assert [seen["lost"], seen["reordered"], seen["duplicate"]] == injected
    assert min(injected) > 20


def test_the_test_beam_keeps_the_single_electrons_across_a_wrap_of_the_trigger_number(daq):
    count, first = (600 if os.geteuid() == 0 else 60), 65_510
    beam = {"beam.count": count, "beam.first_trigger": first, "boards.max_lag": "100s", "builder.timeout": 100}
    daq("run", *sample(daq, "test-beam", "beam", own_port("wire", "boards") | beam))
    run = daq.last_run()
    made = packets(run.records("beam"))
    light, strips, towers = ([list(struct.iter_unpack(">HH", each[12:])) for each in made[n]] for n in (1, 2, 3))
    wanted = [n for n in range(count) if light[n] and light[n][0][1] >= 200 and len(strips[n]) == 1]
    assert len(wanted) == pytest.approx(0.3 * count, rel=0.4)
    events = {event.number: [bytes(each.payload) for each in event.fragments] for event in run.events("filter")}
    assert events == {first + n: [made[board][n] for board in (1, 2, 3)] for n in wanted}

    plots = run.plots()
    for module, board, channels in (("profile", strips, 32), ("towers", towers, 8)):
        expected = np.zeros((channels, 1, 256), int)
        for channel, adc in (entry for packet in board for entry in packet):
            expected[channel, 0, adc // 16] += 1
        assert np.array_equal(run.histogram(module), expected)
        assert list(plots[module]["counts_per_channel"]["y"]) == expected.sum(axis=(1, 2)).tolist()
    kept = plots["filter"]["energy_of_kept"]
    energies = Counter(sum(adc for _, adc in towers[n]) // 32 * 32 for n in wanted)
    assert dict(zip(kept["x"], kept["y"], strict=True)) == {x: energies[x] for x in range(0, 4096, 32)}


def test_the_manual_draws_them_as_they_are(daq):
    page = (ROOT / "docs/systems.md").read_text()
    for name in ("dune", "tristan-histogram", "lhcb", "smartnic", "test-beam"):
        assert daq("graph", ROOT / f"configs/{name}.json").stdout in page
