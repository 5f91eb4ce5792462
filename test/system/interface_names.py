"""The names that users' scripts and files may hold, a line each. Run it to print those of a release."""

import inspect
import json

import typer

import daqling
import daqling.module
from daqling import _core, cli
from daqling.client import Client
from daqling.run_list import RunList
from daqling.scan import Scan, Watcher
from daqling.schema.topology import topology_schema
from daqling.system import Inlet, Outlet
from daqling.tap import Tap
from daqling.web.api import router
from harness import PLUGINS, ROOT

_METHODS = {
    daqling.Run: "records events event strays hits histogram snapshots snapshot plots export",
    daqling.Snapshot: "counts",
    daqling.System: "__init__ start pause resume stop wait run configure send status plots report run_folder",
    Inlet: "push advance close",
    Outlet: "events records",
    Client: "start pause resume stop wait wait_for_series down configure check send status report plan plots logs log",
    Tap: "records events hits",
    Scan: "__init__ unfinished take interrupt",
    Watcher: "checking begun step_begun progress step_ended",
    RunList: "runs get report topology comment tag untag diff rebuild",
}


def _commands(command, words):
    yield words
    for parameter in command.params:
        yield from (f"{words} {option}" for option in parameter.opts if option.startswith("-"))
    for name, inner in getattr(command, "commands", {}).items():
        if not inner.hidden:
            yield from _commands(inner, f"{words} {name}")


def _routes():
    for route in router.routes:
        for method in route.methods:
            yield f"{method} {route.path}"
            yield from (f"{method} {route.path} ?{each.alias}" for each in route.dependant.query_params)
            for body in route.dependant.body_params:
                fields = getattr(body.field_info.annotation, "model_fields", ())
                yield from (f"{method} {route.path} body {name}" for name in fields)


def _settings(settings, words):
    yield words
    for setting in settings:
        yield f"{words} {setting['name']}"
        yield from (f"{words} {setting['name']}={choice}" for choice in setting["choices"])


def _module_types():
    for name in set(_core.module_types()) - {file.stem for file in PLUGINS.glob("*.so")}:
        described = json.loads(_core.describe_module_type(name))
        yield from _settings(described["settings"], f"module {name}")
        for command in described["commands"]:
            yield from _settings(command["arguments"], f"send {name} {command['name']}")


def topology_keys(schema=None, path=""):
    """Such as ".modules.*.inputs.from". A name that the user picks is *."""
    schema = topology_schema({}) if schema is None else schema
    for key, inner in schema.get("properties", {}).items():
        yield f"{path}.{key}"
        yield from topology_keys(inner, f"{path}.{key}")
    for inner in (*schema.get("patternProperties", {}).values(), schema.get("additionalProperties")):
        yield from topology_keys(inner, f"{path}.*") if isinstance(inner, dict) else ()
    for inner in filter(None, (*schema.get("anyOf", ()), schema.get("items"))):
        yield from topology_keys(inner, path)


def _python():
    for package in (daqling, daqling.module):
        yield from (f"python {package.__name__}.{name}" for name in package.__all__)
    functions = [getattr(kind, name) for kind, names in _METHODS.items() for name in names.split()]
    for function in (daqling.open, daqling.connect, daqling.module.setting, *functions):
        yield f"python {function.__qualname__}"
        parameters = set(inspect.signature(function).parameters) - {"self"}
        yield from (f"python {function.__qualname__} {name}" for name in parameters)


def _files():
    for kind, folder in {"sample": "configs", "format": "configs/formats", "layout": "configs/layouts"}.items():
        yield from (f"{kind} {file.stem}" for file in (ROOT / folder).glob("*.json"))


def all_names():
    commands = _commands(typer.main.get_command(cli._make_app(cli._COMMANDS)), "daq")
    keys = (f"topology {key}" for key in topology_keys())
    return {*commands, *_routes(), *_module_types(), *keys, *_python(), *_files()}


if __name__ == "__main__":
    print(*sorted(all_names()), sep="\n")
