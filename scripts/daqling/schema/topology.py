"""The schema of a topology's own keys, around the settings that modules declare."""

from typing import Any

from daqling.schema.values import (
    BOOLEAN,
    SIZE,
    SOURCES,
    TEXT,
    WALL_TIME,
    Schema,
    integer,
    list_of,
    named,
    needing,
    object_of,
    of_settings,
    one_or_list,
    value,
)

_ENABLED = value(BOOLEAN, "false leaves it out.", default=True)
_DESCRIPTION = value(TEXT, "For people.")


def topology_schema(types: dict[str, dict[str, Any] | None]) -> Schema:
    """`types` are as in `daq modules TYPE --json`, by name. With None, a type's settings may be anything."""
    for_references = {"description": 'Parts for "$ref" to include.'}
    members = {
        "$schema": {**TEXT, "description": "For editors: the file that `daq schema` has made."},
        "name": value(TEXT, "The system's name. Without it, the file's."),
        "description": _DESCRIPTION,
        "plugins": value(one_or_list(TEXT), "Folders with modules of your own."),
        "modules": {
            **named(_module(types), "[A-Za-z][A-Za-z0-9_]{0,63}"),
            "minProperties": 1,
            "description": "The modules, by name: up to 64 letters, digits and _, starting with a letter.",
        },
        "alarms": _alarms(),
        "$defs": for_references,
        "definitions": for_references,
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",  # The newest that editors know in full.
        "title": "A topology of daqling-core",
        "allowComments": True,  # These two are Visual Studio Code's.
        "allowTrailingCommas": True,
        **object_of(members, ["modules"]),
    }


def _module(types: dict[str, dict[str, Any] | None]) -> Schema:
    names = [{"const": name, "description": each["summary"] if each else ""} for name, each in types.items()]
    picked_input = object_of(
        {
            "from": value(TEXT, "The module to read."),
            "sources": value(SOURCES, "Only these sources."),
            "sampling": value(BOOLEAN, "Never hold the producer back, and skip what comes too fast.", default=False),
        },
        ["from"],
    )
    members = {
        "type": value({"anyOf": names}, "What it does. `daq modules` lists the types."),
        "settings": {"type": "object", "description": "The settings of its type."},
        "inputs": value(list_of({"anyOf": [TEXT, picked_input]}), "The modules that it reads, in any order."),
        "process": value(
            {**TEXT, "pattern": "^[A-Za-z][A-Za-z0-9_-]{0,63}$"},
            "Modules with the same value are threads of one process. Without it, each has its own.",
        ),
        "depends_on": value(list_of(TEXT), "Modules that must be running before it starts."),
        "ring": value(SIZE, "The least size of its output ring."),
        "cpus": value(
            {"anyOf": [{"const": "auto"}, one_or_list(integer(0, 1023))]}, 'The cores to pin it to, or "auto".'
        ),
        "replicas": value(integer(1, 64), "That many copies, which share the inputs.", default=1),
        "on_failure": value(
            {"enum": ["stop", "restart", "continue"]},
            "What happens when it throws or its process dies.",
            default="stop",
        ),
        "max_restarts": value(integer(1, 2**32 - 1), "How often its process may be restarted in a run.", default=100),
        "inline": value(BOOLEAN, "Run it within its reader, on the packets where they were received.", default=False),
        "enabled": _ENABLED,
        "description": _DESCRIPTION,
    }
    return {**object_of(members, ["type"]), "allOf": [_if_of_type(name, each) for name, each in types.items() if each]}


def _if_of_type(name: str, description: dict[str, Any]) -> Schema:
    settings, is_source = description["settings"], not description["accepts"]
    needed = ["settings"] * any(each["required"] for each in settings) + ["inputs"] * (not is_source)
    inputs = {"maxItems": 0} if is_source else {"minItems": 1}
    return {
        "if": {"properties": {"type": {"const": name}}, "required": ["type"]},
        "then": {"properties": {"settings": of_settings(settings), "inputs": inputs}, **needing(needed)},
    }


def _alarms() -> Schema:
    bound = {"type": ["number", "string"]}
    texts = one_or_list(TEXT, minItems=1)
    rule = {
        "value": value(TEXT, "MODULE.COUNTER: judge the counter itself."),
        "rate": value(TEXT, "MODULE.COUNTER: judge its growth per second."),
        "above": value(bound, "Raise the alarm above this number, size or rate."),
        "below": value(bound, "Raise the alarm below this number, size or rate."),
        "for": value(WALL_TIME, "How long it must be out of bounds without a break.", default=0),
        "over": value(WALL_TIME, "The time over which a rate is taken, from 200 ms to 1 h.", default="1s"),
        "text": value(TEXT, "What to tell the crew."),
        "enabled": _ENABLED,
    }
    action = {
        "command": value(list_of(TEXT, minItems=1), "A program and its arguments. No shell is involved."),
        "directory": value(TEXT, "Where the command runs. Without it, in the file's folder."),
        "webhook": value({**TEXT, "pattern": "^https?://"}, "A URL, which gets a POST."),
        "alarms": value(texts, "Only these alarms: names, or patterns with *."),
        "modules": value(texts, "Only the alarms of these modules."),
        "on": value(one_or_list({"enum": ["raised", "cleared"]}, minItems=1), "When to act.", default="raised"),
        "timeout": value(WALL_TIME, "After this long it is killed. The most is 5 min.", default="10s"),
        "enabled": _ENABLED,
    }
    name = "[A-Za-z0-9_ -]{1,64}"
    members = {
        "rules": {**named(object_of(rule), name), "description": "Each raises the alarm of its own name."},
        "actions": {**named(object_of(action), name), "description": "What to do about alarms, by name."},
    }
    return {**object_of(members), "description": "Rules on counters, and what is done when an alarm is raised."}
