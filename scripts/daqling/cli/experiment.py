"""The commands for an experiment's own modules."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from daqling import _core, experiment
from daqling.cli.terminal import Exit, command_line, complain, refuse, say

FolderArgument = Annotated[Path, typer.Argument(metavar="[FOLDER]", help="The experiment's. Default: the current one.")]


def new(
    folder: Annotated[Path, typer.Argument(metavar="NAME", help="The folder to make.")],
    python: Annotated[bool, typer.Option("--python", help="Write the modules in Python, not C++.")] = False,
) -> None:
    """Write an experiment's folder, with a source, a filter, a topology and tests."""
    topology = experiment.write(folder, in_python=python)
    steps = [*([] if python else [["build", str(folder)]]), ["run", str(topology)], ["test", str(folder)]]
    say(f"Wrote {shlex.quote(str(folder))}. Its README.md says what is in it. Next:")
    for step in steps:
        say(f"  {command_line(*step)}")


def build(folder: FolderArgument = Path()) -> None:
    """Build an experiment's C++ modules."""
    if not experiment.has_cpp(folder):
        if not any(folder.glob("modules/*.py")):
            refuse(f"{folder.resolve()} has no CMakeLists.txt. `{command_line('new', 'NAME')}` writes an experiment.")
        say("Modules in Python need no build.")
    elif not experiment.build(folder):
        complain("The build has failed.")
        raise typer.Exit(Exit.FAILED)


def run_tests(folder: FolderArgument = Path()) -> None:
    """Build an experiment's modules, and run its tests."""
    if experiment.has_cpp(folder):
        build(folder)
    if not experiment.run_tests(folder):
        complain("A test has failed.")
        raise typer.Exit(Exit.FAILED)
    say("All tests have passed.")


def prefix() -> None:
    """Print the folder that has the CMake package, for CMAKE_PREFIX_PATH."""
    say(str(_core.installation_prefix()))
