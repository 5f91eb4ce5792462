import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from daqling import _core
from daqling.cli.terminal import Exit, command_line, complain, refuse, say

if TYPE_CHECKING:
    from daqling.importing.conversion import Conversion


def import_configuration(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A configuration of DAQling.", readable=False)],
    to: Annotated[Path, typer.Option("--to", metavar="FILE", help="The topology to write.", readable=False)],
    force: Annotated[bool, typer.Option("--force", help="Replace that file if it exists.")] = False,
) -> None:
    """Convert a configuration of DAQling to a topology, and list what is left to do."""
    from daqling.importing.configuration import Configuration
    from daqling.importing.conversion import convert
    from daqling.importing.text import as_text

    conversion = convert(Configuration(file))
    if to.exists() and not to.is_file():
        refuse(f"{to} is not a plain file. Give --to the name of one, such as topology.json.")
    if to.exists() and to.samefile(file):
        refuse(f"{to} is the configuration itself. Give --to another name.")
    if os.path.lexists(to) and not force:
        refuse(f"{to} exists. Give --to a new name, or add --force to replace it.")
    if not to.parent.is_dir():
        refuse(f"There is no folder {to.parent}.")
    _write(to, as_text(conversion), force)
    _show(conversion, to)
    try:
        _core.Plan(to, [])
    except _core.TopologyError as error:
        complain(f"\n{to} needs mending before it can run:\n{error}")
        raise typer.Exit(Exit.FAILED) from None
    say(f"\n{to} is valid. See its plan with: {command_line('check', str(to))}", "bold green")


def _write(path: Path, text: str, replace: bool) -> None:
    """Leaves no half-written file, and an old one as it was until the new one is whole."""
    path = Path(os.path.realpath(path)) if replace else path
    draft = path.with_name(f".daq-import-{os.getpid()}") if replace else path
    file = draft.open("x", encoding="utf-8")
    try:
        with file:
            file.write(text)
        draft.replace(path)
    except BaseException:
        draft.unlink()
        raise


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'' if number == 1 else 's'}"


def _show(conversion: "Conversion", to: Path) -> None:
    say(f"Imported {_count(len(conversion.entries), 'module')} and {_count(conversion.links, 'link')} to {to}.")
    if conversion.stand_ins:
        say(f"It has {_count(conversion.stand_ins, 'stand-in')}. Until all are replaced, runs are lossy.", "yellow")
    for note in conversion.notes:
        say(f"note: {note}")
    say("\nLeft to do, as the file's comments say too:" if conversion.to_do else "\nNothing is left to do.", "bold")
    for item in conversion.to_do:
        say(f"- {item}")
