"""`daq new` and its companions. test/packages has them with a compiler, and outside the checkout."""

import json
import shutil

import pytest

from daqling import _core
from harness import PLUGINS, emulator


def test_a_new_experiment_in_python_runs_and_a_broken_module_fails_its_tests(daq):
    assert "daq run lab/lab.json" in daq("new", "lab", "--python").stdout
    assert "no build" in daq("build", "lab").stdout
    daq("run", "lab/lab.json", "--set", "pulser.period=1us")
    assert len(list(daq.last_run().records())) == 500
    module = daq.folder / "lab/modules/threshold.py"
    module.write_text(module.read_text().replace(">= self.level", "> self.level"))
    with pytest.raises(AssertionError, match=r"(?s)failures=2.*A test has failed"):
        daq("test", "lab")


def test_nothing_is_written_over_a_folder_or_under_an_impossible_name(daq):
    (daq.folder / "lab").mkdir()
    (daq.folder / "lab/README.md").write_text("mine")
    assert "Nothing was written" in daq("new", "lab", status=2).stderr
    assert "cannot name an experiment" in daq("new", 'a"; rm', status=2).stderr
    assert [file.read_text() for file in daq.folder.glob("*/*")] == ["mine"]
    assert "has no CMakeLists.txt" in daq("build", "lab", status=2).stderr


def test_a_build_without_its_tools_says_what_to_install(daq):
    daq("new", "lab")
    (daq.folder / "bin").mkdir()
    for program in ("dirname", "readlink", "ninja"):
        (daq.folder / "bin" / program).symlink_to(shutil.which(program))
    result = daq("build", "lab", status=1, prefix=["env", "-u", "CXX", f"PATH={daq.folder / 'bin'}"])
    assert "apt-get install cmake g++" in result.stderr


def test_a_plug_in_of_another_version_is_refused_before_it_is_loaded(daq):
    label = b"daqling plug-in for " + _core.version.encode()
    code = (PLUGINS / "thinner.so").read_bytes()
    assert code.count(label) == 1
    modules = {"gen": emulator(), "thin": {"type": "thinner", "inputs": ["gen"]}}
    (daq.folder / "lab.json").write_text(json.dumps({"plugins": ["."], "modules": modules}))
    # Without its first bytes, it could not be loaded at all.
    (daq.folder / "thinner.so").write_bytes(code[4:].replace(label, b"daqling plug-in for 0.0.7"))
    assert "thinner.so was built for daqling-core 0.0.7+" in daq("check", "lab.json", status=2).stderr
    shutil.copy(_core.installation_prefix() / "lib/daqling/prescaler.so", daq.folder / "thinner.so")
    assert 'holds the type "prescaler"' in daq("check", "lab.json", status=2).stderr
    (daq.folder / "thinner.so").write_bytes(b"")
    assert "thinner.so is no plug-in" in daq("check", "lab.json", status=2).stderr


def test_the_samples_can_be_copied_and_a_file_wins_over_a_samples_name(daq):
    daq("samples", "--to", "mine")
    copies = sorted((daq.folder / "mine").glob("*.json"))
    assert [line.split()[0] for line in daq("samples").stdout.splitlines()[:-1]] == [file.stem for file in copies]
    assert not any(file.is_symlink() for file in (daq.folder / "mine").rglob("*"))
    daq("check", "mine/python-filter.json")
    assert json.loads(daq("check", "demo", "--json").stdout)["name"] == "demo"
    (daq.folder / "demo").write_text(json.dumps({"name": "own", "modules": {"gen": emulator()}}))
    assert json.loads(daq("check", "demo", "--json").stdout)["name"] == "own"
