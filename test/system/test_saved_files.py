"""Files mean the same however an editor or a spreadsheet has saved them, or the message says what is wrong."""

import json
import os

import pytest

import large_systems
from daqling import _core
from daqling.importing.configuration import Configuration
from daqling.importing.conversion import convert
from daqling.importing.text import as_text
from harness import ROOT, emulator, recording

WAYS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "Notepad's Unicode": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16BE without a mark": lambda text: text.encode("utf-16-be"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "blank lines": lambda text: ("\n \n" + text.replace("\n", " \n\t\n")).encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "end-of-file mark": lambda text: text.encode() + b"\x1a",
}
TABLES = {
    "commas": lambda rows: [",".join(row) for row in rows],
    "semicolons and empty rows": lambda rows: [line for row in rows for line in (";".join(row), ";" * 12)],
    "aligned": lambda rows: ["".join(cell.rjust(12) for cell in row) for row in rows],
    "quoted": lambda rows: [", ".join(f'"{cell}"' for cell in row) for row in rows],
    "title and header": lambda rows: ["sep=;", "Câblage 2026;;", ";".join("abcdefghijklm"), *map(";".join, rows)],
    "decimals": lambda rows: ["\t".join(f"{cell}.0" if cell.isdigit() else cell for cell in row) for row in rows],
    "sorted anew": lambda rows: ["\t".join(row) for row in sorted(rows)],
}
COMPONENT = {"name": "reader", "host": "localhost", "modules": [{"name": "reader", "type": "Détecteur"}]}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mes données").mkdir()
    return tmp_path / "mes données"


def planned(path):
    return json.loads(_core.Plan(path, []).describe())


def write_lab(folder):
    """A topology, and each kind of JSON file that one can name."""
    layout, format = ((ROOT / "configs" / kind / "tristan.json").read_text() for kind in ("layouts", "formats"))
    spectra = {"type": "histogram", "inputs": ["gen"], "settings": {"layout": "entrées.json", "channels": 9, "bins": 9}}
    reader = {"type": "udp_reader", "settings": {"port": 6006, "format": "la carte.json"}}
    lab = {"description": "Zürich, 5 €", "modules": {"gen": {"$ref": "pièces.json#/entrée"}, "spectra": spectra}}
    texts = {"entrées.json": layout, "la carte.json": format}
    for name, content in {"lab.json": lab, "pièces.json": {"entrée": reader}}.items():
        texts[name] = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    for name, text in texts.items():
        (folder / name).write_text(text)
    return texts


@pytest.mark.parametrize("way", WAYS)
def test_a_topology_with_its_parts_format_and_layout_gives_the_same_plan(folder, way):
    texts = write_lab(folder)
    clean = planned(folder / "lab.json")
    assert clean["topology"]["description"] == "Zürich, 5 €"
    assert clean["modules"]["gen"]["largest_packet"] == 3392
    for name, text in texts.items():
        (folder / name).write_bytes(WAYS[way](text))
    assert planned(folder / "lab.json") == clean


@pytest.mark.parametrize("way", WAYS)
def test_a_configuration_of_daqling_is_imported_the_same(folder, way):
    text = json.dumps({"components": [COMPONENT]}, indent=2, ensure_ascii=False) + "\n"
    imports = []
    for saved in (text.encode(), WAYS[way](text)):
        (folder / "config.json").write_bytes(saved)
        imports.append(as_text(convert(Configuration(folder / "config.json"))))
    assert "Détecteur" in imports[0]
    assert imports[1] == imports[0]


def test_a_channel_map_gives_the_same_channels(daq):
    large_systems.write_channel_map(daq.folder / "clean", 1)
    text = (daq.folder / "clean").read_text()
    rows = [line.split() for line in text.splitlines()]
    saved = [way(text) for way in WAYS.values()] + ["\n".join(table(rows)).encode() for table in TABLES.values()]
    finders = {}
    for index, content in enumerate(saved):
        (daq.folder / f"câblage {index}").write_bytes(content)
        settings = {"channel_map": f"câblage {index}"}
        finders[f"tpg{index}"] = {"type": "tpg", "inputs": ["wib"], "settings": settings, "process": "all"}
    sources = large_systems.streams_of(1)
    wib = emulator(format="wibeth", sources=sources, count=1)
    run = daq.run({"wib": wib, **finders, "disk": {"type": "recorder", "inputs": list(finders)}})
    expected = {str(source): list(range(64 * index, 64 * index + 64)) for index, source in enumerate(sources)}
    for name, way in zip(finders, [*WAYS, *TABLES], strict=True):
        assert run.streams[name]["details"]["offline_channels"] == expected, way


def plan_with_map(folder, text, saved_at=10**9):
    tpg = {"type": "tpg", "inputs": ["wib"], "settings": {"channel_map": "map"}}
    modules = {"wib": emulator(format="wibeth", sources=[100000]), "tpg": tpg}
    (folder / "lab.json").write_text(json.dumps({"modules": modules}))
    (folder / "map").write_text(text)
    os.utime(folder / "map", (saved_at, saved_at))
    return planned(folder / "lab.json")


def test_a_map_that_is_saved_again_is_read_again(folder):
    plan_with_map(folder, "0 1 A 1 0 1 0 2 0 1 1 0 0")
    with pytest.raises(_core.TopologyError, match="the plane"):
        plan_with_map(folder, "0 1 A 1 0 1 0 3 0 1 1 0 0", saved_at=10**9 + 1)


@pytest.mark.parametrize("cell", ["#REF!", '"#N/A"', "#WERT!"])
def test_a_spreadsheets_error_in_a_map_is_not_taken_for_a_comment(folder, cell):
    rest = ";1;A;1;0;1;0;2;0;1;1;0;"
    with pytest.raises(_core.TopologyError, match=r"map:5: the offline channel .*#[A-Z]"):
        plan_with_map(folder, f"#OFFLINE{';NAME' * 12}\n0{rest}0\n#1{rest}1\n# 2{rest}2\n{cell}{rest}3")


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (b'{"a": 0x10}', "in decimal, without 0x"),
        (b'{"a": 007}', "without leading zeros"),
        (b'{"a": 1,5}', "with a decimal point and no commas"),
        (b'{"a": "C:\\data"}', "Write paths with /"),
        (json.dumps({"modules": recording(emulator(), directory="runs\test")}).encode(), "with / between its folders"),
        ("{}".encode("utf-32"), "not a text file in UTF-8, UTF-16 or Windows-1252"),
        (b"PK\3\4\x14\0\6\0", "Save it as plain text"),
    ],
)
def test_what_cannot_be_understood_is_refused_with_the_cause(folder, saved, message):
    (folder / "lab.json").write_bytes(saved)
    with pytest.raises(_core.TopologyError, match=f"lab.json.*{message}"):
        planned(folder / "lab.json")


def test_a_path_that_is_not_utf8_is_refused_by_name(tmp_path):
    folder = tmp_path / os.fsdecode("données".encode("latin-1"))
    folder.mkdir()
    (folder / "lab.json").write_text(json.dumps({"modules": recording(emulator(), directory=".")}))
    with pytest.raises(_core.TopologyError, match="whose name is not UTF-8"):
        planned(folder / "lab.json")


def test_a_pipe_is_read_and_one_without_a_writer_is_not_waited_for(folder):
    os.mkfifo(folder / "pipe")
    with pytest.raises(_core.TopologyError, match="is a pipe, and nothing was written"):
        planned(folder / "pipe")
    reading, writing = os.pipe()
    os.write(writing, json.dumps({"modules": {"gen": emulator()}}).encode())
    os.close(writing)
    with os.fdopen(reading):
        assert list(planned(f"/dev/fd/{reading}")["modules"]) == ["gen"]
