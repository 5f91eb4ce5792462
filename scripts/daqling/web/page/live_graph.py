"""The topology as SVG, with each module's state and each link's rate and fill."""

import functools
from collections import Counter
from html import escape
from typing import Any

from daqling import graph
from daqling.cli.farms import total
from daqling.cli.live import state_of
from daqling.cli.terminal import with_prefix
from daqling.web.history import Status
from daqling.web.page.wording import active_alarms, list_losses
from daqling.web.poller import Snapshot

_ROOMY_HEIGHT = 400
_LETTER_WIDTH = 7.4
_LONGEST_LABEL = 22
_FULL = 0.8


def _label(node: graph.Node) -> str:
    return node.label if len(node.label) <= _LONGEST_LABEL else f"{node.label[:10]}…{node.label[-11:]}"


class _Drawing:
    """Where a roomy one would not fit a screen, boxes and links get one line each."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan = plan
        self.layout = graph.layout(plan, size=lambda node: (self._width(node, 116), 70), gap=(116, 56))
        self.is_compact = self.layout.height > _ROOMY_HEIGHT
        if self.is_compact:
            self.layout = graph.layout(plan, size=lambda node: (self._width(node, 84), 19), gap=(170, 4))
        self._pill = (88, 15) if self.is_compact else (88, 20)
        self._outputs = Counter(edge.source for edge in self.layout.edges)
        self._inputs = Counter(edge.target for edge in self.layout.edges)

    @staticmethod
    def _width(node: graph.Node, least: float) -> float:
        return max(least, 20 + _LETTER_WIDTH * len(_label(node)))

    def draw(self, snapshot: Snapshot, status: Status) -> str:
        links = {(link["from"], link["to"]): link for link in status["links"]}
        taken: list[tuple[float, float]] = []
        edges = [self._edge(edge, snapshot, links, taken) for edge in self.layout.edges]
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
        self, edge: graph.Edge, snapshot: Snapshot, links: dict[tuple[str, str], Any], taken: list[tuple[float, float]]
    ) -> tuple[str, str]:
        rate = sum(snapshot.rates.links.get(ends, 0) for ends in edge.links)
        fill = max((links[ends]["fill"] for ends in edge.links if ends in links), default=0)
        tone = "warn" if fill > _FULL and not edge.sampling else "flowing" if rate else ""
        x, y = edge.points[-1]
        path = (
            f'<g class="link {tone}{" sampling" if edge.sampling else ""}"><path d="{edge.svg_path()}"/>'
            f'<polygon points="{x},{y} {x - 7},{y - 3.5} {x - 7},{y + 3.5}"/></g>'
        )
        if not snapshot.in_run:
            return path, ""
        x, y = self._free_place(edge, taken)
        words, share = with_prefix(rate, "Hz"), f"{fill:.0%}"
        width, height = self._pill
        frame = f'x="{-width / 2}" y="{-height / 2}" height="{height}" rx="3"'
        body = (
            f'<rect {frame} width="{width}"/><rect class="level" {frame} width="{width * fill:.1f}"/>'
            f'<text y="4">{words} · {share}</text>'
        )
        hint = escape(f"{edge.source} to {edge.target}: {words}, holding {share} of the ring")
        return path, f'<g class="reading {tone}" transform="translate({x:.0f} {y:.0f})"><title>{hint}</title>{body}</g>'

    def _free_place(self, edge: graph.Edge, taken: list[tuple[float, float]]) -> tuple[float, float]:
        """On the link, where no other reading is, and towards the end at which fewer links meet."""
        points = edge.points
        places = [((a[0] + b[0]) / 2, a[1]) for a, b in zip(points[1:-1:2], points[2::2], strict=True)]
        if self.is_compact and len(points) == 2:
            ends = [(points[0][0] + 52, points[0][1]), (points[1][0] - 58, points[1][1])]
            places = ends if self._outputs[edge.source] <= self._inputs[edge.target] else ends[::-1]
        places += [((a[0] + b[0]) / 2, (a[1] + b[1]) / 2) for a, b in zip(points[::2], points[1::2], strict=True)]
        width, height = self._pill
        free = (at for at in places if all(abs(at[0] - x) >= width or abs(at[1] - y) >= height for x, y in taken))
        taken.append(next(free, places[0]))
        return taken[-1]

    def _node(self, node: graph.Node, snapshot: Snapshot, status: Status) -> str:
        replicas = [status["modules"][name] for name in node.modules if name in status["modules"]]
        state = state_of(replicas, in_run=snapshot.in_run) if replicas else ""
        losses = list_losses(total(replicas, "losses"))
        has_alarm = any(alarm["module"] in (node.name, *node.modules) for alarm in active_alarms(status))
        is_bottleneck = snapshot.in_run and status["bottleneck"] in (node.name, *node.modules)
        tone = "bad" if "error" in state or has_alarm else "warn" if losses else "good" if "running" in state else ""
        side = "bytes_out" if self._outputs[node.name] and not self._inputs[node.name] else "bytes_in"
        rate = with_prefix(sum(snapshot.rates.modules.get(name, {}).get(side, 0) for name in node.modules), "B/s")
        news = rate if state == "running" else state.replace("error", "FAILED")
        width, height = node.width, node.height
        texts = f'<text class="name" x="10" y="{14 if self.is_compact else 20}">{escape(_label(node))}</text>'
        if not self.is_compact:
            texts += f'<text class="small" x="10" y="37">{escape(node.type[:20])}</text>'
            texts += f'<text x="10" y="59">{escape(news)}</text>'
        if is_bottleneck:
            texts += f'<rect class="halo" x="-3" y="-3" width="{width + 6}" height="{height + 6}" rx="7"/>'
            texts += f'<rect class="flag" x="{width / 2 - 44}" y="-19" width="88" height="17" rx="3"/>'
            texts += f'<text class="flag" x="{width / 2}" y="-6">BOTTLENECK</text>'
        hint = escape(", ".join(filter(None, (f"{node.label} ({node.type}): {state}", rate, losses))))
        return (
            f'<g class="module {tone}" data-module="{escape(node.name)}" '
            f'transform="translate({node.x - width / 2:g} {node.y - height / 2:g})"><title>{hint}</title>'
            f'<rect class="body" width="{width}" height="{height}" rx="4"/>'
            f'<rect class="stripe" width="4" height="{height}" rx="2"/>{texts}</g>'
        )


_drawings: list[_Drawing] = []


@functools.lru_cache(maxsize=1)
def draw_graph(snapshot: Snapshot) -> str:
    """All pages share the one drawing of a snapshot."""
    if snapshot.status is None or snapshot.plan is None:
        return ""
    if not _drawings or _drawings[0].plan is not snapshot.plan:
        _drawings[:] = [_Drawing(snapshot.plan)]
    return _drawings[0].draw(snapshot, snapshot.status)
