"""Every export, read back with its own library, has what `daqling.open` has."""

import json
import os
import pty
import shutil
import signal
import struct
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pytest
import uproot

import daqling
from daqling.export import RequestError, hit_order, tables
from exported import (
    DUNE_FRAGMENT,
    about,
    assert_all_formats_agree,
    assert_dune_agrees,
    cells,
    read_csv,
    read_dune,
    read_hdf5,
    read_parquet,
    read_root,
    tables_in,
)
from harness import (
    DAQ,
    DEADLINE,
    Daq,
    chain,
    emulator,
    file_reader,
    in_private_mounts,
    shared_file,
    wait_until,
)
from made_files import RECORDS, chunks_of
from test_manual import example

COSMICS = "data/wibeth/protodune_cosmics.wibeth"
SUFFIXES = ("h5", "root", "parquet", "csv", "bin", "dune.h5")


def take(daq, modules, status=0):
    """In one process, which is quickest."""
    return daq.run({name: {**module, "process": "all"} for name, module in modules.items()}, status=status)


def everything(path):
    """Records frames, hits, events that have hits, and a histogram."""
    modules = chain(file_reader(path), 30, {"min_hits": 30, "window": 4096, "before": 2048, "after": 8192})
    layout = {"channel": "channel", "value": "adc_peak", "range": [16, 1040], "label": "peak"}
    modules["spectra"] = {
        "type": "histogram",
        "inputs": ["tpg"],
        "settings": {"layout": layout, "channels": 64, "bins": 32},
    }
    modules["buffer"]["inputs"].append("tpg")
    modules["disk"]["inputs"] += ["wib", "spectra"]
    return modules


def builder(*inputs, **keys):
    return {"type": "event_builder", "inputs": list(inputs), "settings": {"match": "sequence"}, **keys}


def recorder(*inputs, **keys):
    return {"type": "recorder", "inputs": list(inputs), **keys}


@pytest.fixture(scope="module")
def cosmics(tmp_path_factory):
    return take(Daq(tmp_path_factory.mktemp("cosmics")), everything(shared_file(COSMICS)))


@pytest.fixture
def small_batches(monkeypatch):
    for name, size in {"_BATCH_BYTES": 100_000, "_BATCH_ROWS": 50, "_BATCH_HITS": 64, "_BATCH_CELLS": 300}.items():
        monkeypatch.setattr(tables, name, size)
    monkeypatch.setattr(hit_order, "_BLOCK_HITS", 16)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.usefixtures("small_batches")
def test_the_real_cosmics_are_the_same_in_every_format(cosmics, tmp_path):
    found = assert_all_formats_agree(cosmics, tmp_path)
    assert (len(found["tpg/hits"]["channel"]), found["builder/events"]["complete"].count(True)) == (495, 5)
    assert found["builder/event_hits"]["event"]
    assert sum(found["spectra/histogram"]["count"]) > 400
    for name in ("all.h5", "all.root", "one.parquet"):
        told = about(tmp_path / name)
        assert (told["run"], told["report"], told["streams"], told["damage"]) == (
            1,
            cosmics.report,
            cosmics.streams,
            [],
        )
    with h5py.File(tmp_path / "all.h5") as file:
        assert file["tpg/hits"].dtype == daqling.HIT_DTYPE
        assert file["spectra/histogram"].attrs["range"].tolist() == [16, 1040]
    with uproot.open(tmp_path / "all.root") as file:
        spectrum = file["spectra/class0/channel46"]
        assert spectrum.axis().edges().tolist() == list(range(16, 1041, 32))
        assert spectrum.member("fEntries") == cosmics.histogram()[46].sum() > 0


def test_without_options_the_command_writes_what_is_expected(daq, cosmics):
    told = daq("export", cosmics.path, "--to", "run1.csv").stdout
    assert (daq.folder / "run1.csv").read_text() == shared_file("expected/cosmics.hits.csv").read_text()
    assert "tpg/hits: 495" in told
    assert "For another, add --what events or histogram or fragments or event_hits." in told
    daq("export", cosmics.path, "--to", "again.wibeth")
    assert (daq.folder / "again.wibeth").read_bytes() == shared_file(COSMICS).read_bytes()
    assert names_in(daq.folder) == ["again.wibeth", "run1.csv"]


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("Run7_Events.CSV", "builder/events"),
        ("event_hits.csv", "builder/event_hits"),
        ("spectra.csv", "spectra/histogram"),
        ("histograms.csv", "spectra/histogram"),
        ("fragments.csv", "wib/fragments"),
        ("builder.bin", "builder/fragments"),
        ("prevents.csv", "tpg/hits"),
    ],
)
def test_a_file_of_one_table_takes_the_one_in_its_name(cosmics, tmp_path, name, table):
    assert list(cosmics.export(tmp_path / name).counts) == [table]


def test_options_pick_tables_events_and_sources(daq, cosmics):
    options = ("--what", "fragments,event_hits", "--events", "2-3", "--source", 100001, "--source", 100003)
    daq("export", cosmics.path, "--to", "a:b c.data", "--format", "root", *options)
    expected = {}
    for name in ("builder/fragments", "builder/event_hits"):
        table = tables_in(cosmics)[name]
        kept = [e in (2, 3) and s in (100001, 100003) for e, s in zip(table["event"], table["source"], strict=True)]
        expected[name] = {key: [v for v, keep in zip(table[key], kept, strict=True) if keep] for key in table}
        assert any(kept)
    assert read_root(daq.folder / "a:b c.data") == expected
    hits = read_csv(cosmics.export(daq.folder / "hits.csv", sources=[100002]).path)
    assert hits["time_start"] == cosmics.hits()["time_start"][cosmics.hits()["source"] == 100002].tolist() != []


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("x.xlsx", {}, "tells no format"),
        ("x.h5", {"format": "hdf"}, "Choose from: hdf5, root"),
        ("nowhere/x.h5", {}, "There is no folder"),
        ("x.daq", {"format": "raw"}, "taken for a run file"),
        ("x.csv", {"what": "evnts"}, 'Did you mean "events"'),
        ("x.csv", {"what": ["hits", "events"]}, "holds one table"),
        ("x.csv", {"what": "fragments", "modules": ["wib", "builder"]}, "Choose one: --module wib or builder"),
        ("x.bin", {"what": "hits"}, "holds fragments, not hits"),
        ("x.h5", {"modules": "tgp"}, r'no records of "tgp".*tpg \(hits\)'),
        ("x.dune.h5", {"modules": "tpg"}, "no table of tpg for DUNE"),
        ("x.h5", {"sources": [7]}, "no source 7 in the .*. It has: 100000, "),
        ("x.h5", {"events": range(6, 9)}, "no event from 6 to 8"),
        ("x.h5", {"events": range(0)}, "no stretch"),
        ("x.root", {"snapshot": 9}, "lacks the snapshot 9"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_reason(cosmics, tmp_path, name, options, message):
    with pytest.raises(RequestError, match=message):
        cosmics.export(tmp_path / name, **options)
    assert names_in(tmp_path) == []


def test_dunes_layout_has_the_events_and_says_where_their_sources_are(cosmics, tmp_path):
    records = assert_dune_agrees(cosmics, tmp_path)
    assert any(subsystem == 3 for _, fragments in records for subsystem, _ in fragments)
    with h5py.File(tmp_path / "events.dune.h5") as file:
        assert (file.attrs["filelayout_version"], file.attrs["run_number"].dtype) == (5, np.uint32)
        assert json.loads(file.attrs["filelayout_params"])["record_name_prefix"] == file.attrs["record_type"]
        places = [{"subsys": 1, "id": 100000 + n, "geoids": [3 | 1 << 16 | n << 48]} for n in range(4)]
        assert json.loads(file.attrs["source_id_geo_id_map"]) == {"map_entries": places}
        assert {"TR_Builder_0x00000000_TriggerRecordHeader", "Detector_Readout_0x000186a0_WIBEth"} < set(
            file["TriggerRecord000005.0000/RawData"]
        )


def test_a_fragment_of_real_frames_has_the_header_that_dune_gave_them(daq):
    real = shared_file("data/wibeth/pdhd_fragment.bin").read_bytes()
    reader = file_reader(shared_file("data/wibeth/pdhd_2frames.wibeth"))
    matcher = {**builder("wib"), "settings": {"match": "timestamp", "window": 4096}}
    run = take(daq, {"wib": reader, "builder": matcher, "disk": recorder("builder")})
    ((_, fragments),) = read_dune(run.export(daq.folder / "x.hdf5", format="dune").path)
    ((ours, payload),), theirs = fragments.values(), DUNE_FRAGMENT.unpack_from(real)
    assert payload == real[72:]
    # The others are the size, and the numbers and times of their run, trigger and source.
    assert ours[:2] + ours[8:14] == theirs[:2] + theirs[8:14]


def test_wib2_has_its_own_type_and_places_and_a_name_that_misleads_is_told(daq):
    source = emulator(format="wib2", sources=[207033], count=2, rate="max")
    run = take(daq, {"wib": source, "builder": builder("wib"), "disk": recorder("builder")})
    assert_dune_agrees(run, daq.folder)
    with h5py.File(daq.folder / "events.dune.h5") as file:
        assert "Detector_Readout_0x000328b9_WIB" in file["TriggerRecord000001.0000/RawData"]
        (entry,) = json.loads(file.attrs["source_id_geo_id_map"])["map_entries"]
        assert entry["geoids"][0] >> 16 == 2 | 7 << 16 | 33 << 32
    assert "has the table events, and not the one in its name" in run.export(daq.folder / "hits.csv").notes[0]


def test_values_of_64_bits_survive(daq):
    frames = np.fromfile(shared_file(COSMICS), "<u8").reshape(-1, 900)
    frames[:, 1] += np.uint64(2**64 - 2 * 10**17 + 1)
    frames.tofile(daq.folder / "late.wibeth")
    packets = [struct.pack("<QQIIQ", 2**63 + 1 + n, 0, 2**32 - 2, 32, 2**64 - 99 + n) for n in range(3)]
    (daq.folder / "late.counter").write_bytes(b"".join(packets))
    counted = {"link": file_reader("late.counter", format="counter"), "joiner": builder("link")}
    found = {}
    for name, modules in {"wib": everything("late.wibeth"), "link": {**counted, "disk": recorder("joiner")}}.items():
        (daq.folder / name).mkdir()
        run = take(daq, modules)
        found |= assert_all_formats_agree(run, daq.folder / name)
        assert_dune_agrees(run, daq.folder / name)
    assert found["tpg/hits"]["time_start"][0] == found["builder/events"]["timestamp"][0] == 2**64 - 10**17 + 1
    assert found["joiner/events"]["number"] == [2**63 + 1, 2**63 + 2, 2**63 + 3]
    assert run.export(daq.folder / "x.bin").path.read_bytes() == b"".join(packets)


def test_an_empty_run_gives_empty_tables_with_their_columns(daq):
    (daq.folder / "empty").touch()
    modules = everything("empty")
    modules["wib"]["settings"] |= {"sources": [100000], "sparse": True}
    run = take(daq, modules)
    found = assert_all_formats_agree(run, daq.folder)
    assert (len(found), [name for name, table in found.items() if any(table.values())]) == (6, [])
    assert assert_dune_agrees(run, daq.folder) == []
    assert run.export(daq.folder / "x.bin").path.read_bytes() == b""


def test_a_run_without_a_recorder_says_that_it_has_nothing(daq):
    run = take(daq, {"gen": emulator(count=1)})
    assert "nothing was recorded" in daq("export", run.path, "--to", "x.h5", status=2).stderr


@pytest.mark.usefixtures("small_batches")
def test_a_farm_with_incomplete_events_exports_as_one_run_and_is_called_lossy(daq):
    faults = {"drop": [7, 8, 150], "duplicate": [20], "truncate": [30], "sources": [1]}
    modules = {
        "gen": emulator(sources=3, count=160, size=400, rate="max", faults=faults),
        "builder": builder("gen", replicas=3),
        "disk": recorder("builder", "gen", replicas=2, settings={"max_file_size": "64KiB"}),
    }
    run = take(daq, modules, status=3)
    assert len(run.files) > 4
    events = assert_all_formats_agree(run, daq.folder)["builder/events"]
    assert events["number"] == list(range(160))
    assert (events["missing"][8], events["reasons"][8]) == ([1], [daqling.Absence.LOST])
    assert_dune_agrees(run, daq.folder)
    assert read_parquet(run.export(daq.folder / "x.pq", modules="builder-1").path)["number"] == list(range(1, 160, 3))

    told = daq("export", run.path, "--to", "events.csv").stdout
    assert "Run 1 is lossy" in told
    assert "late or duplicate fragments into no event" in told
    whole = [bytes(record.payload) for record in run.records("gen") if len(record.payload) == 400]
    assert run.export(daq.folder / "x.bin").path.read_bytes() == b"".join(whole)


@pytest.mark.usefixtures("small_batches")
def test_the_hits_of_farms_and_of_several_finders_come_in_order_and_packets_as_they_were(daq):
    path = shared_file("data/wibeth/cold_pulser.wibeth")
    finder = {"type": "tpg", "inputs": ["wib"], "replicas": 2}
    modules = {
        "wib": file_reader(path),
        "low": {**finder, "settings": {"threshold": 1400}},
        "high": {**finder, "settings": {"threshold": 1500}},
        "disk": recorder("wib", "low", "high", replicas=2),
    }
    run = take(daq, modules)
    exported = run.export(daq.folder / "hits.parquet")
    assert list(zip(*read_parquet(exported.path).values(), strict=True)) == run.hits().tolist()
    assert exported.counts == {"low+high/hits": 2 * 3072}
    assert "For one, add --module low or high." in exported.notes[-1]
    assert run.export(daq.folder / "x.raw").path.read_bytes() == path.read_bytes()


def test_overlapping_events_give_each_packet_once_in_a_file_that_plays(daq):
    modules = chain(file_reader(shared_file(COSMICS)))
    del modules["tpg"]
    windows = {"period": 8192, "before": 16384, "after": 16384}
    modules["trigger"] = {"type": "periodic_trigger", "inputs": ["wib"], "settings": windows}
    modules["disk"] = recorder("builder")
    run = take(daq, modules)
    assert sum(len(event.fragments) for event in run.events()) > 2 * 132
    assert run.export(daq.folder / "x.bin").path.read_bytes() == shared_file(COSMICS).read_bytes()


@pytest.mark.usefixtures("small_batches")
def test_tristans_spectra_give_dqdks_csv_and_any_snapshot(daq):
    settings = {"layout": "tristan", "channels": 12, "classes": 4, "bins": 64}
    modules = {
        "tile": emulator(format="tristan", rate="1kHz"),
        "spectra": {"type": "histogram", "inputs": ["tile"], "settings": settings},
        "disk": recorder("spectra"),
    }

    def await_more(counter, than):
        wait_until(lambda: system.status()["modules"]["spectra"]["counters"][counter] > than)

    with daq.system(modules) as system:
        await_more("entries", 2000)
        system.send("spectra", "snapshot")
        await_more("snapshots", 0)
        await_more("entries", system.status()["modules"]["spectra"]["counters"]["entries"] + 2000)
    run = daq.last_run()
    table = assert_all_formats_agree(run, daq.folder)["spectra/histogram"]
    lines = [",".join(map(str, row)) for row in zip(*table.values(), strict=True)]
    assert run.export(daq.folder / "x.csv").path.read_text().splitlines() == ["Channel,Histo,Energy,Freq", *lines]
    early = read_hdf5(run.export(daq.folder / "early.h5", snapshot=0).path)["spectra/histogram"]
    assert early == cells(run.snapshot(number=0).counts()) != table


def damaged_copy(run, folder, module):
    shutil.copytree(run.path, folder)
    data = bytearray((folder / "disk.0000.daq").read_bytes())
    stream = list(run.streams).index(module)
    own = [at for kind, offset, at in chunks_of(data) if kind == RECORDS and data[offset + 12] == stream]
    data[max(own, key=len)[40]] ^= 1
    (folder / "disk.0000.daq").write_bytes(data)
    return folder


def test_damage_is_told_and_what_is_sound_is_exported(daq, cosmics):
    path = damaged_copy(cosmics, daq.folder / "run", "builder")
    with pytest.raises(daqling.DamagedFileError):
        daqling.open(path).export(daq.folder / "x.h5")
    assert names_in(daq.folder) == ["run"]
    told = daq("export", path, "--to", "x.h5", status=3).stderr
    run = daqling.open(path, skip_damage=True)
    assert read_hdf5(daq.folder / "x.h5") == tables_in(run) != tables_in(cosmics)
    assert about(daq.folder / "x.h5")["damage"] == run.damage == [told.removeprefix("damage: ").strip()]


def test_a_histogram_that_is_lost_does_not_cost_the_other_tables(cosmics, tmp_path):
    run = daqling.open(damaged_copy(cosmics, tmp_path / "run", "spectra"), skip_damage=True)
    exported = run.export(tmp_path / "x.root")
    assert 'lacks the final table of "spectra"' in exported.damage[-1]
    assert set(read_root(exported.path)) == set(tables_in(cosmics)) - {"spectra/histogram"}
    with pytest.raises(RequestError, match="lacks the final table"):
        run.export(tmp_path / "spectra.csv")


def test_a_file_is_replaced_only_when_told_and_never_one_of_the_run(daq, cosmics):
    path = daq.folder / "x.csv"
    path.write_text("mine")
    assert "--force" in daq("export", cosmics.path, "--to", path, status=2).stderr
    assert path.read_text() == "mine"
    daq("export", cosmics.path, "--to", path, "--force")
    assert path.read_text().startswith("time_start,")

    other = daq.folder / "other.csv"
    with pytest.raises(RequestError, match="exists"):
        cosmics.export(other, progress=lambda _: other.write_text("came meanwhile"))
    assert other.read_text() == "came meanwhile"
    os.mkfifo(daq.folder / "pipe")
    papers = [(cosmics.path / name, "part of the run") for name in ("report.json", "plots.json")]
    for target, message in (*papers, (daq.folder / "pipe", "no plain file")):
        with pytest.raises(RequestError, match=message):
            cosmics.export(target, format="csv", force=True)
    assert names_in(daq.folder) == ["other.csv", "pipe", "x.csv"]


@pytest.mark.parametrize("name", ["report.far.json", "fetched.far.json"])
def test_the_papers_of_a_host_are_never_replaced(cosmics, tmp_path, name):
    paper = shutil.copytree(cosmics.path, tmp_path / "run") / name
    paper.write_text("{}")
    with pytest.raises(RequestError, match="part of the run"):
        daqling.open(paper.parent).export(paper, format="csv", force=True)
    assert paper.read_text() == "{}"


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    modules = {"gen": emulator(sources=4, count=100, size=120_000, rate="max"), "builder": builder("gen")}
    return take(Daq(tmp_path_factory.mktemp("large")), {**modules, "disk": recorder("builder")})


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_export_streams_and_leaves_the_old_file_if_it_is_interrupted(large, tmp_path, suffix):
    path, steps = tmp_path / f"fragments.{suffix}", []
    large.export(path, events=range(2, 8), progress=steps.append)
    assert steps[-2] > 0.6
    steps.clear()
    old = path.read_bytes()

    def stop_late(done):
        steps.append(done)
        if done > 0.6:
            raise KeyboardInterrupt

    tracemalloc.start()
    with pytest.raises(KeyboardInterrupt):
        large.export(path, force=True, progress=stop_late)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 0.3 * large.files[0].path.stat().st_size
    assert len(steps) > 10
    assert steps == sorted(steps)
    assert (names_in(tmp_path), path.read_bytes()) == ([path.name], old)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_file(daq, cosmics, number):
    """The signal comes when the file is written, and not yet named."""
    script = f"""
import os, signal, daqling.cli
signal.signal({number:d}, signal.SIG_DFL)  # A shell's background job ignores SIGINT.
os.fsync = lambda _: os.kill(os.getpid(), {number:d})
daqling.cli.main()
"""
    command = [sys.executable, "-c", script, "export", cosmics.path, "--to", "x.bin"]
    result = subprocess.run(command, cwd=daq.folder, capture_output=True, text=True, timeout=DEADLINE)
    assert (result.returncode, result.stderr) == (-number, "Interrupted. No unfinished file is left.\n")
    assert names_in(daq.folder) == []


@pytest.mark.parametrize("suffix", ["h5", "root", "parquet", "dune.h5"])
def test_a_full_disk_is_a_message_and_leaves_no_file(daq, cosmics, suffix):
    (daq.folder / "small").mkdir()
    prefix = [*in_private_mounts(f"-t tmpfs -o size=200k tmpfs {daq.folder}/small")]
    prefix += ["sh", "-c", '"$@"; status=$?; ls small; exit $status', "sh"]
    name = f"small/fragments.{suffix}"
    result = daq("export", cosmics.path, "--to", name, status=1, prefix=prefix)
    assert result.stdout + result.stderr == f"Could not write {name}: No space left on device. Nothing was exported.\n"


def test_a_terminal_gets_a_bar(daq, cosmics):
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", 0) as terminal, os.fdopen(theirs, "wb") as stderr:
        command = [DAQ, "export", cosmics.path, "--to", "[red].bin"]
        environment = {**os.environ, "TERM": "xterm"}
        process = subprocess.Popen(command, cwd=daq.folder, stdout=subprocess.DEVNULL, stderr=stderr, env=environment)
        stderr.close()
        shown = b""
        while b"100%" not in shown:  # Reading fails once the command has ended.
            shown += terminal.read(4096)
        assert process.wait(DEADLINE) == 0
    assert b"[red].bin" in shown


def test_hits_in_any_order_are_sorted_as_a_run_sorts_them(tmp_path, monkeypatch):
    monkeypatch.setattr(hit_order, "_BLOCK_HITS", 7)
    monkeypatch.setattr(hit_order, "_SCRATCH_IN_MEMORY", 1000)
    random = np.random.default_rng(1)
    hits = np.zeros(5000, daqling.HIT_DTYPE)
    hits["time_start"] = random.integers(2**64 - 300, 2**64, len(hits), np.uint64)
    hits["source"], hits["channel"] = random.integers(0, 3, (2, len(hits)))
    hits["adc_integral"] = range(len(hits))
    batches = list(hit_order.in_order(np.array_split(hits, [0, 1, *range(100, 5000, 333)]), tmp_path, 100))
    assert np.concatenate(batches).tolist() == sorted(hits.tolist(), key=lambda hit: hit[:3])
    assert max(map(len, batches)) < 300


def test_the_manuals_example_reads_what_it_exports(cosmics, tmp_path, monkeypatch, capsys):
    (tmp_path / "runs").symlink_to(cosmics.path.parent)
    monkeypatch.chdir(tmp_path)
    exec(example("docs/export.md", "python"), {})
    size = len(cosmics.event(0).fragments[0].payload)
    assert capsys.readouterr().out.splitlines() == [f"495 hits, and a packet of {size} bytes"] * 3
