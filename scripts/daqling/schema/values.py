"""The schema of each type of value, and of a declared setting."""

from collections.abc import Iterable
from typing import Any

Schema = dict[str, Any]

REFERENCE: Schema = {"type": "object", "required": ["$ref"]}
TEXT: Schema = {"type": "string"}
BOOLEAN: Schema = {"type": "boolean"}
_BEGINS_WITH_A_NUMBER = r"^[ \t+-]*\.?[0-9]"


def value(schema: Schema, description: str = "", **annotations: object) -> Schema:
    """`schema`, or a "$ref" in its place."""
    said = {"description": description} if description else {}
    return {**said, **annotations, "if": REFERENCE, "else": schema}


def needing(keys: Iterable[str]) -> Schema:
    """For an object. A "$ref" in it may bring these keys."""
    required = list(keys)
    return {"if": REFERENCE, "else": {"required": required}} if required else {}


def object_of(members: dict[str, Schema], required: Iterable[str] = ()) -> Schema:
    reference = {**TEXT, "description": 'Includes a file or a part of one, such as "common.json#/tpg".'}
    members = {**members, "$ref": reference}
    return {"type": "object", "properties": members, "additionalProperties": False, **needing(required)}


def named(entry: Schema, name_pattern: str) -> Schema:
    """An object whose keys the user picks."""
    names = {"pattern": rf"^(\$ref|{name_pattern})$"}
    return {"type": "object", "properties": {"$ref": TEXT}, "propertyNames": names, "additionalProperties": entry}


def list_of(item: Schema, **limits: object) -> Schema:
    return {"type": "array", "items": value(item), **limits}


def one_or_list(item: Schema, **limits: object) -> Schema:
    return {"anyOf": [item, list_of(item, **limits)]}


def integer(least: int, most: int) -> Schema:
    return {"type": "integer", "minimum": least, "maximum": most}


def _quantity(number: str, *examples: str) -> Schema:
    return {"type": [number, "string"], "minimum": 0, "pattern": _BEGINS_WITH_A_NUMBER, "examples": list(examples)}


SIZE = _quantity("integer", "64 kB", "4GiB")
WALL_TIME = _quantity("number", "500ms", "2min")
SOURCES: Schema = {"anyOf": [integer(1, 65536), list_of(integer(0, 2**32 - 1), uniqueItems=True)]}

# By the name that a type has in the reference. A plug-in's own types are not here, and may be anything.
_TYPES: dict[str, Schema] = {
    "boolean": BOOLEAN,
    "integer": {"type": "integer"},
    "number": {"type": "number"},
    "text": TEXT,
    "path": TEXT,
    "size": SIZE,
    "wall time": WALL_TIME,
    "data time": _quantity("integer", "2us", "10ms"),
    "rate": {**_quantity("number", "30kHz", "10 Gb/s", "max"), "pattern": f"{_BEGINS_WITH_A_NUMBER}|^max$"},
    "sources": SOURCES,
    "format": {"type": ["string", "object"]},
    "layout": {"type": ["string", "object"]},
    "field": {"type": ["object", "array"]},
    "faults": {"type": "object"},
    "servers": {"type": "object"},
    "IP address": TEXT,
    "MAC address": TEXT,
    "ids by address": {"type": "object"},
    "switch port": object_of({"device": value(TEXT), "address": value(TEXT)}, ["device", "address"]),
    "gateways by network": {"type": "object"},
    "MAC addresses by address": {"type": "object"},
    "queues by address": {"type": "object"},
    "data time by source": {"type": "object"},
    "port or list": one_or_list(integer(1, 65535), minItems=1, uniqueItems=True),
    "path or paths": one_or_list(TEXT),
    "integer, or one for each plane": one_or_list({"type": "integer"}, minItems=3, maxItems=3),
}


def _of_type(name: str) -> Schema:
    item = name.removeprefix("list of ")
    return dict(_TYPES.get(name, {})) if item == name else list_of(_of_type(item))


def _of_setting(setting: dict[str, Any]) -> Schema:
    schema = _of_type(setting["type"])
    if bits := setting["bits"]:
        schema = integer(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if setting["signed"] else integer(0, 2**bits - 1)
    if setting["signed"] and schema.get("minimum") == 0:
        del schema["minimum"]
    for bound, key, tighter in (("least", "minimum", max), ("most", "maximum", min)):
        if setting[bound] is not None:
            schema[key] = tighter(setting[bound], schema.get(key, setting[bound]))
    if setting["choices"]:
        schema = {"enum": setting["choices"]}
    others = ([setting["word"]] if setting["word"] else []) + ([None] if setting["nullable"] else [])
    default = {} if setting["default"] is None else {"default": setting["default"]}
    return value({"anyOf": [schema, {"enum": others}]} if others else schema, setting["help"], **default)


def of_settings(settings: list[dict[str, Any]]) -> Schema:
    """`settings` are as in `daq modules TYPE --json`."""
    members = {setting["name"]: _of_setting(setting) for setting in settings}
    return object_of(members, (setting["name"] for setting in settings if setting["required"]))
