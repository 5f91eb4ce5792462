"""What all commands share in talking to the user."""

import io
import json
import os
import re
import shlex
import shutil
import signal
import sys
from enum import IntEnum
from pathlib import Path
from typing import Annotated, NoReturn, TextIO

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

import daqling
from daqling import _core
from daqling.samples import topology_or_sample

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_WIDTH_OF_A_PIPE = 160
COMPLETION_VARIABLE = "_DAQ_COMPLETE"

TopologyArgument = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="The topology, or a sample's name.", readable=False, callback=topology_or_sample
    ),
]
RunArgument = Annotated[Path, typer.Argument(metavar="PATH", help="A run's folder, or one of its files.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="MODULE.SETTING=VALUE", help="Change a setting for this once. May be repeated."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


class Exit(IntEnum):
    CLEAN = 0
    FAILED = 1
    USAGE = 2
    LOSSY = 3


class _ForgivingStream(io.TextIOBase):
    """A closed pipe or a lost terminal must not end a run, so what cannot be written is dropped."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._stream.encoding if self._stream else "utf-8"

    def isatty(self) -> bool:
        return self._stream is not None and self._stream.isatty()

    def write(self, text: str) -> int:
        data = text.encode(self.encoding, "replace")
        try:
            while data and self._stream:
                data = data[os.write(self._stream.fileno(), data) :]
        except OSError:
            pass
        return len(text)


def _make_console(stream: TextIO | None) -> Console:
    file = _ForgivingStream(stream)
    width = None if file.isatty() else _WIDTH_OF_A_PIPE
    # Without markup, whatever users have named their things stays text.
    return Console(file=file, width=width, markup=False, highlight=False, emoji=False)  # type: ignore[arg-type]


console = _make_console(sys.stdout)
error_console = _make_console(sys.stderr)


def printable(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("?", text)


def say(text: str = "", style: str | None = None) -> None:
    """Prints lines unwrapped, so that commands and paths in them can be copied."""
    console.print(printable(text), style=style, soft_wrap=True)


def print_json(value: object) -> None:
    # Rich would take seconds over the JSON of ten thousand runs.
    console.file.write(json.dumps(value, indent=2) + "\n")


def complain(text: str) -> None:
    error_console.print(printable(text), style="red", soft_wrap=True)


def refuse(text: str) -> NoReturn:
    complain(text)
    raise typer.Exit(Exit.USAGE)


def install_missing_parts(message: str) -> None:
    """If `message` misses optional parts, and this was called through scripts/daq, calls that again to get them."""
    parts = sorted(set(re.findall(r"DAQLING_WITH=(dpdk|xdp) has scripts/daq", message)))
    script = os.environ.get("DAQLING_COMMAND")
    if parts and script and not os.environ.get("DAQLING_WITH"):
        os.execve(script, [script, *sys.argv[1:]], {**os.environ, "DAQLING_WITH": " ".join(parts)})


def load_plan(file: Path, overrides: list[str] | None) -> _core.Plan:
    # Python could act on Ctrl-C only after a large input file has been scanned, and there is nothing to clean up.
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        return _core.Plan(file, overrides or [])
    except _core.TopologyError as error:
        install_missing_parts(str(error))
        raise
    finally:
        signal.signal(signal.SIGINT, previous)


def open_run(path: Path) -> "daqling.Run":
    """Opens what can be read of a run. A path that is no run is wrong usage."""
    try:
        run = daqling.open(path, skip_damage=True)
        _ = run.report  # One in a later format is refused before any work is done.
    except daqling.Error as error:
        refuse(str(error))
    if run.elsewhere and not run.files:
        raise daqling.Error(run.elsewhere)
    return run


def stretch(option: str, text: str, example: str) -> range:
    """The numbers that an option's N or N-M stands for."""
    match = re.fullmatch(r"\s*([0-9]+)\s*(?:-\s*([0-9]+)\s*)?", text)
    if match is None or int(match[2] or match[1]) < int(match[1]):
        refuse(f"{option} takes a number, or the first and the last such as {example}, not {text!r}.")
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def table(*headers: str) -> Table:
    """A header that starts with > is that of a column of numbers."""
    columns = [
        Column(header.lstrip(">"), justify="right" if header.startswith(">") else "left", overflow="fold")
        for header in headers
    ]
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def short_path(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def command_line(*arguments: str) -> str:
    """A `daq` command, spelled the way this one was called."""
    script = os.environ.get("DAQLING_COMMAND", "daq")
    return shlex.join(["daq" if script == shutil.which("daq") else script, *arguments])
