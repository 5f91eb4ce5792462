"""Writes a topology's graph for other programs. Only the topology's own name is free text; all others are words."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from html import escape
from typing import Any

from daqling.graph import Edge, Group, Layout, Node, Point, layout
from daqling.hosts.names import name_hosts

_MARGIN = 16
_LETTER_WIDTH = 8.6  # Of the monospaced font, so that a name fits its box without the font being measured.
_COLOURS = {
    "fragments": "#0072b2",
    "hits": "#009e73",
    "decisions": "#d55e00",
    "answers": "#56a0d3",
    "events": "#a24d9c",
}
_OTHER_COLOUR = "#666666"
_MOST_HOSTS_DRAWN = 12


def lay_out(plan: Mapping[str, Any], *, farms: bool = True) -> Layout:
    """With boxes that fit their names. On many hosts, alike modules count as a farm."""

    def size(node: Node) -> Point:
        letters = max(len(node.label), 0.8 * len(node.type), 0.8 * len(name_hosts(node.hosts)), 8)
        return round(letters * _LETTER_WIDTH) + 20, 44

    alike = farms and len(plan.get("hosts", ())) > _MOST_HOSTS_DRAWN
    return layout(plan, farms=farms, alike=alike, size=size, gap=(64, 20))


def as_json(graph: Layout) -> str:
    nodes = [asdict(node) for node in graph.nodes.values()]
    return json.dumps(asdict(graph) | {"nodes": nodes}, indent=2) + "\n"


def as_dot(graph: Layout) -> str:
    name = _one_line(graph.name).replace("\\", "\\\\").replace('"', '\\"')
    lines = [f'digraph "{name}" {{', "  rankdir=LR;", "  node [shape=box, style=rounded];"]
    for node in graph.nodes.values():
        farm = ", peripheries=2" if len(node.modules) > 1 else ""
        lines.append(f'  "{node.name}" [label="{node.label}\\n{node.type}"{farm}];')
    for index, group in enumerate(graph.groups):
        members = " ".join(f'"{name}";' for name in group.nodes)
        lines.append(f'  subgraph cluster_{index} {{ label="{group.label}"; {members} }}')
    for edge in graph.edges:
        style = (", style=dashed" if edge.sampling else "") + (", penwidth=2.5" if edge.crossings else "")
        lines.append(f'  "{edge.source}" -> "{edge.target}" [label="{edge.content}"{style}];')
    return "\n".join([*lines, "}\n"])


def as_mermaid(graph: Layout) -> str:
    # A module may be called `end` or `graph`, which Mermaid keeps for itself.
    ids = {name: f"m{index}" for index, name in enumerate(graph.nodes)}
    lines = ["flowchart LR"]
    for node in graph.nodes.values():
        text = f'["{node.label}<br>{node.type}"]'
        lines.append(f"  {ids[node.name]}{f'[{text}]' if len(node.modules) > 1 else text}")
    for index, group in enumerate(graph.groups):
        lines += [f'  subgraph h{index} ["{group.label}"]', *(f"    {ids[name]}" for name in group.nodes), "  end"]
    for edge in graph.edges:
        arrow = "-.->" if edge.sampling else "==>" if edge.crossings else "-->"
        lines.append(f"  {ids[edge.source]} {arrow}|{edge.content}| {ids[edge.target]}")
    return "\n".join(lines) + "\n"


def as_svg(graph: Layout) -> str:
    legend, legend_width = _legend(graph)
    width = max(graph.width, legend_width) + 2 * _MARGIN
    height = graph.height + 2 * _MARGIN + (32 if legend else 0)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}" height="{height:g}" '
        f'viewBox="{-_MARGIN} {-_MARGIN} {width:g} {height:g}" font-family="monospace" font-size="14">',
        f"<title>{escape(_one_line(graph.name))}</title>",
        f'<rect x="{-_MARGIN}" y="{-_MARGIN}" width="{width:g}" height="{height:g}" fill="white"/>',
        *map(_svg_group, graph.groups),
        *map(_svg_edge, graph.edges),
        *map(_svg_node, graph.nodes.values()),
        *legend,
    ]
    return "\n".join([*lines, "</svg>\n"])


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _stroke(content: str | None, sampling: bool, crosses: bool = False) -> str:
    dashes = ' stroke-dasharray="5 4"' if sampling else ""
    colour = _COLOURS.get(content or "", _OTHER_COLOUR)
    return f'fill="none" stroke="{colour}" stroke-width="{3 if crosses else 1.6}"{dashes}'


def _svg_group(group: Group) -> str:
    left, top = group.x - group.width / 2, group.y - group.height / 2
    return (
        f'<g><title>{", ".join(group.hosts)}</title><rect x="{left:g}" y="{top:g}" width="{group.width:g}" '
        f'height="{group.height:g}" rx="8" fill="#e8eef5" stroke="#9fb0c3"/>'
        f'<text x="{left + 10:g}" y="{top + 15:g}" font-size="11" font-weight="bold">{group.label}</text></g>'
    )


def _svg_edge(edge: Edge) -> str:
    x, y = edge.points[-1]
    return (
        f"<g><title>{edge.source} to {edge.target}: {edge.content}</title>"
        f'<path d="{edge.svg_path()}" {_stroke(edge.content, edge.sampling, bool(edge.crossings))}/>'
        f'<path d="M{x:g},{y:g} l-8,-4 v8 z" fill="{_COLOURS.get(edge.content or "", _OTHER_COLOUR)}"/></g>'
    )


def _svg_node(node: Node) -> str:
    boxes = "".join(
        f'<rect x="{node.x - node.width / 2 + shift:g}" y="{node.y - node.height / 2 - shift:g}" '
        f'width="{node.width:g}" height="{node.height:g}" rx="6" fill="#f4f6f8" stroke="#444444"/>'
        for shift in ((4, 0) if len(node.modules) > 1 else (0,))
    )
    return (
        f'<g text-anchor="middle">{boxes}'
        f'<text x="{node.x:g}" y="{node.y - 3:g}" font-weight="bold">{node.label}</text>'
        f'<text x="{node.x:g}" y="{node.y + 13:g}" font-size="11" fill="#555555">{escape(node.type)}</text></g>'
    )


def _legend(graph: Layout) -> tuple[list[str], float]:
    """Returns its elements and its width."""
    keys = {edge.content or "": _stroke(edge.content, sampling=False) for edge in graph.edges}
    if any(edge.sampling for edge in graph.edges):
        keys["sampling"] = _stroke(None, sampling=True)
    if any(edge.crossings for edge in graph.edges):
        keys["between hosts"] = _stroke(None, sampling=False, crosses=True)
    elements = []
    x, y = 0.0, graph.height + 28
    for word, stroke in keys.items():
        text = f'<text x="{x + 28:g}" y="{y + 4:g}" font-size="11">{word}</text>'
        elements.append(f'<path d="M{x:g},{y:g} h22" {stroke}/>{text}')
        x += 48 + 0.8 * _LETTER_WIDTH * len(word)
    return elements, x
