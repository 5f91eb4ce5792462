import json
from pathlib import Path
from typing import Annotated, Any

import typer

from daqling import _core
from daqling.cli.terminal import JsonOption, complain, console, refuse, say, table

TopologyOption = Annotated[
    Path | None, typer.Option("--topology", metavar="FILE", help='Include the types in this topology\'s "plugins".')
]


def plugin_folders(topology: Path | None) -> list[Path]:
    return _core.plugin_folders_of(topology) if topology else []


def modules(
    name: Annotated[str | None, typer.Argument(metavar="[TYPE]", help="Show this type's settings.")] = None,
    topology: TopologyOption = None,
    as_json: JsonOption = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the reference, as the manual has it.")] = False,
) -> None:
    """List the types of module, or show one type's settings."""
    folders = plugin_folders(topology)
    types = []
    for each in _core.module_types(folders) if name is None else [name]:
        try:
            types.append(json.loads(_core.describe_module_type(each, folders)))
        except _core.Error as error:
            (complain if name is None else refuse)(str(error))
    if as_json:
        say(json.dumps(types if name is None else types[0], indent=2))
    elif markdown:
        say("\n\n".join(map(_as_markdown, types)))
    elif name is None:
        grid = table("type", "what it does")
        for each_type in types:
            grid.add_row(each_type["name"], each_type["summary"])
        console.print(grid)
    else:
        say(f"{name}: {_introduction(types[0])}\n")
        grid = table("setting", "type", "default", "meaning")
        for setting in types[0]["settings"]:
            grid.add_row(*_cells(setting))
        console.print(grid)
        for command in types[0]["commands"]:
            say(f"\nCommand {command['name']}: {command['help']}")
            for name, kind, default, meaning in map(_cells, command["arguments"]):
                say(f"  {name} ({', '.join(filter(None, (kind, default)))}): {meaning}")


def _introduction(module: dict[str, Any]) -> str:
    return f"{module['summary']} Inputs: {', '.join(module['accepts']) or 'none'}."


def _cells(setting: dict[str, Any]) -> tuple[str, str, str, str]:
    kind = " or ".join(map(json.dumps, setting["choices"])) or setting["type"]
    least, most = setting["least"], setting["most"]
    if least is not None:
        kind += f", from {least:.15g}"
    if most is not None and most < 2**53:
        kind += f"{'' if least is not None else ','} up to {most:.15g}"
    default = "" if setting["default"] in (None, []) else json.dumps(setting["default"])
    return setting["name"], kind, "required" if setting["required"] else default, setting["help"]


def _markdown_table(title: str, settings: list[dict[str, Any]]) -> list[str]:
    rows = ["| `{}` | {} | {} | {} |".format(*_cells(setting)) for setting in settings]
    return ["", f"| {title} | Type | Default | Meaning |", "|---|---|---|---|", *rows] if rows else []


def _as_markdown(module: dict[str, Any]) -> str:
    lines = [f"## {module['name']}", "", _introduction(module), *_markdown_table("Setting", module["settings"])]
    for command in module["commands"]:
        lines += [
            "",
            f"Command `{command['name']}`: {command['help']}",
            *_markdown_table("Argument", command["arguments"]),
        ]
    return "\n".join(lines)
