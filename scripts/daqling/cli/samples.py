import shutil
from pathlib import Path
from typing import Annotated

import typer

from daqling.cli.terminal import command_line, refuse, say
from daqling.samples import samples as find_samples


def samples(
    to: Annotated[Path | None, typer.Option(metavar="DIR", help="Copy them into this new folder, to edit.")] = None,
) -> None:
    """List the sample topologies. `daq run`, `up`, `check`, `graph` and `doctor` take one by its name."""
    found = find_samples()
    if to is None:
        for name, file in found.items():
            say(f"{name:20} {file}")
        say(f"Run one:  {command_line('run', 'demo')}")
    elif to.exists():
        refuse(f"{to} exists. Name a new folder.")
    else:
        skipped = shutil.ignore_patterns("templates", "*.o", "__pycache__")
        shutil.copytree(found["demo"].parent, to, ignore=skipped, copy_function=shutil.copyfile)
        say(f"Run one:  {command_line('run', str(to / 'demo.json'))}")
