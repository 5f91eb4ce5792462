"""A topology as text: a line for each module, and its links in lanes on the left, as in `git log --graph`."""

import textwrap
from collections.abc import Iterable

from daqling.graph import Layout
from daqling.hosts.names import name_hosts

_GAP = "  "
_LEAST_WIDTH_FOR_INPUTS = 24
TO_ASCII = str.maketrans("●│─├┼┤╰┴╯…", "*|-+++`+'~")

# A lane is the set of modules that will read from it. Modules that have the same readers share one.
Lanes = list[frozenset[str] | None]


def draw(graph: Layout, width: int) -> str:
    """Data flow downwards. Long lists of inputs are wrapped to `width`."""
    rows = [("", "module", "host", "type", "gives", "inputs", "")]
    lanes: Lanes = []
    drawn: set[str] = set()
    for name in _in_reading_order(graph):
        node = graph.nodes[name]
        readers = frozenset(edge.target for edge in graph.edges if edge.source == name)
        inputs = [edge.source + " (sampling)" * edge.sampling for edge in graph.edges if edge.target == name]
        gives = (node.output or "") + (", unread" if node.output and not readers else "")
        drawn.add(name)
        line, column = _arrive(lanes, name, drawn)
        shared = lanes.index(readers) if readers in lanes else None
        lanes[column] = readers or None
        rows.append((line, node.label, name_hosts(node.hosts), node.type, gives, ", ".join(inputs), _line(lanes, {})))
        if shared is not None:
            lanes[column] = None
            marks = {shared: "├", column: "╯"} if shared < column else {column: "╰", shared: "┤"}
            rows.append((_line(lanes, marks), "", "", "", "", "", ""))

    columns = [column for column in range(5) if graph.groups or rows[0][column] != "host"]
    widths = [max(len(row[column].rstrip()) for row in rows) for column in columns]
    room = max(width - sum(widths) - len(widths) * len(_GAP), _LEAST_WIDTH_FOR_INPUTS)
    lines = []
    for row in rows:
        cells, (text, below) = [row[column] for column in columns], row[-2:]
        for part in textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False) or [""]:
            padded = [cell.rstrip().ljust(each) for cell, each in zip(cells, widths, strict=True)]
            lines.append(_GAP.join([*padded, part]).rstrip())
            cells = [below, *[""] * (len(columns) - 1)]
    return "\n".join(lines) + "\n"


def _in_reading_order(graph: Layout) -> list[str]:
    """Each module as soon as its inputs have come, so that a chain stays together and few lanes are open at once.
    It stays on a host for as long as it can."""
    inputs = {name: {edge.source for edge in graph.edges if edge.target == name} for name in graph.nodes}
    order: dict[str, None] = {}
    hosts: list[str] = []
    while len(order) < len(inputs):
        ready = [name for name in inputs if name not in order and inputs[name] <= order.keys()]
        ready = [name for name in ready if graph.nodes[name].hosts == hosts] or ready
        chosen = max(ready, key=lambda name: (bool(inputs[name]), not graph.nodes[name].output))
        order[chosen], hosts = None, graph.nodes[chosen].hosts
    return list(order)


def _arrive(lanes: Lanes, name: str, drawn: set[str]) -> tuple[str, int]:
    """Returns a module's line and column, and frees the lanes that end there."""
    taken = [index for index, lane in enumerate(lanes) if lane and name in lane]
    ending = [index for index in taken if (lanes[index] or frozenset()) <= drawn]
    if not ending and None not in lanes:
        lanes.append(None)
    column = ending[0] if ending else lanes.index(None)
    first, last = min([column, *taken]), max([column, *taken])
    marks = {
        index: ("╰┴╯" if index in ending else "├┼┤")[0 if index == first else 2 if index == last else 1]
        for index in taken
    }
    line = _line(lanes, marks | {column: "●"})
    for index in ending:
        lanes[index] = None
    return line, column


def _line(lanes: Iterable[object], marks: dict[int, str]) -> str:
    """The marks are joined by a level line, which passes behind the lanes between them."""
    joined = range(min(marks, default=0), max(marks, default=0))
    cells = []
    for index, lane in enumerate(lanes):
        filler = "─" if index in joined else " "
        cells.append(marks.get(index, "│" if lane else filler) + filler)
    return "".join(cells)
