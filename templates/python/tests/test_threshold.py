"""One module on given records: an inlet before it, and an outlet behind it."""

import struct
import tempfile
import unittest
from pathlib import Path

import daqling

TOPOLOGY = {
    "plugins": [Path(__file__).parents[1] / "modules"],
    "modules": {
        "given": {"type": "inlet"},
        "filter": {"type": "threshold", "inputs": ["given"], "settings": {"level": 100}},
        "kept": {"type": "outlet", "inputs": ["filter"]},
    },
}


class TestThreshold(unittest.TestCase):
    def test_the_level_can_be_moved_in_a_run(self):
        with tempfile.TemporaryDirectory() as folder, daqling.System(TOPOLOGY, output=folder) as lab:
            lab.start()
            assert lab.send("filter", "move", level=200) == "The level is 200."
            for amplitude in (150, 199, 200, 250):
                lab.inlet("given").push(struct.pack("<H", amplitude))
            lab.stop()
            kept = [struct.unpack("<H", record.payload)[0] for record in lab.outlet("kept").records()]
        assert kept == [200, 250]
