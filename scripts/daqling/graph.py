"""Lays a topology out in layers, for the terminal, for SVG and for the web page. It knows only the plan's JSON."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import Any

Point = tuple[float, float]
_SWEEPS = 12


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

    def svg_path(self) -> str:
        steps: list[str] = []
        for (x0, y0), (x1, y1) in zip(self.points[::2], self.points[1::2], strict=True):
            middle = (x0 + x1) / 2
            steps.append(f"{'L' if steps else 'M'}{x0:g},{y0:g} C{middle:g},{y0:g} {middle:g},{y1:g} {x1:g},{y1:g}")
        return " ".join(steps)


@dataclass
class Layout:
    """Data flow from left to right, within (0, 0) and (width, height). Nodes come by rank, then from the top."""

    name: str
    nodes: dict[str, Node]
    edges: list[Edge]
    width: float
    height: float


@dataclass(eq=False)
class _Slot:
    """A place in a layer: that of a box, or of the lane in which one node's edges pass through."""

    height: float
    node: Node | None = None
    y: float = 0
    before: list["_Slot"] = field(default_factory=list)
    after: list["_Slot"] = field(default_factory=list)


def layout(
    plan: Mapping[str, Any],
    *,
    farms: bool = True,
    size: Point | Callable[[Node], Point] = (150, 48),
    gap: Point = (90, 20),
) -> Layout:
    """`plan` is the JSON of `Plan.describe()`. With `farms`, the replicas of a module are one node.

    `size` is the width and height of a box, and `gap` the space between layers and between the boxes of one. The
    same plan always gives the same layout.
    """
    nodes, edges = _read(plan, farms)
    for node in nodes.values():
        node.width, node.height = size(node) if callable(size) else size
    _rank(nodes, edges)
    layers, routes = _fill_layers(nodes, edges)
    _order(layers)
    height = _place(layers, gap[1])

    sides = []
    left = 0.0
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
    return Layout(plan.get("name", ""), in_order, edges, max(left - gap[0], 0), height)


def _read(plan: Mapping[str, Any], farms: bool) -> tuple[dict[str, Node], list[Edge]]:
    modules = plan["modules"]
    node_of = {name: (farms and module.get("replica_of")) or name for name, module in modules.items()}
    nodes: dict[str, Node] = {}
    edges: dict[tuple[str, str], Edge] = {}
    for name, module in modules.items():
        node = nodes.setdefault(node_of[name], Node(node_of[name], module["type"], [], [], module.get("output")))
        node.modules.append(name)
        if module.get("process", name) not in node.processes:
            node.processes.append(module.get("process", name))
        written = plan.get("topology", {}).get("modules", {}).get(module.get("replica_of") or name, {})
        sampled = {
            each["from"] for each in written.get("inputs", ()) if isinstance(each, dict) and each.get("sampling")
        }
        for producer in module["inputs"]:
            sampling = not sampled.isdisjoint({producer, modules[producer].get("replica_of")})
            ends = (node_of[producer], node.name)
            edge = edges.setdefault(ends, Edge(*ends, modules[producer].get("output"), sampling))
            edge.links.append((producer, name))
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
    slots = {(name, node.rank): _Slot(node.height, node) for name, node in nodes.items()}
    routes = []
    for edge in edges:
        first, last = nodes[edge.source].rank, nodes[edge.target].rank
        route = [slots.setdefault((edge.source, rank), _Slot(0)) for rank in range(first, last)]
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


def _wish(slot: _Slot) -> float:
    others = slot.before + slot.after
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
