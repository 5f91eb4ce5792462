"""`file_reader` plays DUNE's HDF5 and fragment files, and accounts for what they lack."""

import itertools
import random
import struct
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

import daqling
from daqling import _core
from dune_files import FRAME, SPAN, Fragment, column, read_out, write_fragments, write_hdf5
from harness import ROOT, chain, in_private_mounts, recording, shared_file
from staying import pids, staying
from test_real_data import CASES, assert_expected, data_file, frames_in

START = 10**17  # Of the cosmics.
WRITERS = {
    "hdf5": write_hdf5,
    "compressed": lambda *given: write_hdf5(*given, compression="gzip", compression_opts=1, chunks=(50, 1)),
    "time slices": lambda *given: write_hdf5(*given, kind="TimeSlice", dtype="uint8"),
    "fragments": write_fragments,
}


@pytest.fixture
def frames():
    return frames_in(data_file("cosmics"))


def reader(**settings):
    return {"type": "file_reader", "settings": {"path": "data", **settings}}


def records_of(frames, *windows):
    """The windows are in frames from the start."""
    return [read_out(frames, START + int(begin * SPAN), START + int(end * SPAN)) for begin, end in windows]


def play(daq, status=0, **settings):
    modules = {name: {**module, "process": "all"} for name, module in recording(reader(**settings)).items()}
    return daq.run(modules, status=status)


def numbers(run, source=100000):
    """The place of each of the source's frames among the cosmics."""
    return [(record.timestamp - START) // SPAN for record in run.records() if record.source == source]


def counters(run, *names):
    return tuple(run.report["modules"]["gen"]["counters"][name] for name in names)


def assert_balanced(run):
    for source, account in run.report["modules"]["gen"]["sources"].items():
        sequences = [record.sequence for record in run.records() if record.source == int(source)]
        assert len(sequences) == account["received"]
        assert max(sequences) - min(sequences) + 1 == account["received"] - account["duplicate"] + account["lost"]


def refusal(daq, **settings):
    with pytest.raises(daqling.TopologyError) as caught:
        _core.Plan(daq.folder / daq.topology(recording(reader(**settings))), [])
    return str(caught.value)


def test_a_real_fragment_that_is_cut_short_gives_its_whole_frames_and_tells_of_the_rest(daq):
    run = play(daq, status=3, path=str(shared_file("data/wibeth/pdhd_fragment.bin")))
    records = list(run.records())
    assert [(r.source, r.sequence, r.timestamp, r.span) for r in records] == [
        (100000, 2214, 107544625968523275, SPAN),
        (100000, 2215, 107544625968523275 + SPAN, SPAN),
    ]
    by_dunes_software = np.fromfile(shared_file("data/wibeth/pdhd_fragment.adc.bin"), "<i2").reshape(64, 128)
    assert np.array_equal(daqling.wib.unpack(b"".join(r.payload for r in records), "wibeth"), by_dunes_software)
    assert counters(run, "damaged", "cut_off", "malformed") == (1, 91, 0)
    (problem,) = (line for line in run.report["problems"] if "source 100 for trigger 8" in line)
    assert problem.endswith("is cut short: it has 14472 of 669672 bytes, and 2 of 93 packets")


@pytest.mark.parametrize(("case", "layout"), [*(("cosmics", layout) for layout in WRITERS), ("pulser", "hdf5")])
def test_overlapping_windows_in_any_order_give_the_expected_hits_and_events(daq, case, layout):
    frames = frames_in(data_file(case))
    times = sorted({time for _, time in frames})
    records = [read_out(frames, times[n] + 700, times[n : n + 11][-1] + 700) for n in range(0, len(times), 7)]
    random.Random(1).shuffle(records)
    WRITERS[layout](daq.folder / "data", records)
    modules = chain(reader(), *CASES[case][1:])
    run = daq.run({name: {**module, "process": "all", "ring": 1} for name, module in modules.items()})
    assert_expected(run, case)
    stored = sum(len(fragment.payload) for fragments in records for fragment in fragments) // FRAME
    wib = run.report["modules"]["wib"]["counters"]
    assert (wib["records_out"], wib["repeated"]) == (len(frames), stored - len(frames))


def test_exported_events_play_back_as_the_frames_that_they_hold(daq):
    first = daq.run(chain(reader(path=str(data_file("cosmics")), format="wibeth"), *CASES["cosmics"][1:]))
    first.export(daq.folder / "data", format="dune")
    held = {(each.source, each.timestamp): bytes(each.payload) for event in first.events() for each in event.fragments}
    assert len(held) > 10
    again = play(daq, status=3)  # DUNE's layout marks a cut event as incomplete.
    assert {(each.source, each.timestamp): bytes(each.payload) for each in again.records()} == held
    assert counters(again, "flagged") == (5 * sum(event.cut for event in first.events()),)


def test_time_between_windows_is_a_resync_and_no_loss_also_in_a_replay(daq, frames):
    write_hdf5(daq.folder / "data", records_of(frames, (0, 2.2), (2.7, 4), (4, 6), (9, 10), (20.5, 22.5)))
    run = play(daq)
    wanted = [0, 1, 2, 3, 4, 5, 9, 20, 21, 22]
    assert [bytes(r.payload) for r in run.records()] == [
        frames[source, START + n * SPAN] for n in wanted for source in range(100000, 100004)
    ]
    assert_balanced(run)
    for each in (run, play(daq, path="runs/run000001")):
        for account in each.report["modules"]["gen"]["sources"].values():
            assert account == {"received": 10, "lost": 0, "duplicate": 0, "reordered": 0, "resyncs": 2}


def test_repeat_and_source_offset_apply(daq, frames):
    write_fragments(daq.folder / "data", records_of(frames, (0, 2), (5, 7)))
    run = play(daq, repeat=2, source_offset=10)
    assert numbers(run, 100013) == [0, 1, 5, 6, 7, 8, 12, 13]
    assert_balanced(run)


def test_frames_that_a_window_asked_for_and_lacks_are_lost_and_events_say_so(daq, frames):
    del frames[100001, START + 2 * SPAN]
    records = records_of(frames, (0, 6), (10, 16), (20, 26))
    records[0][0] = replace(records[0][0], payload=records[0][0].payload[: 4 * FRAME + 100], size=72 + 6 * FRAME)
    records[1][2] = replace(records[1][2], payload=b"", errors=1)
    records[2][3] = replace(records[2][3], payload=records[2][3].payload[FRAME : 4 * FRAME], errors=2)
    write_hdf5(daq.folder / "data", records)
    modules = {
        "gen": reader(),
        "clock": {"type": "periodic_trigger", "inputs": ["gen"], "settings": {"period": SPAN, "before": 0, "after": 1}},
        "buffer": {"type": "latency_buffer", "inputs": ["gen", "clock"]},
        "builder": {"type": "event_builder", "inputs": ["buffer", "clock"], "settings": {"match": "decision"}},
        "disk": {"type": "recorder", "inputs": ["builder"]},
    }
    run = daq.run({name: {**module, "process": "all"} for name, module in modules.items()}, status=3)
    assert [account["lost"] for account in run.report["modules"]["gen"]["sources"].values()] == [2, 1, 6, 1]
    assert counters(run, "damaged", "cut_off", "flagged", "malformed") == (1, 2, 2, 0)
    events = {(event.timestamp - START) // SPAN: event for event in run.events()}
    lacking = {2: 100001, 4: 100000, 5: 100000, 20: 100003, 24: 100003, 25: 100003} | dict.fromkeys(
        range(10, 16), 100002
    )
    for number in (*range(6), *range(10, 16), *range(20, 26)):
        assert list(events[number].missing) == ([lacking[number]] if number in lacking else [])
        assert not events[number].cut


def test_a_frame_that_only_a_later_window_has_is_not_taken_for_a_repeat(daq, frames):
    (later,) = records_of(frames, (1, 8))
    del frames[100000, START + 3 * SPAN]
    write_fragments(daq.folder / "data", [*records_of(frames, (0, 6)), later])
    run = play(daq)
    assert sorted(numbers(run)) == list(range(8))
    assert_balanced(run)


def test_other_data_with_the_same_times_are_not_taken_for_repeats(daq):
    real = shared_file("data/wib2/femb.wib2").read_bytes()  # All its timestamps are 0.
    packets = [real[start : start + 5664] for start in range(0, 3 * 5664, 5664)]
    write_hdf5(daq.folder / "data", [[Fragment(7, (0, 384), packet, type=2)] for packet in packets])
    assert [bytes(record.payload) for record in play(daq, format="wib2").records()] == packets


def test_a_corrupt_time_costs_only_its_own_frame(daq, frames):
    records = records_of(frames, (0, 4), (10, 14), (20, 24))
    for record, frame in ((0, 3), (1, 0), (2, 1)):
        payload = bytearray(records[record][0].payload)
        payload[frame * FRAME + 14] ^= 0x10
        records[record][0].payload = bytes(payload)
    write_fragments(daq.folder / "data", records)
    run = play(daq, status=3)
    assert numbers(run) == [0, 1, 2, 11, 12, 13, 20, 22, 23]
    assert counters(run, "malformed") == (3,)
    assert_balanced(run)


def test_a_fragment_file_is_read_on_behind_damage(daq, frames):
    first, second, third = (record[0] for record in records_of(frames, (0, 4), (10, 12), (20, 22)))
    third = replace(third, payload=third.payload + bytes(9), version=6)
    (daq.folder / "data").write_bytes(
        first.packed()[:-8000] + second.packed() + bytes(20000) + third.packed() + b"\x22"
    )
    run = play(daq, status=3)
    assert numbers(run) == [0, 1, 10, 11, 20, 21]
    assert counters(run, "damaged", "cut_off", "malformed") == (4, 2, 1)
    assert any("20000 bytes" in line and "from byte 35344 on" in line for line in run.report["problems"])
    assert_balanced(run)


def test_damaged_datasets_are_named_and_the_others_are_read(daq, frames):
    records = records_of(frames, (0, 2), (4, 6), (8, 10))
    records[2][0].size = 256  # The dataset's length counts.
    records[2].append(Fragment(1, (0, 1), bytes(56), type=6))
    write_hdf5(daq.folder / "data", records, record_errors=1)
    name = "/TriggerRecord000001.0000/RawData/Detector_Readout_0x00000064_WIBEth"
    with h5py.File(daq.folder / "data", "r+") as file:
        file[name][0] = 0
        file.create_dataset("hollow", (10**12, 1), "int8", chunks=(72, 1))[:72] = column(records[0][0].packed()[:72])
        file["numbers"] = np.arange(100.0)
        file["TriggerRecord000000.0000/loop"] = file["TriggerRecord000000.0000"]
        file["elsewhere"] = h5py.ExternalLink("nowhere.h5", "/")
        file.create_dataset("outside", data=column(records[0][0].packed()), external=daq.folder / "outside")
    run = play(daq, status=3)
    assert (numbers(run), numbers(run, 100001)) == ([0, 1, 8, 9], [0, 1, 4, 5, 8, 9])
    assert counters(run, "damaged", "flagged") == (4, 3)
    for words in (name, "no column of bytes", "in another file", "only a part", "1 of type 6 (Trigger_Primitive)"):
        assert any(words in line for line in run.report["problems"] + run.report["remarks"])


def test_another_type_is_read_with_a_format_of_its_own_and_keeps_dunes_ids(daq):
    times = [5, 5, 8, 20, 20, 31, 90]
    primitives = [struct.pack("<H6xQ16xi20x", 1, time, channel) for channel, time in enumerate(times)]
    parts = [((0, 25), primitives[:5]), ((15, 40), primitives[3:6]), ((80, 99), primitives[6:])]
    write_hdf5(daq.folder / "data", [[Fragment(7, window, b"".join(some), type=6)] for window, some in parts])
    run = play(daq, fragment_type=6, format={"size": 56, "timestamp": {"offset": 8, "bytes": 8}})
    assert [(r.source, r.timestamp, bytes(r.payload)) for r in run.records()] == list(
        zip(itertools.repeat(7), times, primitives)
    )


def test_files_that_cannot_be_played_are_refused_with_the_cause_and_nothing_else(daq, frames, capfd):
    path = daq.folder / "data"
    (record,) = records_of(frames, (0, 2))
    write_hdf5(path, [record])
    whole = path.read_bytes()
    assert 'needs a "fragment_type"' in refusal(daq, format="wibeth_unpacked")
    assert 'needs a "format" for fragments of type 3 (DAPHNE)' in refusal(daq, fragment_type=3)
    assert 'needs a fixed "size"' in refusal(daq, format="raw", fragment_type=12)
    assert "has no fragment of type 2 (WIB). It has 4 of type 12 (WIBEth)" in refusal(daq, format="wib2")
    with h5py.File(path, "r+"):
        assert "is in use by a program that writes it" in refusal(daq)
    for content, words in (
        (whole[:-1], "is cut short"),
        (whole[:8] + bytes(len(whole)), "is a damaged HDF5 file"),
        (whole.replace(b"filelayout_version", b"some_other_version"), "not in DUNE's layout"),
        (whole.replace(b"SNOD", b"snod"), "It is damaged: /"),
        (replace(record[0], version=3).packed(), "a fragment of version 3"),
        (record[0].packed()[:40], "40 bytes"),
        (record[0].packed()[:7000], "has no whole packet"),
        (record[0].packed() + replace(record[0], id=101).packed(), "100 and 101 would both be source 100000"),
    ):
        path.write_bytes(content)
        message = refusal(daq)
        assert words in message
        assert str(path) in message
    path.write_bytes(record[0].payload)
    assert "is not one of DUNE's files" in refusal(daq, fragment_type=12, format="wibeth")
    assert capfd.readouterr() == ("", "")


def test_without_the_library_an_hdf5_file_says_what_to_install_and_other_files_play(daq, frames):
    write_hdf5(daq.folder / "data", records_of(frames, (0, 2)))
    write_fragments(daq.folder / "fragments", records_of(frames, (0, 2)))
    without = in_private_mounts(f"--bind /dev/null {ROOT}/build/release/daqling/lib/daqling/_hdf5_file.so")
    assert "install libhdf5-dev" in daq("check", daq.topology(recording(reader())), prefix=without, status=2).stderr
    daq("check", daq.topology(recording(reader(path="fragments"))), prefix=without)


def test_only_an_hdf5_file_loads_the_library_and_none_is_held_in_memory(daq, frames):
    payload = np.tile(np.frombuffer(frames[100000, START], "<u8"), (12000, 1))
    payload[:, 0] += np.arange(12000, dtype="u8") % 4096 << 40
    payload[:, 1] += np.arange(12000, dtype="u8") * SPAN
    write_hdf5(daq.folder / "data", [[Fragment(1, (START, START + 12000 * SPAN), payload.tobytes())]])
    raw = reader(path=str(data_file("cosmics")), format="wibeth")
    with staying(daq, {"big": reader(), "raw": raw}) as system:
        system.start()
        assert system.wait()["modules"]["big"]["counters"]["records_out"] == 12000
        big, raw = (Path(f"/proc/{pids(system)[name]}") for name in ("big", "raw"))
        assert "libhdf5" in (big / "maps").read_text()
        assert "libhdf5" not in (raw / "maps").read_text()
        peak_kilobytes = int((big / "status").read_text().split("VmHWM:")[1].split()[0])
        assert peak_kilobytes * 1024 < payload.nbytes / 2
