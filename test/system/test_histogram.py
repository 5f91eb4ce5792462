"""Histograms, from packets and hits to the run file and a picture, against NumPy."""

import json
import random
import re
import struct
from pathlib import Path

import numpy as np
import pytest

import daqling
from daqling import tristan
from daqling.drawing.spectra import draw_spectra, project
from daqling.run_file import Stored, pieces_of
from harness import DEADLINE, ROOT, emulator, file_reader, frozen, in_private_mounts, wait_until
from wire import PORT, Sender, ip_packets, on_link, write_capture

TABLE = {"layout": "tristan", "channels": 332, "classes": 4, "bins": 1024}


def histogram(source, settings=TABLE, keys=(), **more):
    return {"type": "histogram", "inputs": [source], "settings": {**settings, **more}, **dict(keys)}


def recorded(modules, *names):
    return {**modules, "disk": {"type": "recorder", "inputs": names}}


def in_one_process(modules):
    return {name: {**module, "process": "one"} for name, module in modules.items()}


def tiles(**settings):
    return emulator(**{"format": "tristan", "sources": 2, "rate": "max", **settings})


def by_numpy(channel, category, value, shape, low, high):
    inside = (channel < shape[0]) & (category < shape[1]) & (value >= low) & (value < high)
    bins = (value[inside].astype(object) - low) * shape[2] // (high - low)
    table = np.zeros(shape, np.uint32)
    np.add.at(table, (channel[inside].astype(int), category[inside].astype(int), bins.astype(int)), 1)
    return table


def table_of(events, shape=(332, 4, 1024)):
    return by_numpy(events["channel"], events["class"], events["energy"], shape, 0, 2**24)


def events_of(run, module):
    return tristan.events(b"".join(record.payload for record in run.records(module)))


def counters(system, module):
    return system.status()["modules"][module]["counters"]


def random_layout(dice):
    size = dice.choice([1, 2, 3, 4, 6, 8, 16, 16, 21])

    def field(bits, room=size):
        length = dice.randint(1, min(room, dice.choice([4, 4, 8])))
        shift = dice.choice([0, dice.randrange(8 * length)])
        bits = min(bits, 8 * length - shift)
        return {"offset": dice.randint(0, room - length), "bytes": length, "shift": shift, "bits": bits}

    layout = {"entry_size": size, "byte_order": dice.choice(["little", "big"]), "value": field(63)}
    layout["channel"] = dice.choice([field(4), field(4), [field(2), {**field(2), "scale": 4}]])
    layout["class"] = dice.choice([field(2), field(2), None])
    layout |= dice.choice([{}, {"header_size": 5, "trailer_size": 2}, {"entries": 20}])
    layout |= {"header_channel": field(2, 5)} if "header_size" in layout else {}
    limit = 2 ** layout["value"]["bits"]
    return layout | dice.choice([{}, {"range": [limit // 4, dice.randint(limit // 4 + 1, limit)]}])


def read_field(rows, field, byte_order):
    if field is None or isinstance(field, list):
        return sum((read_field(rows, each, byte_order) for each in field or []), np.zeros(len(rows), object))
    words = [int.from_bytes(row[field["offset"] :][: field["bytes"]], byte_order) for row in rows]
    return (np.array(words, object) >> field["shift"]) % 2 ** field["bits"] * field.get("scale", 1)


def test_random_layouts_count_what_numpy_counts(daq):
    dice, modules, expected = random.Random(5), {}, {}
    for n in range(24):
        layout, shape = random_layout(dice), (13, 3, dice.choice([1, 64, 1000, 4096, dice.randint(2, 9000)]))
        size, header, order = layout["entry_size"], layout.get("header_size", 0), layout["byte_order"]
        entries = layout.get("entries", dice.choice([1, 17, 212, 600]))
        length = header + entries * size + layout.get("trailer_size", 7 if "entries" in layout else 0)
        packets = [dice.randbytes(length) for _ in range(3000 // entries)]
        rows = [packet[header + size * at :][:size] for packet in packets for at in range(entries)]
        channel, category, value = (read_field(rows, layout[key], order) for key in ("channel", "class", "value"))
        channel += np.repeat(read_field(packets, layout.get("header_channel"), order), entries)
        table = by_numpy(channel, category, value, shape, *layout.get("range", (0, 2 ** layout["value"]["bits"])))
        expected[f"h{n}"] = table, len(rows)
        (daq.folder / f"data{n}").write_bytes(b"".join(packets))
        modules[f"f{n}"] = {**file_reader(f"data{n}", format={"size": length}), "ring": 1}
        settings = dict(zip(("channels", "classes", "bins"), shape, strict=True), layout=layout, workers=1 + n % 3)
        modules[f"h{n}"] = histogram(f"f{n}", settings, {"ring": 1})
    run = daq.run(in_one_process(recorded(modules, *expected)))
    for name, (table, entries) in expected.items():
        assert np.array_equal(run.histogram(name), table), modules[name]
        counted = run.report["modules"][name]["counters"]
        assert (counted["entries"], counted["out_of_range"]) == (entries, entries - table.sum())
    assert sum(table.sum() for table, _ in expected.values()) > 25_000


def test_workers_replicas_and_running_in_line_give_one_table(daq):
    modules = {
        "gen": tiles(count=1500),
        "waves": tiles(count=300, mode="list_wave"),
        "one": histogram("gen"),
        "three": histogram("gen", workers=3),
        "farm": histogram("gen", keys={"replicas": 2}),
        "in_line": histogram("gen", keys={"inline": True}),
        "coarse": histogram("gen", layout={"preset": "tristan", "channel": None, "class": None}, channels=1, bins=4),
        "of_waves": histogram("waves", layout="tristan_list_wave"),
    }
    run = daq.run(in_one_process(recorded(modules, *modules)))
    table = table_of(events_of(run, "gen"))
    assert table.sum() == 3000 * 212
    for name in ("one", "three", "farm", "in_line"):
        assert np.array_equal(run.histogram(name), table), name
    assert (run.histogram("one").dtype, run.histogram("farm-1")[:166].any()) == (np.uint32, False)
    assert np.array_equal(run.histogram("farm", channels=range(15, 170)), table[15:170])
    assert np.array_equal(run.histogram("coarse")[0, 0], table.reshape(-1, 4, 256).sum(axis=(0, 2)))
    waves, _ = tristan.list_waves(b"".join(record.payload for record in run.records("waves")))
    assert np.array_equal(run.histogram("of_waves"), table_of(waves))
    with pytest.raises(daqling.Error, match="several histograms"):
        run.histogram()

    plots = run.plots("three")["three"]
    assert np.array_equal(plots["counts_per_channel"]["y"], table.sum(axis=(1, 2)))
    assert np.array_equal(plots["spectrum_class_3"]["y"], table[:, 3].reshape(332, 512, 2).sum(axis=(0, 2)))
    assert np.array_equal(plots["spectrum_class_3"]["x"], np.arange(512) * 2**15)
    sums = project(run.snapshot("one"), range(100, 200))
    assert np.array_equal(sums.by_class, table[100:200].sum(axis=0))
    assert np.array_equal(sums.by_row, table[100:200].sum(axis=1))


def test_fields_of_hits(daq):
    layout = {"channel": "channel", "class": "flags", "value": "adc_integral", "range": [100, 5100]}
    modules = {
        "wib": emulator(format="wibeth", sources=[3, 1007], count=1000, tracks="2kHz", rate="max"),
        "tpg": {"type": "tpg", "inputs": ["wib"], "settings": {"threshold": 30}},
        "peaks": histogram("tpg", {"layout": "hits", "channels": 128, "channels_per_source": 64}),
        "charge": histogram("tpg", {"layout": layout, "channels": 64, "classes": 2, "bins": 70}),
    }
    run = daq.run(in_one_process(recorded(modules, "tpg", "peaks", "charge")))
    hits = run.hits()
    assert len(hits) > 1000
    channel = hits["channel"] + 64 * (hits["source"] == 1007)
    peaks = np.histogram2d(channel, hits["adc_peak"], (128, 1024), ((0, 128), (0, 16384)))[0]
    assert np.array_equal(run.histogram("peaks")[:, 0], peaks)
    charge = by_numpy(hits["channel"], hits["flags"], hits["adc_integral"], (64, 2, 70), 100, 5100)
    assert np.array_equal(run.histogram("charge"), charge)


@pytest.mark.parametrize("is_judged", [False, True])
def test_over_udp_loss_is_judged_from_the_id_only_when_asked(daq, is_judged):
    name, place = "tristan_counted" if is_judged else "tristan", {"address": "127.0.0.1", "port": Sender().port}
    modules = {
        # So few that any socket buffer holds them. Their ids wrap.
        "gen": tiles(format=name, sources=1, count=340, faults={"silence": [3, 70, 140, 210, 280], "duplicate": [1]}),
        "out": {"type": "udp_sender", "inputs": ["gen"], "settings": place},
        "net": {"type": "udp_reader", "settings": {**place, "format": name, "workers": 2}},
        "alone": histogram("net"),
        "in_line": histogram("net", keys={"inline": True}),
    }
    modules["gen"]["settings"]["faults"]["silence_length"] = 57
    run = daq.run(in_one_process(recorded(modules, "gen", "alone", "in_line")), status=3)
    events = events_of(run, "gen")
    assert len(events) == 212 * 56
    (source,) = run.report["modules"]["net"]["sources"].values()
    assert (source["received"], source["lost"], source["duplicate"]) == ((56, 285, 1) if is_judged else (56, 0, 0))
    for module in ("alone", "in_line"):
        assert np.array_equal(run.histogram(module), table_of(np.unique(events) if is_judged else events))


def test_in_line_with_a_capture_ragged_packets_make_the_run_lossy(daq):
    dice = random.Random(1)
    packets = [
        b"".join(struct.pack("<HHIQ", 0, dice.randrange(400), dice.getrandbits(32), n % 251) for n in range(size))
        for size in (212, 1, 500, 15, 16, 17) * 10
    ]
    frames = [on_link(frame) for packet in [*packets, packets[0][:-1]] for frame in ip_packets(packet)]
    write_capture(daq.folder / "tile.pcap", frames)
    reader = {"type": "pcap_reader", "settings": {"path": "tile.pcap", "port": PORT, "format": "raw"}}
    modules = {"a": reader, "b": reader, "alone": histogram("a"), "in_line": histogram("b", keys={"inline": True})}
    run = daq.run(in_one_process(recorded(modules, "alone", "in_line")), status=3)
    for module in ("alone", "in_line"):
        assert np.array_equal(run.histogram(module), table_of(tristan.events(b"".join(packets))))
        assert run.report["modules"][module]["counters"]["malformed"] == 1


@pytest.mark.parametrize("in_line", [False, True])
def test_snapshots_wait_for_a_frozen_recorder_and_the_input_does_not(daq, in_line):
    spectra = histogram("gen", keys={"inline": in_line, "ring": 1}, snapshot_period="50ms")
    with daq.system(recorded({"gen": tiles(rate="2kHz"), "spectra": spectra}, "spectra")) as system:
        wait_until(lambda: counters(system, "spectra").get("snapshots", 0) > 0)
        with frozen(system.status()["modules"]["disk"]["pid"]):

            def is_blocked():
                before = counters(system, "spectra")
                wait_until(lambda: counters(system, "spectra")["snapshots_skipped"] > before["snapshots_skipped"] + 5)
                return counters(system, "spectra")["records_out"] == before["records_out"]

            wait_until(is_blocked)
            entries = counters(system, "spectra")["entries"]
            # More than the input's ring holds.
            wait_until(lambda: counters(system, "spectra")["entries"] > entries + 212 * 3000)
            entries = counters(system, "spectra")["entries"]
            asked = int(re.search(r"snapshot (\d+)", str(system.send("spectra", "snapshot")))[1])
        wait_until(lambda: counters(system, "spectra")["snapshots"] > asked)
    run = daq.last_run()
    snapshots = list(run.snapshots())
    assert run.report["status"] == "clean"
    assert [snapshot.final for snapshot in snapshots] == [False] * (len(snapshots) - 1) + [True]
    before, after = (snapshots[number].counts() for number in (asked - 1, asked))
    assert (snapshots[asked].number, np.all(before <= after), after.sum() >= entries) == (asked, True, True)
    assert run.histogram().sum() == 212 * run.report["modules"]["gen"]["counters"]["records_out"]


def test_a_second_run_starts_from_nothing(daq):
    sender = Sender()
    reader = {"type": "udp_reader", "settings": {"address": sender.address, "port": sender.port, "format": "tristan"}}
    with daq.system(recorded({"net": reader, "spectra": histogram("net")}, "spectra")) as system:
        sender.send([struct.pack("<HHIQ", 0, 7, 2**23, 1) * 212] * 2)
        wait_until(lambda: counters(system, "spectra").get("entries") == 424)
        system.controller.request_stop("of the test")
        assert system.controller.wait(DEADLINE)
        assert daq.last_run().histogram()[7, 1, 512] == 424
        system.controller.start()
    assert not daq.last_run().histogram().any()
    figure = draw_spectra(daq.last_run().snapshot(), {}, "Nothing")
    assert figure.get_suptitle() == "Nothing: final table, 0 counts"


def test_the_tools_take_a_table_and_none_passes_off_a_part_as_the_whole(daq):
    with daq.system(recorded({"gen": tiles(rate="20kHz"), "spectra": histogram("gen")}, "spectra")) as system:
        wait_until(lambda: counters(system, "spectra").get("entries", 0) > 0)
        system.send("spectra", "snapshot")
        wait_until(lambda: counters(system, "spectra")["entries"] > 2e6 and counters(system, "spectra")["snapshots"])
    run = daq.last_run()
    table = run.histogram("spectra")
    assert "histograms" in daq("inspect", run.path).stdout
    daq("verify", run.path)
    daq("plot", run.path, "--channels", "3-9")
    daq("plot", run.path, "--monitoring")
    assert {path.name for path in run.path.glob("*.png")} == {"spectra.channels3-9.png", "monitoring.png"}
    replay = {"type": "file_reader", "settings": {"path": str(run.path)}}
    assert np.array_equal(daq.run(in_one_process(recorded({"again": replay}, "again"))).histogram("again"), table)

    (file,) = run.files
    last = [piece.chunk for piece in pieces_of([file.part]) if isinstance(piece, Stored) and piece.chunk.records][-1]
    file.path.write_bytes(file.path.read_bytes()[: last.offset + 100])
    with pytest.raises(daqling.DamagedFileError):
        daqling.open(run.path).histogram()
    daq("recover", file.path, "--to", "saved.daq", status=3)
    saved = daqling.open(daq.folder / "saved.daq", skip_damage=True)
    with pytest.raises(daqling.Error, match=r"lacks the final table.*last whole snapshot is number 0"):
        saved.histogram()
    assert 0 < saved.snapshot(number=0).counts().sum() <= table.sum()


@pytest.mark.parametrize("workers", [1, 12])
def test_it_takes_at_most_1_3_times_the_memory_of_its_table(daq, workers):
    shape = {"channels": 498, "classes": 4, "bins": 32768}
    spectra = histogram("gen", **shape, workers=workers)
    with daq.system({"gen": {**tiles(sources=3), "ring": 1}, "spectra": spectra}) as system:
        wait_until(lambda: counters(system, "spectra").get("entries", 0) > 2e6)
        system.controller.request_stop("of the test")
        assert system.controller.wait(DEADLINE)
        status = Path(f"/proc/{system.status()['modules']['spectra']['pid']}/status").read_text()
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    assert 0.25 < peak / (4 * np.prod(list(shape.values()))) <= 1.3


def test_a_table_that_does_not_fit_is_refused_before_the_run(daq):
    (daq.folder / "meminfo").write_text("MemTotal: 4194304 kB\nMemAvailable: 1048576 kB\n")
    topology = daq.topology({"gen": tiles(), "spectra": histogram("gen", channels=3486, classes=10, bins=32768)})
    result = daq("run", topology, status=1, prefix=in_private_mounts(f"--bind {daq.folder}/meminfo /proc/meminfo"))
    assert re.search(r"spectra.*needs 4.\d+ GiB of memory, but only 1 GiB is free", " ".join(result.stderr.split()))
    assert "running" not in result.stdout


def test_the_example_gives_a_spectrum(daq):
    daq("run", ROOT / "configs/tristan.json", "--set", "tile.count=100")
    run = daq.last_run()
    assert (run.histogram().shape, run.histogram().sum()) == ((166, 4, 32768), 21_200)
    assert run.files[0].path.stat().st_size < 200_000


def test_bench_measures_it_against_atomic_adds_and_two_workers_against_one(daq):
    results = json.loads(daq("bench", "histogram", "--quick", "--json").stdout)
    assert [baseline["name"] for result in results for baseline in result["baselines"]] == [
        "an atomic add per event",
        "one worker",
    ]
