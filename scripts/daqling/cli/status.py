import contextlib
import json
import time
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from daqling import _core
from daqling.cli.host_tables import host_cell, host_heading, host_tables
from daqling.cli.live import losses_cell, on_host, rate_tables, ring_cell, screen, state_cell, tally
from daqling.cli.overview import findings, headline
from daqling.cli.picking import NameOption, complete_host, connect, require_hosts
from daqling.cli.terminal import JsonOption, console, print_json, printable, refuse, say, short_path, table
from daqling.client import Client
from daqling.display.farms import by_row, label, ring_fill, state_of, total
from daqling.display.host_rows import count_hosts
from daqling.display.phrases import is_in_run, state_word

_SECONDS_BETWEEN_LOOKS = 1
_SECONDS_FOR_A_LISTED_SYSTEM = 2

Json = dict[str, Any]


def status(
    watch: Annotated[
        bool, typer.Option("--watch", help="Show it anew each second, with rates. With --json, a line each time.")
    ] = False,
    host: Annotated[
        str | None,
        typer.Option(
            "--host", metavar="HOST", help="Only this host's modules and links.", autocompletion=complete_host
        ),
    ] = None,
    name: NameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a system's state, verdict, counters, bottleneck and alarms."""
    if host is not None and as_json:
        refuse("--json gives the status of all hosts, so it cannot be combined with --host.")
    system = connect(name)
    if host is not None:
        require_hosts([host], system.plan()["hosts"])
    if watch:
        with contextlib.suppress(KeyboardInterrupt, BrokenPipeError):
            _watch(system, as_json, host)
    elif as_json:
        print_json(system.status())
    else:
        now = system.status()
        for line in headline(now):
            console.print(line, soft_wrap=True)
        console.print(Group(*_totals(now, host)))
        for line in findings(now):
            console.print(line, soft_wrap=True)


def _totals(now: Json, host: str | None) -> list[RenderableType]:
    headings = ("state", ">records in", ">records out", "ring", ">so far", "losses")
    grid = table("module", *host_heading(now["modules"]), *headings)
    for farm, replicas in by_row(on_host(now, host)["modules"]).items():
        counters = total(replicas, "counters")
        grid.add_row(
            label(farm, replicas),
            *host_cell(replicas, now),
            state_cell(state_of(replicas, in_run=is_in_run(now))),
            f"{counters['records_in']:,}",
            f"{counters['records_out']:,}",
            ring_cell(ring_fill(replicas), now),
            tally(counters),
            losses_cell(total(replicas, "losses")),
        )
    return [grid, *host_tables(now, only=host)]


def _watch(system: Client, as_json: bool, host: str | None) -> None:
    """Until the system ends."""
    is_live = console.is_terminal and not as_json
    before: Json = {}
    then = time.monotonic()
    with Live(console=console, auto_refresh=False) if is_live else contextlib.nullcontext() as live:
        while True:
            try:
                now = system.status()
            except _core.Error:
                if live:
                    live.update(Text(), refresh=True)  # What was last seen is no longer true.
                if system.is_up():
                    raise
                break
            seconds, then = time.monotonic() - then, time.monotonic()
            if as_json:
                print(json.dumps(now), flush=True)
            else:
                has_rates = bool(before) and is_in_run(before) and is_in_run(now) and before["run"] == now["run"]
                tables = rate_tables(before, now, seconds, host) if has_rates else _totals(now, host)
                view = Group(screen(now, tables), Text())
                if live:
                    live.update(view, refresh=True)
                else:
                    print(_as_text(view), end="", flush=True)
            before = now
            time.sleep(_SECONDS_BETWEEN_LOOKS)
    if not as_json:
        say(f"{system.address.name} is down.")


def _as_text(view: Group) -> str:
    """For `print`, which unlike the console notices that nobody reads any more."""
    with console.capture() as capture:
        console.print(view)
    return capture.get()


def systems(as_json: JsonOption = False) -> None:
    """List your systems on this host."""
    found = []
    for address in _core.find_systems():
        entry: Json = {"name": address.name, "pid": address.pid, "state": None, "run": None, "file": None}
        with contextlib.suppress(_core.Error):
            now = Client(address.pid, _SECONDS_FOR_A_LISTED_SYSTEM).status()
            entry |= {"state": now["state"] if as_json else state_word(now), "run": now["run"], "file": now.get("file")}
            if "hosts" in now:
                entry["hosts"] = (
                    {name: host["state"] for name, host in now["hosts"].items()} if as_json else count_hosts(now)
                )
        found.append(entry)
    if as_json:
        print_json(found)
    elif not found:
        say("No system of yours is running on this host.")
    else:
        more = ["hosts"] if any("hosts" in entry for entry in found) else []
        grid = table("name", ">pid", "state", ">run", "topology", *more)
        for entry in found:
            file = short_path(Path(entry["file"])) if entry["file"] else ""
            cells = (entry["name"], entry["pid"], entry["state"] or "no answer", entry["run"] or "", file)
            grid.add_row(*(printable(str(cell)) for cell in cells), *(entry.get(key, "") for key in more))
        console.print(grid)
