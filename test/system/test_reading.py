"""daqling.open."""

import shutil
import tracemalloc

import numpy as np
import pytest

import daqling
from harness import chain, emulator, recording

TRACKS = emulator(format="wibeth", sources=2, count=3000, rate="max", tracks=400)


def flip_a_bit(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def test_the_files_hold_what_the_report_counts(daq):
    modules = chain(TRACKS)
    modules["disk"]["inputs"] = ["wib", "tpg", "trigger", "buffer", "builder"]
    run = daq.run(modules)
    for name in modules["disk"]["inputs"]:
        sizes = [len(record.payload) for record in run.records(name)]
        counters = run.report["modules"][name]["counters"]
        assert (len(sizes), sum(sizes)) == (counters["records_out"], counters["bytes_out"])
    assert len(list(run.records())) == run.report["modules"]["disk"]["counters"]["records_in"]
    assert len(list(run.events())) == run.report["modules"]["builder"]["counters"]["events"] > 10
    assert len(run.hits()) == run.report["modules"]["tpg"]["counters"]["hits"]
    assert run.report["files"][0]["bytes"] == (run.path / "disk.0000.daq").stat().st_size


def test_one_event_or_the_hits_of_a_window_equal_those_of_the_whole(daq):
    run = daq.run(chain(TRACKS))
    hits = run.hits()
    for event in run.events():
        assert run.event(event.number) == event
        start, end = event.window
        inside = (hits["time_start"] >= start) & (hits["time_start"] < end)
        assert np.array_equal(run.hits(start=start, end=end), hits[inside])
    with pytest.raises(daqling.Error, match=f"no event {event.number + 1}"):
        run.event(event.number + 1)


def test_a_file_explains_itself(daq):
    run = daq.run(chain(TRACKS))
    alone = daqling.open(shutil.copy(run.path / "disk.0000.daq", daq.folder / "renamed.bin"))
    assert list(alone.events()) == list(run.events())
    assert alone.streams["builder"]["groups"][0]["format"]["name"] == "wibeth"
    assert alone.topology["modules"]["tpg"]["settings"]["threshold"] == 30
    assert alone.report == {}
    assert daqling.open(run.path / "disk.0000.daq").report == run.report


def test_the_resolved_topology_takes_the_same_run_again(daq):
    first = daq.run(chain(TRACKS), "--set", "wib.seed=5")
    daq("run", first.path / "topology.json")
    assert list(daq.last_run().events()) == list(first.events())


def test_several_recorders_give_each_record_once(daq):
    modules = {"gen": emulator(sources=2, count=100, rate="max")}
    for source in (0, 1):
        modules[f"disk{source}"] = {"type": "recorder", "inputs": [{"from": "gen", "sources": [source]}]}
    everything = [(source, sequence) for sequence in range(100) for source in (0, 1)]
    assert [(record.source, record.sequence) for record in daq.run(modules).records("gen")] == everything
    modules["overlap"] = {"type": "recorder", "inputs": [{"from": "gen", "sources": [0, 1]}]}
    assert [(record.source, record.sequence) for record in daq.run(modules).records("gen")] == everything
    modules["copy"] = {"type": "recorder", "inputs": ["gen"], "settings": {"directory": "other disk", "io": "plain"}}
    run = daq.run(modules)
    assert [(record.source, record.sequence) for record in run.records("gen")] == everything
    assert daq.folder / "other disk/run000003/copy.0000.daq" in [file.path for file in run.files]


def test_a_sampling_recorder_does_not_hold_its_source_back(daq):
    modules = recording({**emulator(count=20_000, rate="max"), "ring": "64KiB"})
    sampling = [{"from": "gen", "sampling": True}]
    modules["a_slow"] = {"type": "recorder", "inputs": sampling, "settings": {"max_rate": "100 kB/s"}}
    run = daq.run(modules)
    link = next(link for link in run.report["links"] if link["to"] == "a_slow")
    assert link["read"] + link["skipped"] == link["written"] == len(list(run.records("gen"))) == 20_000
    assert link["skipped"] > 0
    assert len(list(daqling.open(run.path / "a_slow.0000.daq").records())) == link["read"]


def test_damage_is_raised_or_skipped_but_never_hidden(daq):
    run = daq.run(chain(TRACKS))
    whole = {event.number: event for event in run.events()}
    flip_a_bit(run.files[0].path, 1_500_000)
    with pytest.raises(daqling.DamagedFileError, match=r"disk\.0000\.daq: the chunk at byte \d+"):
        list(run.events())
    run = daq.last_run(skip_damage=True)
    salvaged = list(run.events())
    assert len(run.damage) == 1
    assert 0 < len(salvaged) < len(whole)
    assert salvaged[-1].number == max(whole)
    assert all(event == whole[event.number] for event in salvaged if event.complete)
    assert "does not match its checksum" in daq("inspect", run.path, "--events", status=3).stdout


def test_a_file_that_the_report_lists_is_missed(daq):
    run = daq.run(recording(emulator(count=1)))
    run.files[0].path.unlink()
    with pytest.raises(daqling.DamagedFileError, match="is in the report, but it is not there"):
        daqling.open(run.path)


def test_a_wrong_path_or_name_gets_a_hint(daq):
    run = daq.run(recording(emulator(count=1)))
    with pytest.raises(daqling.Error, match=r"Did you mean .*run000001"):
        daqling.open(daq.folder / "runs")
    with pytest.raises(daqling.Error, match="is not a run file"):
        daqling.open(run.path / "report.json")
    with pytest.raises(daqling.Error, match=r'no records of "wib"\. It has those of: gen'):
        run.records("wib")


def test_reading_takes_no_more_memory_for_a_large_run(daq):
    run = daq.run(recording(emulator(count=20_000, size=7200, rate="max")))
    tracemalloc.start()
    total = sum(len(record.payload) for record in run.records())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 144e6
    assert peak < 5e6
