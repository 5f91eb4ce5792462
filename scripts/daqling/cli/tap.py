import contextlib
import itertools
import json
import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from daqling import _core
from daqling.cli.picking import NameOption, complete_module, connect
from daqling.cli.tap_items import Item, item_of_event, items_of_record
from daqling.cli.terminal import printable, refuse
from daqling.tap import Tap

_SECONDS_OF_A_ROUND = 1.0
_ROUNDS_BEFORE_A_HINT = 3


def tap(
    module: Annotated[
        str,
        typer.Argument(metavar="MODULE", help="A farm's name takes all its replicas.", autocompletion=complete_module),
    ],
    count: Annotated[int | None, typer.Option("--count", "-n", metavar="N", min=1, help="End after this many.")] = None,
    duration: Annotated[str | None, typer.Option(metavar="D", help="End after this long: 30, 500ms, 2min.")] = None,
    sources: Annotated[
        list[int] | None, typer.Option("--source", metavar="ID", min=0, help="Only this source. May be repeated.")
    ] = None,
    to: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help='Write the raw payloads there instead. "-" is a pipe.'),
    ] = None,
    name: NameOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON object for each, a line each.")] = False,
) -> None:
    """Show samples of what a module writes, until Ctrl-C. It skips what it is too slow for, and never slows the run."""
    try:
        seconds = math.inf if duration is None else _core.parse_duration(duration)
    except _core.Error as error:
        refuse(f"--duration {error}.")
    if to and as_json:
        refuse("--to writes raw payloads, so it cannot be combined with --json.")
    with contextlib.suppress(KeyboardInterrupt), connect(name).tap(module) as source, _open(to, source, sources) as out:
        try:
            for item in itertools.islice(_items(source, set(sources or ()), time.monotonic() + seconds), count):
                if to:
                    out.writelines(item.payloads)
                else:
                    out.write(f"{json.dumps(item.fields()) if as_json else item.line()}\n".encode())
                out.flush()
        except BrokenPipeError:
            # Whoever read has had enough. What is still buffered must not fail again as the file closes.
            os.dup2(os.open(os.devnull, os.O_WRONLY), out.fileno())
        finally:
            if source.skipped:
                _remark(f"Skipped {source.skipped:,} records, which were gone before they could be read.")


def _remark(text: str) -> None:
    with contextlib.suppress(OSError):
        print(printable(text), file=sys.stderr)


def _open(to: Path | None, tapped: Tap, sources: list[int] | None) -> BinaryIO:
    """Checks the request first, so that one that is refused leaves no file."""
    stream = tapped.stream
    known = sorted({source for group in stream["groups"] for source in group["sources"]})
    if sources and stream["content"] == "decisions":
        refuse(f'"{tapped.module}" gives decisions, which --source cannot pick from.')
    if (unknown := sorted(set(sources or ()) - set(known))) and not stream["learns_sources"]:
        listed = ", ".join(map(str, known[:10])) + (", ..." if len(known) > 10 else "")
        refuse(f'"{tapped.module}" has no source {unknown[0]}. It has: {listed}.')
    if to is None or str(to) == "-":
        if to and sys.stdout.isatty():
            refuse("Raw payloads are not for a terminal. Pipe them into a program, or name a file.")
        return os.fdopen(sys.stdout.fileno(), "wb", closefd=False)
    if to.is_file() and to.stat().st_size > 0:
        refuse(f"{to} exists. Remove it, or choose another name.")
    return to.open("wb")


def _items(tapped: Tap, sources: set[int], deadline: float) -> Iterator[Item]:
    shown, fault = False, None
    for round_number in itertools.count(1):
        left = deadline - time.monotonic()
        if tapped.ended or left <= 0:
            return
        timeout = min(left, _SECONDS_OF_A_ROUND)
        is_framed = tapped.stream["content"] in ("events", "answers")
        if is_framed:
            items = (item_of_event(event, sources) for event in tapped.events(timeout))
        else:
            items = (item for record in tapped.records(timeout) for item in items_of_record(record, sources))
        for item in items:
            shown = True
            yield item
            if time.monotonic() >= deadline:
                return
        if tapped.fault and tapped.fault != fault:
            _remark(f"{tapped.fault} Waiting for the next run.")
        fault = tapped.fault
        if round_number == _ROUNDS_BEFORE_A_HINT and not (shown or fault or tapped.ended):
            _remark(
                f'No whole event could be caught yet. A larger "ring" of "{tapped.module}" keeps each for longer.'
                if is_framed and tapped.skipped
                else f'Nothing has come from "{tapped.module}" yet. Still waiting.'
            )
