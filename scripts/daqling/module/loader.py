"""Finds the module in a plug-in's file, and describes it to the core."""

import codecs
import contextlib
import hashlib
import importlib
import inspect
import json
import linecache
import sys
import threading
import types
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from daqling._core import Error
from daqling.module.bases import BASES, Module
from daqling.module.planner import Planner, RefusalError
from daqling.module.settings import declared_in_class, declared_in_method, typed
from daqling.plain_json import plain_json


@dataclass(frozen=True)
class Loaded:
    module: type[Module]
    settings_class: type
    settings: list[dict[str, Any]]
    commands: dict[str, list[dict[str, Any]]]

    def make_settings(self, text: str) -> Any:
        settings: Any = object.__new__(self.settings_class)
        vars(settings).update(typed(self.settings, json.loads(text)))
        return settings


loaded: dict[str, Loaded] = {}
"""By a key that changes with the file's content."""
_loading = threading.RLock()


def _digest(*files: Path) -> str:
    return hashlib.sha256(repr([(bytes(file), file.read_bytes()) for file in files]).encode()).hexdigest()[:12]


def _package_of(folder: Path) -> str:
    """The files that a folder's modules share are imported from a package of its own, which is new if they change."""
    shared = sorted(file for file in folder.glob("_*.py") if file.is_file())
    name = f"daqling_plugins_{hashlib.sha256(bytes(folder)).hexdigest()[:12]}_{_digest(*shared)}"
    sys.modules.setdefault(name, types.ModuleType(name)).__path__ = [str(folder)]
    return name


def _execute(file: Path, key: str) -> type[Module]:
    code = sys.modules[key] = types.ModuleType(key)
    code.__file__, code.__package__ = str(file), key.partition(".")[0]
    data = file.read_bytes()
    source = data.decode("utf-16") if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else data
    linecache.checkcache(str(file))
    importlib.invalidate_caches()
    with contextlib.redirect_stdout(sys.stderr):  # A command may be printing JSON.
        exec(compile(source, file, "exec", dont_inherit=True), vars(code))
    own = {each for each in vars(code).values() if inspect.isclass(each) and each.__module__ == key}
    found = [each for each in own if issubclass(each, BASES) and not own.intersection(each.__subclasses__())]
    if len(found) != 1:
        bases = ", ".join(base.__name__ for base in BASES)
        raise Error(
            f"it must define one class that derives from any of {bases}, and has {len(found)}. "
            'If it is no module, begin its name with "_"'
        )
    if missing := sorted(found[0].__abstractmethods__):
        raise Error(f"{found[0].__name__} needs a method `{missing[0]}`")
    return found[0]


def _inspect(module: type[Module]) -> Loaded:
    allowed = next(base for base in BASES if issubclass(module, base)).accepts
    if not set(module.accepts) <= set(allowed) or bool(module.accepts) != bool(allowed):
        raise Error(f"`accepts` must be some of {list(allowed)}")
    settings = getattr(module, "Settings", types.new_class("Settings"))
    methods = inspect.getmembers(module, lambda member: getattr(member, "is_command", False) is True)
    lazy = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    for name in ("generate", "process", "consume", "accept", "advance", "finish", *dict(methods)):
        if any(is_lazy(getattr(module, name, None)) for is_lazy in lazy):
            raise Error(f"`{name}` must be a plain method, without `yield` or `async`")
    commands = {name: declared_in_method(method) for name, method in methods}
    return Loaded(module, settings, declared_in_class(settings), commands)


def _first_paragraph(text: str | None) -> str:
    return " ".join((text or "").strip().partition("\n\n")[0].split())


def load(file: Path) -> str:
    key = f"{_package_of(file.parent)}.{file.stem}_{_digest(file)}"
    with _loading:
        if key not in loaded:
            loaded[key] = _inspect(_execute(file, key))
    found = loaded[key]
    commands = [
        {"name": name, "help": _first_paragraph(getattr(found.module, name).__doc__), "arguments": arguments}
        for name, arguments in found.commands.items()
    ]
    return plain_json(
        {
            "key": key,
            "base": next(base.__name__ for base in BASES if issubclass(found.module, base)),
            "summary": _first_paragraph(found.module.__doc__),
            "accepts": list(found.module.accepts),
            "settings": found.settings,
            "commands": commands,
            "has_resource": hasattr(found.module, "Resource"),
            "program": [sys.executable, "-u", "-P", "-m", "daqling.node"],
        }
    )


def plan(key: str, settings: str, inputs: str) -> str:
    planner = Planner(json.loads(inputs))
    try:
        loaded[key].module.plan(loaded[key].make_settings(settings), planner)
    except RefusalError as refusal:
        return plain_json({"refusal": dict(zip(("setting", "message"), refusal.args, strict=True))})
    return plain_json(planner.wishes)
