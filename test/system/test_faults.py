"""The emulator's faults, straight into the modules that follow it."""

import json

import pytest

from daqling import Absence
from harness import chain, emulator, recording

KINDS = ["drop", "duplicate", "reorder", "truncate", "silence", "reset"]
EVERYTHING = {**dict.fromkeys(KINDS, 0.004), "silence_length": 20}


def injected(run, name):
    return {kind: run.report["modules"][name]["counters"][f"injected_{kind}"] for kind in KINDS}


def test_the_whole_chain_accounts_for_every_fault(daq):
    source = emulator(format="wibeth", sources=3, count=3000, rate="max", tracks="1kHz", faults=EVERYTHING)
    run = daq.run(chain(source), status=3)
    made, modules = injected(run, "wib"), run.report["modules"]
    assert all(made.values())
    sources = modules["wib"]["sources"].values()
    assert [sum(each[key] for each in sources) for key in ("lost", "duplicate", "reordered", "resyncs")] == [
        made["drop"] + made["truncate"] + made["silence"],
        made["duplicate"],
        made["reorder"],
        made["reset"],
    ]
    assert [each["received"] - each["duplicate"] + each["lost"] for each in sources] == [3000] * 3
    tpg = modules["tpg"]["counters"]
    assert (tpg["malformed"], tpg["duplicates"], tpg["late"]) == (made["truncate"], made["duplicate"], made["reorder"])
    assert f"wib: {made['drop']} packets were dropped on purpose" in run.report["remarks"]
    events = list(run.events())
    assert {event.complete for event in events} == {True, False}
    assert {len(fragment.payload) for event in events for fragment in event.fragments} == {7200}


@pytest.mark.parametrize("rate", ["max", "500Hz"])
@pytest.mark.parametrize("name", ["wibeth", "counter"])
def test_events_name_the_source_that_lacks_a_packet_and_why(daq, name, rate):
    faults = {"drop": [19], "duplicate": [25], "reorder": [39], "truncate": [55], "silence": [72], "sources": [1]}
    modules = chain(emulator(format=name, sources=2, count=100, rate=rate, faults={**faults, "silence_length": 12}))
    del modules["tpg"]
    period = 10 * (2048 if name == "wibeth" else {"max": 1000, "500Hz": 2_000_000}[rate])
    window = {"period": period, "after": period * 91 // 100}
    modules["trigger"] = {"type": "periodic_trigger", "inputs": ["wib"], "settings": window}
    modules["disk"]["inputs"] = ["builder"]
    events = list(daq.run(modules, status=3).events())[:9]
    lost, silent = {1: Absence.LOST}, {1: Absence.SILENT}
    assert [event.reasons for event in events] == [{}, lost, {}, {}, {}, lost, {}, silent, silent]
    assert [len(event.fragments) for event in events] == [20, 19, 20, 20, 20, 19, 20, 12, 16]


def test_the_checker_counts_truncated_packets_and_no_others(daq):
    source = emulator(size=48, count=20000, rate="max", faults=EVERYTHING)
    run = daq.run({"gen": source, "checker": {"type": "checker", "inputs": ["gen"]}}, status=3)
    assert run.report["modules"]["checker"]["counters"]["corrupt"] == injected(run, "gen")["truncate"] > 20


def test_faults_that_lose_nothing_leave_an_endless_run_clean(daq):
    source = emulator(format="wibeth", rate=2000, sources=2, faults={"duplicate": 0.3, "reorder": 0.3, "reset": 0.3})
    run = daq.run(recording(source), "--duration", "0.2")
    first, second = ({record.sequence for record in run.records() if record.source == each} for each in (0, 1))
    assert first == second == set(range(len(first)))
    assert injected(run, "gen")["reorder"] == sum(
        s["reordered"] for s in run.report["modules"]["gen"]["sources"].values()
    )


def test_the_resolved_topology_makes_the_same_faults_again(daq):
    faults = {**EVERYTHING, "duplicate": [700, 30], "sources": [5]}
    first = daq.run(recording(emulator(sources=[4, 5], size=64, count=2000, rate="max", faults=faults)), status=3)
    resolved = json.loads((first.path / "topology.json").read_text())["modules"]["gen"]["settings"]["faults"]
    assert resolved == {**faults, "duplicate": [30, 700]}
    daq("run", first.path / "topology.json", status=3)
    again = daq.last_run()
    assert again.path != first.path
    assert [bytes(record.payload) for record in again.records()] == [bytes(r.payload) for r in first.records()]


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"dorp": 0.1}, 'has no key "dorp". Did you mean "drop"?'),
        ({"drop": 5}, '"drop" must be a probability from 0 to 1, or a list of sequence numbers, not 5'),
        ({"reset": "often"}, '"reset" must be a probability'),
        ({"reorder": [3, -1]}, '"reorder" must be'),
        ({"drop": 0.7, "truncate": 0.7}, "has probabilities that add up to 1.4"),
        ({"silence_length": 0}, '"silence_length" must be'),
        ({"drop": 0.1, "sources": [7]}, 'has "faults" for source 7, which is not in its "sources"'),
        (0.1, "must be an object"),
    ],
)
def test_wrong_faults_are_refused_with_their_place(daq, faults, message):
    error = daq("check", daq.topology(recording(emulator(faults=faults))), status=2).stderr
    assert message in error
    assert "lab.json:" in error
