"""Exports of a run with several builders, and of one whose report somebody has edited."""

import json
import shutil

import pytest

import daqling
from daqling.export import RequestError
from harness import ROOT


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "test/compatibility/0.1/runs/run000001", tmp_path / "run")


def test_events_that_no_builder_has_are_refused_and_those_of_one_are_taken(folder):
    run, to = daqling.open(folder), folder.parent / "some.h5"
    with pytest.raises(RequestError, match="has no event from 100 to 199"):
        run.export(to, events=range(100, 200))
    with pytest.raises(RequestError, match="is no stretch"):
        run.export(to, events=[1, 2])
    assert list(folder.parent.iterdir()) == [folder]
    assert run.export(to, events=range(10, 200), what="events").counts == {"builder/events": 0, "joiner/events": 2}


def test_a_source_of_another_module_is_refused_with_the_table_that_lacks_it(folder):
    with pytest.raises(RequestError, match=r"has no source 1 in the hits of tpg\. It has: 100000"):
        daqling.open(folder).export(folder.parent / "x.csv", sources=[1])


@pytest.mark.parametrize(("key", "value"), [("status", "good"), ("problems", None), ("modules", {"joiner": {}})])
def test_a_report_of_the_wrong_shape_is_damage_and_costs_no_data(daq, folder, key, value):
    path = folder / "report.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {key: value}))
    damage = f'report.json is damaged: its "{key}" is missing or wrong'
    with pytest.raises(daqling.DamagedFileError, match=damage):
        _ = daqling.open(folder).report
    result = daq("export", folder, "--module", "joiner", "--to", "events.csv", status=3)
    assert damage in result.stderr
    assert len((daq.folder / "events.csv").read_text().splitlines()) == 1 + 12
