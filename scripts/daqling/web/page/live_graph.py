"""The topology as SVG, with each module's state and each link's rate and fill, and a frame for each host."""

import functools
from collections import Counter
from html import escape
from typing import Any

from daqling import graph
from daqling.display.farms import state_of, total
from daqling.display.host_rows import FULL, Counts, LinkRow, absent_hosts, link_rows
from daqling.display.phrases import list_losses, with_prefix
from daqling.hosts.names import ABSENT_HOST, name_hosts
from daqling.web.history import Rates, Status
from daqling.web.page.wording import active_alarms
from daqling.web.poller import Snapshot

_ROOMY_HEIGHT = 400
_LETTER_WIDTH = 7.4
_LONGEST_LABEL = 22
_CELL = 11
_CELLS_IN_A_ROW = 9
_CELLS_IN_A_WIDE_ROW = 15
_MOST_HOSTS_DRAWN = 12


def _label(node: graph.Node) -> str:
    return node.label if len(node.label) <= _LONGEST_LABEL else f"{node.label[:10]}…{node.label[-11:]}"


def _tone(name: str, status: Status, alarmed: set[str]) -> str:
    module = status["modules"].get(name, {})
    if module.get("state") == "error" or not alarmed.isdisjoint({name, module.get("replica_of", name)}):
        return "bad"
    if status.get("hosts", {}).get(module.get("host"), {}).get("state", "up") != "up":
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


def _cells_in_a_row(node: graph.Node) -> int:
    return _CELLS_IN_A_WIDE_ROW if node.hosts and len(node.modules) > _CELLS_IN_A_ROW**2 else _CELLS_IN_A_ROW


def _rows_of_cells(node: graph.Node) -> int:
    return -(-len(node.modules) // _cells_in_a_row(node)) if len(node.modules) > 1 else 0


def _frame(group: graph.Group, absent: dict[str, str]) -> str:
    missed = [host for host in group.hosts if host in absent]
    states = {absent[host] for host in missed}
    name = name_hosts(missed) if missed else group.label
    news = f": {'/'.join(sorted(states)).upper()}" if missed else ""
    room = int(group.width / _LETTER_WIDTH) - len(news) - 2
    if 0 < len(missed) < len(group.hosts) and len(longer := f"{group.label}; {name}") <= room:
        name = longer
    label = (name if len(name) <= room else f"{name[: room - 1]}…") + news
    left, top = group.x - group.width / 2, group.y - group.height / 2
    return (
        f'<g class="host {"bad" if states else ""}"><title>{escape(", ".join(group.hosts))}</title>'
        f'<rect x="{left:g}" y="{top:g}" width="{group.width:g}" height="{group.height:g}" rx="8"/>'
        f'<text x="{left + 10:g}" y="{top + 16:g}">{escape(label)}</text></g>'
    )


class _Drawing:
    """One that would not fit a screen has its alike modules grouped, or else boxes of one line."""

    def __init__(self, plan: dict[str, Any], may_group: bool) -> None:
        self.plan = plan
        has_many_hosts = len(plan["hosts"]) > _MOST_HOSTS_DRAWN
        self.layout = self._lay_out(plan, alike=has_many_hosts)
        self.is_large = has_many_hosts or self.layout.height > _ROOMY_HEIGHT
        if self.is_large and may_group:
            self.layout = self._lay_out(plan, alike=True)
        self.is_compact = self.is_large and (not may_group or self.layout.height > 2 * _ROOMY_HEIGHT)
        if self.is_compact:
            self.layout = graph.layout(plan, size=lambda node: (self._width(node, 92), 19), gap=(150, 32))
        self._pill = (88, 15) if self.is_compact else (88, 20)
        self._has_queues = bool(plan["crossings"]) and not self.is_compact
        self._outputs = Counter(edge.source for edge in self.layout.edges)
        self._inputs = Counter(edge.target for edge in self.layout.edges)
        self._places: list[graph.Point] = []
        for edge in self.layout.edges:
            self._places.append(self._free_place(edge))

    def _lay_out(self, plan: dict[str, Any], *, alike: bool) -> graph.Layout:
        def size(node: graph.Node) -> graph.Point:
            width = self._width(node, 20 + _CELL * _cells_in_a_row(node) if node.hosts else 0)
            return max(120, width), 70 + _CELL * _rows_of_cells(node)

        return graph.layout(plan, alike=alike, size=size, gap=(124, 36) if plan["hosts"] else (116, 56))

    @staticmethod
    def _width(node: graph.Node, least: float) -> float:
        return max(least, 20 + _LETTER_WIDTH * len(_label(node)))

    def draw(self, snapshot: Snapshot, status: Status) -> str:
        links = {(link["from"], link["to"]): link for link in status["links"]}
        crossings = {row.name: row for row in link_rows(status, Counts({}, snapshot.rates.crossings))}
        edges = [
            self._edge(edge, place, snapshot, links, [crossings[name] for name in edge.crossings if name in crossings])
            for edge, place in zip(self.layout.edges, self._places, strict=True)
        ]
        absent = absent_hosts(status)
        frames = [_frame(group, absent) for group in self.layout.groups]
        nodes = [self._node(node, snapshot, status) for node in self.layout.nodes.values()]
        width, height = self.layout.width + 16, self.layout.height + (16 if self.is_compact else 56)
        # It may shrink a little to fit, and scrolls beyond that.
        size = f"min-width:{0.8 * width:.0f}px;min-height:{0.8 * height:.0f}px;max-width:{1.25 * width:.0f}px"
        return (
            f'<svg class="{"compact" if self.is_compact else ""}" style="{size}" role="img" aria-label="Topology" '
            f'viewBox="-8 {-8 if self.is_compact else -28} {width:.0f} {height:.0f}">'
            + "".join([*frames, *(path for path, _ in edges), *(label for _, label in edges), *nodes])
            + "</svg>"
        )

    def _edge(
        self,
        edge: graph.Edge,
        place: graph.Point,
        snapshot: Snapshot,
        links: dict[tuple[str, str], Any],
        crossings: list[LinkRow],
    ) -> tuple[str, str]:
        rate = _rate_of(edge, snapshot.rates)
        fill = max((links[ends]["fill"] for ends in edge.links if ends in links), default=0)
        is_sampling = all(links[ends]["sampling"] for ends in edge.links if ends in links)
        tone = "warn" if fill > FULL and not is_sampling else "flowing" if rate else ""
        queue = max((row.fill for row in crossings), default=0)
        trouble = next((each for each in ("down", "bottleneck") if any(row.trouble == each for row in crossings)), "")
        tone = "bad" if trouble == "down" else "warn" if trouble or queue > FULL else tone
        x, y = edge.points[-1]
        path = (
            f'<g class="link {tone}{" sampling" * is_sampling}{" crossing" * bool(crossings)}">'
            f'<path d="{edge.svg_path()}"/>'
            f'<polygon points="{x},{y} {x - 7},{y - 3.5} {x - 7},{y + 3.5}"/></g>'
        )
        if not snapshot.in_run:
            return path, ""
        x, y = place
        words, share = with_prefix(rate, "Hz"), f"{fill:.0%}"
        width, height = self._pill
        readings = [(f"{words} · {share}", fill)]
        hint = f"{edge.source} to {edge.target}: {words}, holding {share} of the ring"
        if crossings:
            data = with_prefix(sum(row.bytes for row in crossings), "B/s")
            resent = sum(row.resent for row in crossings)
            hint += f". Between hosts: {trouble or 'up'}, {data}, {queue:.0%} of the queue, {resent:,} batches resent"
            if self._has_queues:
                troubled = sum(row.trouble == trouble for row in crossings)
                news = f"{troubled} DOWN" if trouble == "down" and len(crossings) > 1 else trouble.upper()
                readings.append((news or f"{data} · {queue:.0%}", queue))
                width += 8
        body = ""
        for index, (text, level) in enumerate(readings):
            top = (index - len(readings) / 2) * height
            frame = f'x="{-width / 2}" y="{top}" height="{height}" rx="3"'
            body += f'<rect {frame} width="{width}"/><rect class="level" {frame} width="{width * level:.1f}"/>'
            body += f'<text y="{top + height / 2 + 4:g}">{text}</text>'
        start = f'<g class="reading {tone}" transform="translate({x:.0f} {y:.0f})">'
        return path, f"{start}<title>{escape(hint)}</title>{body}</g>"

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
        height *= 1 + self._has_queues
        free = (
            at for at in places if all(abs(at[0] - x) >= width or abs(at[1] - y) >= height for x, y in self._places)
        )
        return next(free, places[0])

    def _where(self, module: str) -> str:
        host = self.plan["modules"][module]["host"]
        return f" on {host}" if host else ""

    def _node(self, node: graph.Node, snapshot: Snapshot, status: Status) -> str:
        replicas = [status["modules"][name] for name in node.modules if name in status["modules"]]
        state = state_of(replicas, in_run=snapshot.in_run) if replicas else ""
        losses = list_losses(total(replicas, "losses"))
        alarmed = {alarm["module"] for alarm in active_alarms(status) if alarm["name"] != ABSENT_HOST}
        tones = {name: _tone(name, status, alarmed) for name in node.modules}
        is_bottleneck = snapshot.in_run and status["bottleneck"] in (node.name, *node.modules)
        tone = next((each for each in ("bad", "warn", "good") if each in tones.values()), "")
        worst = next(name for name in node.modules if tones[name] == tone)
        side = "bytes_out" if self._outputs[node.name] and not self._inputs[node.name] else "bytes_in"
        rate = with_prefix(sum(snapshot.rates.modules.get(name, {}).get(side, 0) for name in node.modules), "B/s")
        news = rate if state == "running" else state.replace("error", "FAILED")
        if state == "running" and node.hosts and absent_hosts(status).keys() >= set(node.hosts):
            news = "NO ANSWER"
        width, height = node.width, node.height
        texts = f'<text class="name" x="10" y="{14 if self.is_compact else 20}">{escape(_label(node))}</text>'
        if not self.is_compact:
            texts += f'<text class="small" x="10" y="37">{escape(node.type[:20])}</text>'
            texts += f'<text x="10" y="59">{escape(news)}</text>'
            for index, name in enumerate(node.modules if _rows_of_cells(node) else ()):
                row, column = divmod(index, _cells_in_a_row(node))
                texts += (
                    f'<rect class="cell {tones[name]}" data-module="{escape(name)}" x="{10 + _CELL * column}" '
                    f'y="{66 + _CELL * row}" width="{_CELL - 2}" height="{_CELL - 2}">'
                    f"<title>{escape(name)}{escape(self._where(name))}</title></rect>"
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
