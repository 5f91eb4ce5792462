"""Settings and the arguments of commands, declared by annotation. The checks themselves are the core's."""

import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from daqling._core import Error
from daqling.plain_json import plain_json

Size = Annotated[int, "size"]
"""Written as 4096 or "4 KiB", and given in bytes."""
WallTime = Annotated[float, "wall time"]
"""Written as 0.5 or "500ms", and given in seconds."""
DataSpan = Annotated[int | str, "data time"]
"""Ticks, or a duration. `Context.ticks` converts it."""
Sources = Annotated[list[int], "sources"]
"""Written as a list of ids or a count, and given as a list."""
Format = Annotated[dict[str, Any], "format"]
"""Written as a preset's name, a file or an object, and given in full."""

_TYPE_NAMES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "text",
    Path: "path",
    Size: "size",
    WallTime: "wall time",
    DataSpan: "data time",
    Sources: "sources",
    Format: "format",
}
_REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class _Setting:
    fields: dict[str, object]


def setting(
    help: str,
    *,
    default: object = _REQUIRED,
    at_least: float | None = None,
    at_most: float | None = None,
    one_of: Sequence[str] | None = None,
    existing_file: bool = False,
) -> Any:
    """Declares a setting. Without a default it is required. A default is written as it would be in a topology."""
    limits = {"at_least": at_least, "at_most": at_most, "one_of": one_of}
    fields: dict[str, object] = {key: limit for key, limit in limits.items() if limit is not None}
    if default is not _REQUIRED:
        fields["default"] = default
    return _Setting({"help": help, "existing_file": existing_file, **fields})


def _declare(name: str, annotation: Any, value: object) -> dict[str, Any]:
    parts = typing.get_args(annotation) if typing.get_origin(annotation) in (typing.Union, types.UnionType) else ()
    is_optional = len(parts) == 2 and types.NoneType in parts
    plain = next(part for part in parts if part is not types.NoneType) if is_optional else annotation
    is_list = typing.get_origin(plain) is list
    item = typing.get_args(plain)[0] if is_list else plain
    if item not in _TYPE_NAMES:
        raise Error(
            f'"{name}" needs one of these annotations: bool, int, float, str, Path, Size, WallTime, DataSpan, '
            "Sources, Format, a list[...] of one, or any of them | None"
        )
    declared = value if isinstance(value, _Setting) else setting("", default=value)
    try:
        plain_json(declared.fields)
    except (TypeError, ValueError):
        raise Error(f'"{name}" has a default or a limit that JSON cannot hold. For "none", use None') from None
    return {"name": name, "type": _TYPE_NAMES[item], "is_list": is_list, "is_optional": is_optional, **declared.fields}


def declared_in_class(settings: type) -> list[dict[str, Any]]:
    hints = typing.get_type_hints(settings, include_extras=True)
    unannotated = [name for name, value in vars(settings).items() if isinstance(value, _Setting)]
    names = dict.fromkeys([*hints, *unannotated])
    return [_declare(name, hints.get(name), getattr(settings, name, _REQUIRED)) for name in names]


def declared_in_method(method: Callable[..., object]) -> list[dict[str, Any]]:
    hints = typing.get_type_hints(method, include_extras=True)
    _, *parameters = inspect.signature(method).parameters.values()
    return [_declare(each.name, hints.get(each.name), each.default) for each in parameters]


def typed(declarations: Sequence[Mapping[str, Any]], values: Mapping[str, Any]) -> dict[str, Any]:
    """From the JSON that the core gives."""

    def convert(kind: str, value: Any) -> Any:
        if isinstance(value, list):
            return [convert(kind, item) for item in value]
        makers: dict[str, Callable[[Any], object]] = {"path": Path, "number": float, "wall time": float}
        return makers[kind](value) if kind in makers and value is not None else value

    return {each["name"]: convert(each["type"], values[each["name"]]) for each in declarations}
