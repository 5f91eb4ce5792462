"""The topology as SVG, with each module's state and each link's rate and fill."""

import functools
from collections import Counter
from html import escape
from typing import Any

from daqling import graph
from daqling.cli.farms import total
from daqling.cli.live import state_of
from daqling.cli.terminal import with_prefix
from daqling.web.history import Rates, Status
from daqling.web.page.wording import active_alarms, list_losses
from daqling.web.poller import Snapshot

_ROOMY_HEIGHT = 400
_LETTER_WIDTH = 7.4
_LONGEST_LABEL = 22
_CELL = 11
_CELLS_IN_A_ROW = 9
_FULL = 0.8


def _label(node: graph.Node) -> str:
    return node.label if len(node.label) <= _LONGEST_LABEL else f"{node.label[:10]}…{node.label[-11:]}"


def _group_alike(plan: dict[str, Any]) -> dict[str, Any]:
    """A plan in which modules of one type that read alike modules pass for the replicas of one."""
    modules = plan["modules"]
    kinds: dict[object, int] = {}

    @functools.cache
    def kind(name: str) -> int:
        return kinds.setdefault((modules[name]["type"], frozenset(map(kind, modules[name]["inputs"]))), len(kinds))

    groups: dict[int, list[str]] = {}
    for name, module in modules.items():
        groups.setdefault(kind(name), []).append(module["replica_of"] or name)
    titles = {each: names[0] + ", …" * (len(set(names)) > 1) for each, names in groups.items()}
    return {"modules": {name: module | {"replica_of": titles[kind(name)]} for name, module in modules.items()}}


def _tone(name: str, status: Status, alarmed: set[str]) -> str:
    module = status["modules"].get(name, {})
    if module.get("state") == "error" or not alarmed.isdisjoint({name, module.get("replica_of", name)}):
        return "bad"
    if module.get("losses") or status["bottleneck"] == name:
        return "warn"
    return "good" if module.get("state") == "running" else ""


def _rate_of(edge: graph.Edge, rates: Rates) -> float:
    """A record that several modules of one box read counts once."""
    readers: dict[str, list[float]] = {}
    for ends in edge.links:
        readers.setdefault(ends[0], []).append(rates.links.get(ends, 0))
    return sum(
        max(*each, min(sum(each), rates.modules.get(name, {}).get("records_out", 0))) for name, each in readers.items()
    )


def _rows_of_cells(node: graph.Node) -> int:
    return -(-len(node.modules) // _CELLS_IN_A_ROW) if len(node.modules) > 1 else 0


class _Drawing:
    """One that would not fit a screen has its alike modules grouped, or else boxes of one line."""

    def __init__(self, plan: dict[str, Any], may_group: bool) -> None:
        self.plan = plan
        self.layout = self._lay_out(plan)
        self.is_large = self.layout.height > _ROOMY_HEIGHT
        if self.is_large and may_group:
            self.layout = self._lay_out(_group_alike(plan))
        self.is_compact = self.is_large and (not may_group or self.layout.height > 2 * _ROOMY_HEIGHT)
        if self.is_compact:
            self.layout = graph.layout(plan, size=lambda node: (self._width(node, 92), 19), gap=(150, 32))
        self._pill = (88, 15) if self.is_compact else (88, 20)
        self._outputs = Counter(edge.source for edge in self.layout.edges)
        self._inputs = Counter(edge.target for edge in self.layout.edges)
        self._places: list[graph.Point] = []
        for edge in self.layout.edges:
            self._places.append(self._free_place(edge))

    def _lay_out(self, plan: dict[str, Any]) -> graph.Layout:
        return graph.layout(
            plan, size=lambda node: (self._width(node, 120), 70 + _CELL * _rows_of_cells(node)), gap=(116, 56)
        )

    @staticmethod
    def _width(node: graph.Node, least: float) -> float:
        return max(least, 20 + _LETTER_WIDTH * len(_label(node)))

    def draw(self, snapshot: Snapshot, status: Status) -> str:
        links = {(link["from"], link["to"]): link for link in status["links"]}
        edges = [self._edge(*each, snapshot, links) for each in zip(self.layout.edges, self._places, strict=True)]
        nodes = [self._node(node, snapshot, status) for node in self.layout.nodes.values()]
        width, height = self.layout.width + 16, self.layout.height + (16 if self.is_compact else 56)
        # It may shrink a little to fit, and scrolls beyond that.
        size = f"min-width:{0.8 * width:.0f}px;min-height:{0.8 * height:.0f}px;max-width:{1.25 * width:.0f}px"
        return (
            f'<svg class="{"compact" if self.is_compact else ""}" style="{size}" role="img" aria-label="Topology" '
            f'viewBox="-8 {-8 if self.is_compact else -28} {width:.0f} {height:.0f}">'
            + "".join([*(path for path, _ in edges), *(label for _, label in edges), *nodes])
            + "</svg>"
        )

    def _edge(
        self, edge: graph.Edge, place: graph.Point, snapshot: Snapshot, links: dict[tuple[str, str], Any]
    ) -> tuple[str, str]:
        rate = _rate_of(edge, snapshot.rates)
        fill = max((links[ends]["fill"] for ends in edge.links if ends in links), default=0)
        is_sampling = all(links[ends]["sampling"] for ends in edge.links if ends in links)
        tone = "warn" if fill > _FULL and not is_sampling else "flowing" if rate else ""
        x, y = edge.points[-1]
        path = (
            f'<g class="link {tone}{" sampling" if is_sampling else ""}"><path d="{edge.svg_path()}"/>'
            f'<polygon points="{x},{y} {x - 7},{y - 3.5} {x - 7},{y + 3.5}"/></g>'
        )
        if not snapshot.in_run:
            return path, ""
        x, y = place
        words, share = with_prefix(rate, "Hz"), f"{fill:.0%}"
        width, height = self._pill
        frame = f'x="{-width / 2}" y="{-height / 2}" height="{height}" rx="3"'
        body = (
            f'<rect {frame} width="{width}"/><rect class="level" {frame} width="{width * fill:.1f}"/>'
            f'<text y="4">{words} · {share}</text>'
        )
        hint = escape(f"{edge.source} to {edge.target}: {words}, holding {share} of the ring")
        return path, f'<g class="reading {tone}" transform="translate({x:.0f} {y:.0f})"><title>{hint}</title>{body}</g>'

    def _free_place(self, edge: graph.Edge) -> graph.Point:
        """On the link, where no other reading is, and towards the end at which fewer links meet."""
        points = edge.points
        places = [((a[0] + b[0]) / 2, a[1]) for a, b in zip(points[1:-1:2], points[2::2], strict=True)]
        if self.is_compact:
            ends = [(points[0][0] + 52, points[0][1]), (points[-1][0] - 58, points[-1][1])]
            counts = self._outputs[edge.source], self._inputs[edge.target]
            places = [at for at, count in zip(ends, counts, strict=True) if count == 1] + places
            places += [ends[counts[0] > counts[1]]]
        places += [((a[0] + b[0]) / 2, (a[1] + b[1]) / 2) for a, b in zip(points[::2], points[1::2], strict=True)]
        width, height = self._pill
        free = (
            at for at in places if all(abs(at[0] - x) >= width or abs(at[1] - y) >= height for x, y in self._places)
        )
        return next(free, places[0])

    def _node(self, node: graph.Node, snapshot: Snapshot, status: Status) -> str:
        replicas = [status["modules"][name] for name in node.modules if name in status["modules"]]
        state = state_of(replicas, in_run=snapshot.in_run) if replicas else ""
        losses = list_losses(total(replicas, "losses"))
        alarmed = {alarm["module"] for alarm in active_alarms(status)}
        tones = {name: _tone(name, status, alarmed) for name in node.modules}
        is_bottleneck = snapshot.in_run and status["bottleneck"] in (node.name, *node.modules)
        tone = next((each for each in ("bad", "warn", "good") if each in tones.values()), "")
        worst = next(name for name in node.modules if tones[name] == tone)
        side = "bytes_out" if self._outputs[node.name] and not self._inputs[node.name] else "bytes_in"
        rate = with_prefix(sum(snapshot.rates.modules.get(name, {}).get(side, 0) for name in node.modules), "B/s")
        news = rate if state == "running" else state.replace("error", "FAILED")
        width, height = node.width, node.height
        texts = f'<text class="name" x="10" y="{14 if self.is_compact else 20}">{escape(_label(node))}</text>'
        if not self.is_compact:
            texts += f'<text class="small" x="10" y="37">{escape(node.type[:20])}</text>'
            texts += f'<text x="10" y="59">{escape(news)}</text>'
            for index, name in enumerate(node.modules if _rows_of_cells(node) else ()):
                row, column = divmod(index, _CELLS_IN_A_ROW)
                texts += (
                    f'<rect class="cell {tones[name]}" data-module="{escape(name)}" x="{10 + _CELL * column}" '
                    f'y="{66 + _CELL * row}" width="{_CELL - 2}" height="{_CELL - 2}">'
                    f"<title>{escape(name)}</title></rect>"
                )
        if is_bottleneck:
            texts += f'<rect class="halo" x="-3" y="-3" width="{width + 6}" height="{height + 6}" rx="7"/>'
            texts += f'<rect class="flag" x="{width / 2 - 44}" y="-19" width="88" height="17" rx="3"/>'
            texts += f'<text class="flag" x="{width / 2}" y="-6">BOTTLENECK</text>'
        hint = escape(", ".join(filter(None, (f"{node.label} ({node.type}): {state}", rate, losses))))
        return (
            f'<g class="module {tone}" data-module="{escape(worst)}" '
            f'transform="translate({node.x - width / 2:g} {node.y - height / 2:g})"><title>{hint}</title>'
            f'<rect class="body" width="{width}" height="{height}" rx="4"/>'
            f'<rect class="stripe" width="4" height="{height}" rx="2"/>{texts}</g>'
        )


_drawings: dict[bool, _Drawing] = {}


@functools.lru_cache(maxsize=2)
def draw_graph(snapshot: Snapshot, may_group: bool) -> tuple[str, bool]:
    """Returns the SVG, which all pages share, and whether the graph is too large for a screen without grouping."""
    if snapshot.status is None or snapshot.plan is None:
        return "", False
    if may_group not in _drawings or _drawings[may_group].plan is not snapshot.plan:
        _drawings[may_group] = _Drawing(snapshot.plan, may_group)
    return _drawings[may_group].draw(snapshot, snapshot.status), _drawings[may_group].is_large
