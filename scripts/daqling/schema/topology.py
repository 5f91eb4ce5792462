"""The schema of a topology's own keys, around the settings that modules declare."""

from typing import Any

from daqling.schema.values import (
    BEGINS_WITH_A_NUMBER,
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

_NAME = "[A-Za-z][A-Za-z0-9_-]{0,63}"
_MOST_REPLICAS = 1024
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
        "hosts": _hosts(),
        "network": _network(),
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
            {**TEXT, "pattern": f"^{_NAME}$"},
            "Modules with the same value are threads of one process. Without it, each has its own.",
        ),
        "host": value(
            one_or_list({**TEXT, "pattern": f"^{_NAME}$"}, minItems=1, maxItems=_MOST_REPLICAS),
            'One of the "hosts", or a list among which its replicas are dealt in turn. Without it, the controller\'s.',
        ),
        "depends_on": value(list_of(TEXT), "Modules that must be running before it starts."),
        "ring": value(SIZE, "The least size of its output ring."),
        "cpus": value(
            {"anyOf": [{"const": "auto"}, one_or_list(integer(0, 1023))]}, 'The cores to pin it to, or "auto".'
        ),
        "replicas": value(integer(1, _MOST_REPLICAS), "That many copies, which share the inputs.", default=1),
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


def _link_limits(whose: str) -> dict[str, Schema]:
    rate = {**TEXT, "pattern": f"{BEGINS_WITH_A_NUMBER}|^max$", "examples": ["10 Gb/s", "100 MB/s", "max"]}
    return {
        "queue": value({**SIZE, "minimum": 64 << 10}, f"The size of the queue of each link to {whose}."),
        "rate_limit": value(rate, f"The most that one host sends to {whose}."),
    }


def _hosts() -> Schema:
    address = {
        **TEXT,
        "pattern": "^[A-Za-z0-9._:][A-Za-z0-9._:-]*$",
        "not": {"anyOf": [{"enum": ["0.0.0.0", "::"]}, {**TEXT, "pattern": "^[^:]*:[^:]*$"}]},
    }
    login = {**TEXT, "pattern": r"^(?!-)[A-Za-z0-9._:@/\[\]%+-]+$", "examples": ["daq@readout1"]}
    path = {**TEXT, "pattern": r"^[^\x00-\x1f]+$"}
    members = {
        "address": value(address, "Where other hosts reach it: an IP address or a name, without a port."),
        "ssh": value(login, "What you would give ssh. Without it, the host is on the controller's machine."),
        "daq": value(path, "The path of the command there."),
        "output": value(path, "The folder for runs there. Without it, the same path as on the controller."),
        **_link_limits("this host"),
        "kubernetes": {"type": "object", "description": "For its pod, with --launcher kubernetes."},
        "description": _DESCRIPTION,
    }
    return {
        **named(object_of(members), _NAME),
        "description": "The hosts, by name: up to 64 letters, digits, _ and -, starting with a letter.",
    }


def _network() -> Schema:
    ports = {"anyOf": [list_of(integer(1, 65535), minItems=2, maxItems=2), {"type": "null"}]}
    members = {
        "encrypt": value(BOOLEAN, "false sends data between hosts in the clear.", default=True),
        "ports": value(ports, "The first and the last TCP port at which hosts may listen. Without it, any."),
        **_link_limits("a host that does not say"),
    }
    return {**object_of(members), "description": "For the links between hosts."}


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
