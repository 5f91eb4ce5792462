"""The whole topology, run within the test."""

import tempfile
import unittest
from pathlib import Path

import daqling

TOPOLOGY = Path(__file__).parents[1] / "my_experiment.json"


class TestRun(unittest.TestCase):
    def test_the_pulses_that_reach_the_level_are_recorded(self):
        settings = ["pulser.period=10us", "pulser.count=1000", "filter.level=900"]
        with (
            tempfile.TemporaryDirectory() as folder,
            daqling.System(TOPOLOGY, output=folder, overrides=settings) as lab,
        ):
            report = lab.run()
            records = daqling.open(lab.run_folder()).records("filter")
            amplitudes = [int.from_bytes(record.payload, "little") for record in records]
        assert report["status"] == "clean", report["problems"]
        assert sorted(amplitudes) == list(range(900, 1000))
        assert report["modules"]["filter"]["counters"]["rejected"] == 900
