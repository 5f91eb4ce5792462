"""How commands find their system, and how a shell completes the names in it."""

import contextlib
import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

import typer

from daqling import _core
from daqling.cli.terminal import command_line, refuse
from daqling.client import ChoiceError, Client
from daqling.module_types import ModuleTypes

_SECONDS_FOR_COMPLETION = 5
_MOST_HOSTS_LISTED = 10


def _plain(words: Iterable[str], incomplete: str) -> list[str]:
    """Those that begin so, and that a shell takes without quotes."""
    return [word for word in dict.fromkeys(words) if word.startswith(incomplete) and re.fullmatch(r"[\w.+=-]+", word)]


def _planned_modules(ctx: typer.Context) -> dict[str, dict[str, Any]]:
    try:
        modules: dict[str, dict[str, Any]] = Client(ctx.params.get("name"), _SECONDS_FOR_COMPLETION).plan()["modules"]
    except _core.Error:
        return {}
    return modules


def complete_system(incomplete: str) -> list[str]:
    """Its process id stands in for a name that would not pick a system."""
    systems = _core.find_systems()
    names = [system.name for system in systems]
    return _plain(
        (each.name if names.count(each.name) == 1 and _plain([each.name], "") else str(each.pid) for each in systems),
        incomplete,
    )


def complete_module(ctx: typer.Context, incomplete: str) -> list[str]:
    modules = _planned_modules(ctx)
    return _plain([*(module["replica_of"] or name for name, module in modules.items()), *modules], incomplete)


def complete_host(ctx: typer.Context, incomplete: str) -> list[str]:
    return _plain((module["host"] for module in _planned_modules(ctx).values() if module["host"]), incomplete)


def complete_command(ctx: typer.Context, incomplete: str) -> list[str]:
    for name, module in _planned_modules(ctx).items():
        if ctx.params.get("module") in {name, module["replica_of"] or name}:
            with contextlib.suppress(_core.Error):
                file = Client(ctx.params.get("name"), _SECONDS_FOR_COMPLETION).status()["file"]
                # The system may have plug-ins that this shell does not.
                described = ModuleTypes(Path(file)).describe(module["type"]) or {"commands": []}
                return _plain((command["name"] for command in described["commands"]), incomplete)
    return []


def complete_setting(ctx: typer.Context, incomplete: str) -> list[str]:
    modules = {module["replica_of"] or name: module for name, module in _planned_modules(ctx).items()}
    name, dot, _ = incomplete.partition(".")
    if dot and name in modules:
        return _plain((f"{name}.{key}=" for key in [*modules[name]["settings"], "enabled"]), incomplete)
    return _plain((f"{each}." for each in modules), incomplete)


NameOption = Annotated[
    str | None,
    typer.Option(
        "--name",
        metavar="NAME",
        help="Which of several systems: its name, or its process id.",
        autocompletion=complete_system,
    ),
]


def connect(name: str | None) -> Client:
    try:
        return Client(name)
    except ChoiceError as error:
        refuse(str(error))


def require_hosts(wanted: Iterable[str], known: Iterable[str]) -> None:
    names = list(dict.fromkeys(known))
    for host in wanted:
        if not names:
            refuse('--host is for a topology whose modules have a "host", and this one has none.')
        if host not in names:
            close = get_close_matches(host, names, 1) if len(names) > _MOST_HOSTS_LISTED else []
            listed = ", ".join(names[:_MOST_HOSTS_LISTED]) + (", ..." if len(names) > _MOST_HOSTS_LISTED else ".")
            refuse(
                f'There is no host "{host}". ' + (f'Did you mean "{close[0]}"?' if close else f"Choose from: {listed}")
            )


def command_for(system: Client, command: str) -> str:
    """A command line that reaches this system."""
    names = [each.name for each in _core.find_systems()]
    if len(names) <= 1:
        return command_line(command)
    address = system.address
    return command_line(command, "--name", address.name if names.count(address.name) == 1 else str(address.pid))
