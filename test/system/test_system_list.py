"""`daq systems`."""

import json

from harness import emulator, frozen, wait_until
from staying import staying, unique_name


def test_each_system_is_listed_with_its_state_also_one_that_does_not_answer(daq):
    names = [unique_name("first"), unique_name("second")]

    def listed():
        return {each.pop("name"): each for each in json.loads(daq("systems", "--json").stdout) if each["name"] in names}

    def rows():
        return sorted(line.split() for line in daq("systems").stdout.splitlines() if line.startswith(tuple(names)))

    modules, file = {"gen": emulator(rate=10)}, str(daq.folder / "lab.json")
    with staying(daq, modules, name=names[0]) as first, staying(daq, modules, name=names[1]) as second:
        pids = [first.status()["pid"], second.status()["pid"]]
        second.start()
        entries = {
            names[0]: {"pid": pids[0], "state": "ready", "run": None, "file": file},
            names[1]: {"pid": pids[1], "state": "running", "run": 1, "file": file},
        }
        wait_until(lambda: listed() == entries)  # Under load, a sound system may answer too late.
        shown = [[names[0], str(pids[0]), "no", "answer"], [names[1], str(pids[1]), "running", "1", "lab.json"]]
        with frozen(pids[0]):
            wait_until(lambda: rows() == shown)
    assert listed() == {}
