"""A module's form, from the settings that its type declares."""

import json
from collections.abc import Callable
from typing import Any

from nicegui import ui

from daqling.hosts.names import CONTROLLERS_HOST
from daqling.module_types import ModuleTypes
from daqling.web.draft import Draft, Found
from daqling.web.page.view import box, set_tone

Setting = dict[str, Any]
_MOST_HOSTS_LISTED = 8
_PLAIN_TYPES = ("text", "path")
_NAMES = "names"
_NAME_OR_NAMES = "name or names"


def _key(name: str, kind: str, default: object, meaning: str, choices: tuple[str, ...] = ()) -> Setting:
    return {"name": name, "type": kind, "default": default, "help": meaning, "choices": choices, "required": False}


MODULE_KEYS = (
    _key("enabled", "boolean", True, "false leaves it out, with the links to it."),
    _key("inputs", _NAMES, None, "The modules that it reads, with commas between them, or a JSON list."),
    _key("on_failure", "text", "stop", "What happens to the run when it fails.", ("stop", "restart", "continue")),
    _key("max_restarts", "integer", 100, "How often in a run it may be restarted."),
    _key("replicas", "integer", 1, "That many copies share the inputs."),
    _key("process", "text", None, "Modules with the same value share a process."),
    _key("inline", "boolean", False, "It works in the thread of its producer."),
    _key("depends_on", _NAMES, None, "Modules that must be running before it starts."),
    _key("ring", "size", None, "The least size of its output ring."),
    _key("cpus", "cores", None, "The cores to pin it to, such as [2, 3], or auto."),
    _key("description", "text", None, "For people."),
)


def _host_keys(draft: Draft, module: str) -> list[Setting]:
    """None in a topology without hosts."""
    hosts = draft.keys(["hosts"])
    if not hosts and not draft.find(["modules", module, "host"]):
        return []
    listed = ", ".join(hosts[:_MOST_HOSTS_LISTED]) + (", ..." if len(hosts) > _MOST_HOSTS_LISTED else ".")
    meaning = "Where it runs. For replicas, several with commas between them."
    return [_key("host", _NAME_OR_NAMES, CONTROLLERS_HOST, f"{meaning} There are: {listed}" if hosts else meaning)]


def _is_json(text: str) -> bool:
    try:
        json.dumps(json.loads(text), allow_nan=False)
    except (ValueError, RecursionError):
        return False
    return True


def to_literal(typed: str, kind: str) -> str:
    """As for --set, what was typed is JSON if it parses as that, and else text."""
    if kind == _NAME_OR_NAMES and not typed.lstrip().startswith(("[", "{", '"')):
        names = typed.replace(",", " ").split()
        return json.dumps(names[0] if len(names) == 1 else names, ensure_ascii=False)
    if kind not in _PLAIN_TYPES and _is_json(typed):
        return typed.strip()
    if kind == _NAMES and not typed.lstrip().startswith("["):
        return json.dumps(typed.replace(",", " ").split(), ensure_ascii=False)
    return json.dumps(typed if kind in _PLAIN_TYPES else typed.strip(), ensure_ascii=False)


def to_typed(literal: str, kind: str) -> str:
    value = json.loads(literal)
    if kind in (_NAMES, _NAME_OR_NAMES) and isinstance(value, list) and all(isinstance(each, str) for each in value):
        return ", ".join(value)
    return value if isinstance(value, str) and (kind in _PLAIN_TYPES or not _is_json(value)) else literal


def shown_default(setting: Setting) -> str:
    default = setting["default"]
    if isinstance(default, dict) and "name" in default:
        return str(default["name"])
    return "required" if setting["required"] else "" if default is None else to_typed(json.dumps(default), "")


def describe_setting(setting: Setting) -> str:
    least, most = setting.get("least"), setting.get("most")
    kind = setting["type"] + ("" if least is None else f" from {least:.10g}")
    kind += "" if most is None or most >= 2**32 - 1 else f" up to {most:.10g}"
    is_plain = setting["choices"] or kind in ("boolean", _NAMES, _NAME_OR_NAMES)
    return str(setting["help"] if is_plain else f"{setting['help']} ({kind})")


class ModuleForm:
    """An empty field leaves its key out of the file. `on_change` gets the keys, and JSON or None."""

    def __init__(
        self,
        draft: Draft,
        types: ModuleTypes,
        name: str,
        may_edit: bool,
        on_change: Callable[[list[str], str | None], object],
    ) -> None:
        self._name = name
        self._may_edit = may_edit
        self._on_change = on_change
        self._faults: dict[str, ui.label] = {}
        kind = draft.value(["modules", name, "type"])
        declared = types.describe(kind) if isinstance(kind, str) else None
        ui.label(f"{kind}: {declared['summary']}" if declared else "Its type is not known.").classes("hint")
        with box("form"):
            for setting in declared["settings"] if declared else ():
                self._add(draft, ["modules", name, "settings", setting["name"]], setting, "setting ")
            ui.label("Links and placement").classes("caption across")
            for setting in (*_host_keys(draft, name), *MODULE_KEYS):
                self._add(draft, ["modules", name, setting["name"]], setting, "")

    def show_faults(self, faults: list[str]) -> None:
        for subject, label in self._faults.items():
            own = (fault.partition(subject)[2].strip() for fault in faults if subject in fault)
            label.text = next(own, "")

    def _add(self, draft: Draft, keys: list[str], setting: Setting, noun: str) -> None:
        kind = setting["type"]
        found = draft.find(keys)
        own = to_typed(found.literal, kind) if found and not found.is_included else ""
        fallback = to_typed(found.literal, kind) if found and found.is_included else shown_default(setting)
        choices = ["true", "false"] if kind == "boolean" else list(setting["choices"])

        def change(typed: str | None) -> None:
            self._on_change(keys, to_literal(typed, kind) if typed and typed.strip() else None)

        ui.label(setting["name"]).classes("key")
        entry: ui.select | ui.input
        if choices:
            options = {"": f"({fallback or 'not set'})", **{each: each for each in [*choices, own] if each}}
            entry = ui.select(options, value=own, on_change=lambda event: change(event.value)).props("options-dense")
        else:
            entry = ui.input(value=own, placeholder=fallback, on_change=lambda event: change(event.value))
        entry.props("dense outlined").props["aria-label"] = setting["name"]
        entry.props["readonly"] = not self._may_edit
        with box():
            self._faults[f'module "{self._name}": {noun}"{setting["name"]}"'] = fault = ui.label()
            set_tone(fault, "bad")
            ui.label(describe_setting(setting) + _origin(found)).classes("hint")


def _origin(found: Found | None) -> str:
    if found and found.is_included:
        return f" It comes from {found.reference}. A value typed here overrides that."
    return ""
