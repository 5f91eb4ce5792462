"""What each folder of C++ may use. docs/architecture.md gives the reasons."""

import re

import pytest

from harness import ROOT

FOR_PLUG_INS = {"record", "platform", "config", "ring", "storage", "module", "readback"}
MAY_USE = {
    "record": set(),
    "platform": set(),
    "config": {"platform"},
    "ring": {"record", "platform"},
    "storage": {"record", "platform"},
    "module": {"record", "platform", "config", "ring"},
    "readback": {"record", "platform", "config", "storage", "module"},
    "link": {"record", "platform", "config", "ring", "module"},
    "topology": {"record", "platform", "config", "ring", "module", "link"},
    "node": FOR_PLUG_INS | {"link", "topology"},
    "control": FOR_PLUG_INS | {"link", "topology", "node"},
    "embedding": FOR_PLUG_INS | {"link", "topology", "node", "control"},
}


def sources(folder):
    return [file for file in folder.rglob("*") if file.suffix in (".cpp", ".hpp", ".c")]


def used_by(file):
    """Our own folders that it includes from, such as "daqling_core/ring". A path that climbs is given whole."""
    used = set()
    for path in re.findall(r'^\s*#\s*include\s*["<]([^">]+)', file.read_text(), re.MULTILINE):
        if ".." in path:
            used.add(path)
        elif "/" in path and (ROOT / path).exists():
            used.add(path.rpartition("/")[0])
    return used


def breaches(root):
    found = []
    is_a_type = {
        folder.name: any("DAQLING_MODULE(" in file.read_text() for file in sources(folder))
        for folder in root.glob("modules/*/")
    }
    libraries = {f"modules/{name}" for name, is_type in is_a_type.items() if not is_type}
    for folder in (*root.glob("daqling_core/*/"), *root.glob("modules/*/")):
        is_core = folder.parent.name == "daqling_core"
        allowed = {f"daqling_core/{name}" for name in (MAY_USE[folder.name] if is_core else FOR_PLUG_INS)}
        allowed |= {str(folder.relative_to(root))} | (set() if is_core else libraries)
        for file in sources(folder):
            found += [f"{file.relative_to(root)} uses {other}" for other in sorted(used_by(file) - allowed)]
    return found


def test_each_folder_uses_only_what_it_may():
    assert breaches(ROOT) == []


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("daqling_core/record/a.hpp", '"daqling_core/platform/file.hpp"'),
        ("daqling_core/ring/a.cpp", "<daqling_core/module/module.hpp>"),
        ("daqling_core/node/a.cpp", '"../control/controller.hpp"'),
        ("daqling_core/control/a.cpp", '"modules/wib_frames/layout.hpp"'),
        ("modules/mine/a.cpp", '"daqling_core/node/node.hpp"'),
        ("modules/mine/a.cpp", '"modules/event_builder/matcher.hpp"'),
    ],
)
def test_a_breach_is_found(tmp_path, file, header):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"#include {header}\n")
    (breach,) = breaches(tmp_path)
    assert breach.startswith(f"{file} uses ")


def test_the_manual_lists_the_layers_in_an_order_in_which_each_uses_only_those_above():
    layout = (ROOT / "docs/architecture.md").read_text().partition("## Layout")[2].partition("\n## ")[0]
    listed = re.findall(r"^\| `(\w+)` \|", layout, re.MULTILINE)
    assert sorted(listed) == sorted(MAY_USE)
    for place, name in enumerate(listed):
        assert MAY_USE[name] <= set(listed[:place]), name


def test_the_core_knows_no_detector():
    for file in sources(ROOT / "daqling_core"):
        code = re.sub(r"//.*", "", file.read_text())
        assert not re.search(r"\b(wib|tristan|dune)", code, re.IGNORECASE), file


def test_the_python_library_does_not_depend_on_its_command_line():
    package = ROOT / "scripts/daqling"
    users = [
        str(file.relative_to(package))
        for file in package.rglob("*.py")
        if re.search(r"(from|import) daqling\.cli\b", file.read_text()) and not file.is_relative_to(package / "cli")
    ]
    assert users == ["__main__.py"]
