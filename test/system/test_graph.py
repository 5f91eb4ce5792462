"""`daq graph`, and the layout that the web page shares."""

import json
import random
import re
from itertools import combinations, pairwise
from xml.etree import ElementTree

import pytest

from daqling.graph import formats, layout
from daqling.graph.text import draw
from harness import ROOT, chain, emulator


def plan_of(inputs):
    modules = {name: {"type": "t", "inputs": list(each), "output": "fragments"} for name, each in inputs.items()}
    return {"name": "lab", "modules": modules}


def random_inputs(seed):
    chance = random.Random(seed)
    names = [f"m{'x' * chance.randrange(12)}{n}" for n in range(chance.choice((1, 6, 20, 60)))]
    inputs = [(name, chance.sample(names[:n], min(n, chance.randrange(4)))) for n, name in enumerate(names)]
    chance.shuffle(inputs)
    return dict(inputs)


def test_boxes_do_not_overlap_and_no_edge_runs_through_one():
    for seed in range(20):
        inputs = random_inputs(seed)
        graph = formats.lay_out(plan_of(inputs))
        nodes = graph.nodes.values()
        assert {(e.source, e.target) for e in graph.edges} == {(a, b) for b in inputs for a in inputs[b]}
        for node in nodes:
            assert node.width / 2 <= node.x <= graph.width - node.width / 2
            assert node.height / 2 <= node.y <= graph.height - node.height / 2 + 1e-6
        for a, b in combinations(nodes, 2):
            assert abs(a.x - b.x) > (a.width + b.width) / 2 or abs(a.y - b.y) > (a.height + b.height) / 2
        for edge in graph.edges:
            source, target = graph.nodes[edge.source], graph.nodes[edge.target]
            assert edge.points[0] == (source.x + source.width / 2, source.y)
            assert edge.points[-1] == (target.x - target.width / 2, target.y)
            assert all(left[0] < right[0] for left, right in pairwise(edge.points))
            for (left, y), (right, _) in zip(edge.points[1:-1:2], edge.points[2::2], strict=True):
                assert all(abs(node.y - y) > node.height / 2 for node in nodes if left < node.x < right)


def test_chains_that_are_listed_in_disorder_do_not_cross():
    inputs = {f"wib{n}": [] for n in range(20)}
    inputs |= {f"tpg{n * 7 % 20}": [f"wib{n * 7 % 20}"] for n in range(20)}
    inputs |= {f"disk{n}": [f"tpg{n}"] for n in reversed(range(20))}
    nodes = layout(plan_of(inputs)).nodes
    for n in range(20):
        assert nodes[f"wib{n}"].y == nodes[f"tpg{n}"].y == nodes[f"disk{n}"].y


def links_in_drawing(text):
    """Follows the lines as a reader would."""
    header, *lines = text.splitlines()
    margin = header.index("module")
    lanes, links = {}, set()
    for line in lines:
        cells = dict(enumerate(line[:margin:2]))
        assert all(cells.get(column, " ") in "│├┼┤╰┴╯●" for column, names in lanes.items() if len(names) > 1)
        joined = [column for column, cell in cells.items() if cell in "├┼┤╰┴╯●"]
        carried = {name for column in joined for name in lanes.get(column, ())}
        lanes = {column: names for column, names in lanes.items() if cells.get(column, " ") in "│├┼┤"}
        if "●" in line:
            name = line[margin:].split()[0]
            links |= {(producer, name) for producer in carried}
            lanes[line.index("●") // 2] = set() if "unread" in line else {name}
        else:
            lanes |= {column: carried for column in joined if column in lanes}
    return links


def test_the_lines_of_the_text_lead_from_each_module_to_just_its_readers():
    for seed in range(40):
        inputs = random_inputs(seed)
        text = draw(layout(plan_of(inputs)), 80)
        assert links_in_drawing(text) == {(a, b) for b in inputs for a in inputs[b]}, text


def test_the_demo_is_drawn_as_the_manual_shows_it(daq, monkeypatch):
    assert daq("graph", ROOT / "configs/demo.json").stdout in (ROOT / "docs/unattended.md").read_text()
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "| +-*  trigger" in daq("graph", ROOT / "configs/demo.json").stdout


@pytest.fixture
def farm(daq):
    modules = chain(emulator(format="wibeth"))
    modules["builder"]["replicas"] = 3
    modules["end"] = {"type": "recorder", "inputs": [{"from": "builder", "sampling": True}]}
    (daq.folder / "lab.json").write_text(json.dumps({"name": 'a "b" <c> & \\', "modules": modules}))
    return {
        (each if isinstance(each, str) else each["from"], name)
        for name, module in modules.items()
        for each in module.get("inputs", ())
    }


def test_each_format_has_every_link_and_one_box_for_a_farm(daq, farm):
    for name in ("g.json", "g.dot", "g.mmd", "g.SVG"):
        daq("graph", "lab.json", "--to", name)
    graph = json.loads((daq.folder / "g.json").read_text())
    assert {(e["source"], e["target"]): e["sampling"] for e in graph["edges"]} == {e: e[1] == "end" for e in farm}
    assert [len(node["modules"]) for node in graph["nodes"] if node["name"] == "builder"] == [3]

    dot = (daq.folder / "g.dot").read_text()
    assert dot.startswith(r'digraph "a \"b\" <c> & \\" {')
    assert set(re.findall(r'"(\w+)" -> "(\w+)"', dot)) == farm

    mermaid = (daq.folder / "g.mmd").read_text()
    names = dict(re.findall(r'(\w+)\[+"(\w+)', mermaid))
    assert "end" not in names
    assert {(names[a], names[b]) for a, b in re.findall(r"(\w+) -\.?->\|\w+\| (\w+)", mermaid)} == farm

    svg = ElementTree.parse(daq.folder / "g.SVG")
    title, *edges = (element.text for element in svg.findall(".//{*}title"))
    assert title == 'a "b" <c> & \\'
    assert {tuple(edge.split(":")[0].split(" to ")) for edge in edges} == farm
    assert "builder x3" in [element.text for element in svg.findall(".//{*}text")]

    graph = json.loads(daq("graph", "lab.json", "--json", "--replicas", "--set", "end.enabled=false").stdout)
    assert [edge["source"] for edge in graph["edges"] if edge["target"] == "disk"][:3] == [
        f"builder-{n}" for n in range(3)
    ]
    assert "end" not in [node["name"] for node in graph["nodes"]]


@pytest.mark.usefixtures("farm")
def test_a_graph_never_replaces_a_topology(daq):
    before = (daq.folder / "lab.json").read_bytes()
    assert "another name" in daq("graph", "lab.json", "--to", "lab.json", status=2).stderr
    assert ".svg" in daq("graph", "lab.json", "--to", "lab.png", status=2).stderr
    assert (daq.folder / "lab.json").read_bytes() == before
