"""Lays a topology out in layers, for the terminal, for SVG and for the web page. It knows only the plan's JSON."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import Any

from daqling.hosts.names import name_hosts

Point = tuple[float, float]
_SWEEPS = 12
_FRAME_MARGIN = 10
_FRAME_TITLE = 24
_BETWEEN_FRAMES = 12


@dataclass
class Node:
    """A module, or a farm of them. `modules` has their names in the plan; x and y are the centre of its box."""

    name: str
    type: str
    modules: list[str]
    processes: list[str]
    output: str | None
    rank: int = 0
    order: int = 0
    x: float = 0
    y: float = 0
    width: float = 0
    height: float = 0
    hosts: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return self.name if len(self.modules) == 1 else f"{self.name} x{len(self.modules)}"


@dataclass
class Edge:
    """`links` has the (from, to) of the plan that it stands for.

    `points` lead from the side of one box to that of the other, in pairs: each pair spans one gap between layers,
    and from one pair to the next the edge runs level, through a layer, clear of its boxes.
    """

    source: str
    target: str
    content: str | None
    sampling: bool
    links: list[tuple[str, str]] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    crossings: list[str] = field(default_factory=list)
    """The links between hosts that carry it."""

    def svg_path(self) -> str:
        steps: list[str] = []
        for (x0, y0), (x1, y1) in zip(self.points[::2], self.points[1::2], strict=True):
            middle = (x0 + x1) / 2
            steps.append(f"{'L' if steps else 'M'}{x0:g},{y0:g} C{middle:g},{y0:g} {middle:g},{y1:g} {x1:g},{y1:g}")
        return " ".join(steps)


@dataclass
class Group:
    """The nodes on one host, or those whose modules are spread over the same hosts. x and y are its frame's centre."""

    hosts: list[str]
    nodes: list[str]
    x: float
    y: float
    width: float
    height: float

    @property
    def label(self) -> str:
        return name_hosts(self.hosts)


@dataclass
class Layout:
    """Data flow from left to right, within (0, 0) and (width, height). Nodes come by rank, then from the top."""

    name: str
    nodes: dict[str, Node]
    edges: list[Edge]
    width: float
    height: float
    groups: list[Group]


@dataclass(eq=False)
class _Slot:
    """A place in a layer: that of a box, or of the lane in which one node's edges pass through."""

    height: float
    hosts: tuple[str, ...]
    node: Node | None = None
    y: float = 0
    before: list["_Slot"] = field(default_factory=list)
    after: list["_Slot"] = field(default_factory=list)


def layout(
    plan: Mapping[str, Any],
    *,
    farms: bool = True,
    alike: bool = False,
    size: Point | Callable[[Node], Point] = (150, 48),
    gap: Point = (90, 20),
) -> Layout:
    """`plan` is the JSON of `Plan.describe()`. With `farms`, the replicas of a module are one node. With
    `alike`, so are all modules of one type that read alike modules.

    `size` is the width and height of a box, and `gap` the space between layers and between the boxes of one. The
    same plan always gives the same layout.
    """
    nodes, edges = _read(plan, _alike(plan["modules"]) if alike else _by_name(plan["modules"], farms))
    for node in nodes.values():
        node.width, node.height = size(node) if callable(size) else size
    _rank(nodes, edges)
    layers, routes = _fill_layers(nodes, edges)
    _order(layers)
    has_hosts = any(node.hosts for node in nodes.values())
    height = _place_by_host(layers, gap[1]) if has_hosts else _place(layers, gap[1])
    margin = _FRAME_MARGIN if has_hosts else 0

    sides = []
    left = float(margin)
    for layer in layers:
        boxes = [(slot.node, slot.y) for slot in layer if slot.node]
        width = max(node.width for node, _ in boxes)
        for order, (node, y) in enumerate(boxes):
            node.order, node.x, node.y = order, left + width / 2, y
        sides.append((left, left + width))
        left += width + gap[0]
    for edge, route in zip(edges, routes, strict=True):
        source, target = nodes[edge.source], nodes[edge.target]
        edge.points = [(source.x + source.width / 2, source.y)]
        for rank, lane in enumerate(route[1:-1], source.rank + 1):
            edge.points += [(x, lane.y) for x in sides[rank]]
        edge.points.append((target.x - target.width / 2, target.y))
    in_order = {node.name: node for node in sorted(nodes.values(), key=lambda node: (node.rank, node.order))}
    return Layout(plan.get("name", ""), in_order, edges, max(left - gap[0], 0) + margin, height, _frame(in_order))


def _by_name(modules: Mapping[str, Any], farms: bool) -> dict[str, str]:
    return {name: (farms and module.get("replica_of")) or name for name, module in modules.items()}


def _alike(modules: Mapping[str, Any]) -> dict[str, str]:
    kinds: dict[object, int] = {}

    @functools.cache
    def kind(name: str) -> int:
        return kinds.setdefault((modules[name]["type"], frozenset(map(kind, modules[name]["inputs"]))), len(kinds))

    groups: dict[int, list[str]] = {}
    for name, farm in _by_name(modules, farms=True).items():
        groups.setdefault(kind(name), []).append(farm)
    titles = {each: names[0] + ", …" * (len(set(names)) > 1) for each, names in groups.items()}
    return {name: titles[kind(name)] for name in modules}


def _read(plan: Mapping[str, Any], node_of: dict[str, str]) -> tuple[dict[str, Node], list[Edge]]:
    modules = plan["modules"]
    nodes: dict[str, Node] = {}
    edges: dict[tuple[str, str], Edge] = {}
    for name, module in modules.items():
        node = nodes.setdefault(node_of[name], Node(node_of[name], module["type"], [], [], module.get("output")))
        node.modules.append(name)
        if module.get("process", name) not in node.processes:
            node.processes.append(module.get("process", name))
        if (host := module.get("host")) and host not in node.hosts:
            node.hosts.append(host)
        written = plan.get("topology", {}).get("modules", {}).get(module.get("replica_of") or name, {})
        sampled = {
            each["from"] for each in written.get("inputs", ()) if isinstance(each, dict) and each.get("sampling")
        }
        for producer in module["inputs"]:
            sampling = not sampled.isdisjoint({producer, modules[producer].get("replica_of")})
            ends = (node_of[producer], node.name)
            edge = edges.setdefault(ends, Edge(*ends, modules[producer].get("output"), sampling))
            edge.links.append((producer, name))
            if host != modules[producer].get("host") and (crossing := f"{producer}-to-{host}") not in edge.crossings:
                edge.crossings.append(crossing)
    return nodes, list(edges.values())


def _rank(nodes: dict[str, Node], edges: list[Edge]) -> None:
    """Each node goes right of all its inputs. One with more readers than inputs then moves up to its readers."""
    for _ in range(len(nodes) + 1):
        short = [edge for edge in edges if nodes[edge.target].rank <= nodes[edge.source].rank]
        if not short:
            break
        for edge in short:
            nodes[edge.target].rank = max(nodes[edge.target].rank, nodes[edge.source].rank + 1)
    else:
        raise ValueError("the modules' inputs form a cycle")
    inputs = Counter(edge.target for edge in edges)
    for node in sorted(nodes.values(), key=lambda node: -node.rank):
        readers = [nodes[edge.target].rank for edge in edges if edge.source == node.name]
        if len(readers) > inputs[node.name]:
            node.rank = min(readers) - 1


def _fill_layers(nodes: dict[str, Node], edges: list[Edge]) -> tuple[list[list[_Slot]], list[list[_Slot]]]:
    """Returns the layers, and the slots along each edge."""
    hosts = {name: tuple(sorted(node.hosts)) for name, node in nodes.items()}
    slots = {(name, node.rank): _Slot(node.height, hosts[name], node) for name, node in nodes.items()}
    routes = []
    for edge in edges:
        first, last = nodes[edge.source].rank, nodes[edge.target].rank
        route = [slots.setdefault((edge.source, rank), _Slot(0, hosts[edge.source])) for rank in range(first, last)]
        route.append(slots[edge.target, last])
        for left, right in pairwise(route):
            if right not in left.after:
                left.after.append(right)
                right.before.append(left)
        routes.append(route)
    layers: list[list[_Slot]] = [[] for _ in range(max((rank + 1 for _, rank in slots), default=0))]
    for (_, rank), slot in slots.items():
        layers[rank].append(slot)
    return layers, routes


def _order(layers: list[list[_Slot]]) -> None:
    """Sorts each layer by where its neighbours are, to and fro, and keeps the order with the fewest crossings."""
    best, fewest = [list(layer) for layer in layers], _crossings(layers)
    for sweep in range(_SWEEPS):
        if fewest == 0:
            break
        forward = sweep % 2 == 0
        for fixed, free in pairwise(layers if forward else layers[::-1]):
            place = {slot: index for index, slot in enumerate(fixed)}
            pull = {
                slot: fmean(place[other] for other in others)
                for slot in free
                if (others := slot.before if forward else slot.after)
            }
            moved = iter(sorted(pull, key=pull.__getitem__))
            free[:] = [next(moved) if slot in pull else slot for slot in free]
        if (count := _crossings(layers)) < fewest:
            best, fewest = [list(layer) for layer in layers], count
    layers[:] = best


def _crossings(layers: list[list[_Slot]]) -> int:
    count = 0
    for left, right in pairwise(layers):
        place = {slot: index for index, slot in enumerate(right)}
        arrivals = [0] * len(right)
        for slot in left:
            count += sum(sum(arrivals[place[other] + 1 :]) for other in slot.after)
            for other in slot.after:
                arrivals[place[other]] += 1
    return count


def _place(layers: list[list[_Slot]], gap: float) -> float:
    """Draws each slot towards its neighbours, lanes most, so that long edges run level. Returns the whole height."""
    for layer in layers:
        _settle(layer, [0] * len(layer), gap)
    for sweep in range(4 * _SWEEPS):
        for layer in layers if sweep % 2 else layers[::-1]:
            _settle(layer, [_wish(slot) for slot in layer], gap)
    slots = [slot for layer in layers for slot in layer]
    top = min((slot.y - slot.height / 2 for slot in slots), default=0)
    for slot in slots:
        slot.y = round(slot.y - top, 1)
    return max((slot.y + slot.height / 2 for slot in slots), default=0)


def _place_by_host(layers: list[list[_Slot]], gap: float) -> float:
    """Each group is placed by itself, and then goes as high as those before it allow. Returns the whole height."""
    groups: dict[tuple[str, ...], list[list[_Slot]]] = {}
    for rank, layer in enumerate(layers):
        for slot in layer:
            groups.setdefault(slot.hosts, [[] for _ in layers])[rank].append(slot)
    floors = [0.0] * len(layers)
    for own in groups.values():
        _place([layer for layer in own if layer], gap)
        spans = {rank: (layer[0].y, layer[-1].y) for rank, layer in enumerate(own) if layer}
        boxes = [(rank, slot) for rank, layer in enumerate(own) for slot in layer if slot.node]
        top = min(slot.y - slot.height / 2 for _, slot in boxes) - _FRAME_TITLE
        bottom = max(slot.y + slot.height / 2 for _, slot in boxes) + _FRAME_MARGIN
        for rank in range(boxes[0][0], boxes[-1][0] + 1):
            first, last = spans.get(rank, (top, bottom))
            spans[rank] = min(first, top), max(last, bottom)
        shift = max(floors[rank] - first for rank, (first, _) in spans.items())
        for rank, (_, last) in spans.items():
            floors[rank] = last + shift + max(_BETWEEN_FRAMES, gap / 2)
            for slot in own[rank]:
                slot.y = round(slot.y + shift, 1)
    for layer in layers:
        layer.sort(key=lambda slot: slot.y)
    return round(max(floors) - max(_BETWEEN_FRAMES, gap / 2), 1)


def _frame(nodes: dict[str, Node]) -> list[Group]:
    members: dict[frozenset[str], list[Node]] = {}
    for node in nodes.values():
        if node.hosts:
            members.setdefault(frozenset(node.hosts), []).append(node)
    groups = []
    for own in members.values():
        left = min(node.x - node.width / 2 for node in own) - _FRAME_MARGIN
        right = max(node.x + node.width / 2 for node in own) + _FRAME_MARGIN
        top = min(node.y - node.height / 2 for node in own) - _FRAME_TITLE
        bottom = max(node.y + node.height / 2 for node in own) + _FRAME_MARGIN
        centre = (left + right) / 2, (top + bottom) / 2
        groups.append(Group(own[0].hosts, [node.name for node in own], *centre, right - left, bottom - top))
    return groups


def _wish(slot: _Slot) -> float:
    others = [other for other in slot.before + slot.after if other.hosts == slot.hosts]
    weights = [1 if slot.node or other.node else 8 for other in others]
    return fmean([other.y for other in others], weights) if others else slot.y


def _settle(layer: list[_Slot], wishes: list[float], gap: float) -> None:
    """Puts the slots as near their wishes as their order and sizes allow: those that collide move as one block."""
    offsets = [0.0]
    for upper, lower in pairwise(layer):
        offsets.append(offsets[-1] + (upper.height + lower.height) / 2 + (gap if upper.node or lower.node else gap / 2))
    blocks: list[tuple[float, int]] = []
    for wish, offset in zip(wishes, offsets, strict=True):
        total, count = wish - offset, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / count:
            above = blocks.pop()
            total, count = total + above[0], count + above[1]
        blocks.append((total, count))
    starts = [total / count for total, count in blocks for _ in range(count)]
    for slot, start, offset in zip(layer, starts, offsets, strict=True):
        slot.y = start + offset
