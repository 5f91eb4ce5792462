import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from daqling.cli.terminal import JsonOption, SetOption, TopologyArgument, console, load_plan, refuse, say
from daqling.graph import formats
from daqling.graph.text import TO_ASCII, draw

_WIDTH_OF_A_FILE = 120


class Format(StrEnum):
    text = "text"
    dot = "dot"
    mermaid = "mermaid"
    json = "json"
    svg = "svg"


_SUFFIXES = {
    ".svg": Format.svg,
    ".dot": Format.dot,
    ".gv": Format.dot,
    ".mmd": Format.mermaid,
    ".mermaid": Format.mermaid,
    ".json": Format.json,
    ".txt": Format.text,
}
_WRITERS = {
    Format.dot: formats.as_dot,
    Format.mermaid: formats.as_mermaid,
    Format.json: formats.as_json,
    Format.svg: formats.as_svg,
}


def graph(
    file: TopologyArgument,
    to: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"Write it here. Suffixes: {' '.join(_SUFFIXES)}")
    ] = None,
    kind: Annotated[
        Format | None, typer.Option("--format", case_sensitive=False, help="By default text, or as --to's suffix says.")
    ] = None,
    replicas: Annotated[bool, typer.Option("--replicas", help="Draw each replica, not one box for a farm.")] = False,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Draw a topology: as text, or as SVG, DOT, Mermaid or JSON."""
    if as_json and kind not in (None, Format.json):
        refuse(f"--json and --format {kind} ask for different things.")
    kind = Format.json if as_json else kind or (_SUFFIXES.get(to.suffix.lower()) if to else Format.text)
    if kind is None:
        refuse(f"The name {to} does not say which format. End it in one of {' '.join(_SUFFIXES)}, or give --format.")
    if to and to.is_file() and (to.suffix.lower() == ".json" or (file.exists() and to.samefile(file))):
        _refuse_unless_a_graph(to)
    layout = formats.lay_out(json.loads(load_plan(file, overrides).describe()), farms=not replicas)
    text = draw(layout, _WIDTH_OF_A_FILE if to else console.width) if kind == Format.text else _WRITERS[kind](layout)
    if to:
        to.write_text(text, "utf-8")
        say(f"Wrote {to}")
    else:
        say((text if console.encoding.startswith("utf") else text.translate(TO_ASCII)).rstrip("\n"))


def _refuse_unless_a_graph(path: Path) -> None:
    try:
        is_a_graph = {"nodes", "edges"} <= set(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        is_a_graph = False
    if not is_a_graph:
        refuse(f"{path} exists, and may be a topology. Give --to another name.")
