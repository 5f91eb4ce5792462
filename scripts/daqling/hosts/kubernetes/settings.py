"""The "kubernetes" object of a host: its keys, and their checks."""

import difflib
import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from daqling import _core

Steps = tuple[str, ...]


class Fault(NamedTuple):
    steps: Steps
    """The keys and indices that lead to the value, from the "kubernetes" object."""
    text: str


_Check = Callable[[Any, Steps], Iterator[Fault]]
_SECONDS_THAT_AN_AGENT_WAITS = 900
_NAME = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"
_NUMBER = r"[0-9]+(\.[0-9]+)?"


def quantity(value: float | str) -> str:
    """As Kubernetes spells it: our "4 GiB" is its "4Gi"."""
    if isinstance(value, str):
        return value.replace(" ", "").removesuffix("B")
    return str(int(value)) if value == int(value) else f"{value:.3f}"


def amount(text: str) -> Decimal:
    """Of a quantity as Kubernetes spells it."""
    number = text.rstrip("mkKMGTPEi")
    suffix = text[len(number) :]
    power = -1 if suffix == "m" else " KMGTPE".index(suffix[:1].upper())
    return Decimal(number) * Decimal(1024 if suffix.endswith("i") else 1000) ** power


def is_name(value: object) -> bool:
    """Of an object in a cluster."""
    return isinstance(value, str) and re.fullmatch(_NAME, value) is not None


def seconds(value: float | str) -> float:
    return _core.parse_duration(str(value))


def _named(steps: Steps) -> str:
    return json.dumps(".".join(("kubernetes", *steps)), ensure_ascii=False)


def _rule(wanted: str, holds: Callable[[Any], object]) -> _Check:
    def check(value: Any, steps: Steps) -> Iterator[Fault]:
        if not holds(value):
            yield Fault(steps, f"{_named(steps)} must be {wanted}, not {json.dumps(value, ensure_ascii=False)[:80]}.")

    return check


def _text(wanted: str, pattern: str) -> _Check:
    return _rule(wanted, lambda value: isinstance(value, str) and re.fullmatch(pattern, value, re.DOTALL))


def _amount(wanted: str, suffixes: str) -> _Check:
    pattern = f"{_NUMBER}({suffixes})?"
    return _rule(wanted, lambda value: type(value) in (int, float, str) and re.fullmatch(pattern, quantity(value)))


def _is_duration(value: Any) -> bool:
    try:
        return 0 < seconds(value) <= _SECONDS_THAT_AN_AGENT_WAITS
    except _core.Error:
        return False


_BOOLEAN = _rule("true or false", lambda value: isinstance(value, bool))
_ANY_OBJECT = _rule("an object", lambda value: isinstance(value, dict))
_ANY_LIST = _rule("a list", lambda value: isinstance(value, list))
_TEXT = _text("text", ".*")
_PATH = _text("an absolute path without .. or :", r"(/(?!\.\.(/|$))[^/:\0]+)+/?")
_OBJECT_NAME = _text("a name of small letters, digits, - and .", _NAME)
_SIZE = _amount('a size such as "4GiB"', "[kMGTP]|[KMGTP]i")
_CORES = _amount('a number of cores such as 2 or "500m"', "m")


def _list_of(item: _Check) -> _Check:
    def check(value: Any, steps: Steps) -> Iterator[Fault]:
        yield from _ANY_LIST(value, steps)
        for index, each in enumerate(value if isinstance(value, list) else ()):
            yield from item(each, (*steps, str(index)))

    return check


def _map_of(item: _Check, **special: _Check) -> _Check:
    def check(value: Any, steps: Steps) -> Iterator[Fault]:
        yield from _ANY_OBJECT(value, steps)
        for key, each in value.items() if isinstance(value, dict) else ():
            yield from special.get(key, item)(each, (*steps, key))

    return check


def _object(members: dict[str, _Check], *alternatives: tuple[str, ...]) -> _Check:
    """It has exactly one key of each of `alternatives`."""

    def check(value: Any, steps: Steps) -> Iterator[Fault]:
        if not isinstance(value, dict):
            yield from _ANY_OBJECT(value, steps)
            return
        for key, each in value.items():
            if key in members:
                yield from members[key](each, (*steps, key))
            else:
                nearest = difflib.get_close_matches(key.lower(), members, 1)
                hint = f'Did you mean "{nearest[0]}"?' if nearest else f"It has: {', '.join(members)}."
                yield Fault((*steps, key), f"{_named(steps)} has no key {json.dumps(key, ensure_ascii=False)}. {hint}")
        for keys in alternatives if value.keys() <= members.keys() else ():
            if len(value.keys() & keys) != 1:
                names = ", ".join(map(json.dumps, keys))
                yield Fault(steps, f"{_named(steps)} needs {'exactly one of ' * (len(keys) > 1)}{names}.")

    return check


def _volume(value: Any, steps: Steps) -> Iterator[Fault]:
    members = {"size": _SIZE, "class": _OBJECT_NAME, "claim": _OBJECT_NAME, "host_path": _PATH}
    yield from _object(members, ("size", "claim", "host_path"))(value, steps)
    if isinstance(value, dict) and "class" in value and value.keys() & {"claim", "host_path"}:
        yield Fault((*steps, "class"), f'{_named(steps)} takes "class" only with "size", for a new claim.')


_MOUNT = _object(
    {"path": _PATH, "claim": _OBJECT_NAME, "host_path": _PATH, "config_map": _OBJECT_NAME, "writable": _BOOLEAN},
    ("path",),
    ("claim", "host_path", "config_map"),
)
_SETTINGS = _object(
    {
        "image": _text("the name of an image", r"\S+"),
        "pull_policy": _text('"Always", "IfNotPresent" or "Never"', "Always|IfNotPresent|Never"),
        "pull_secret": _OBJECT_NAME,
        "node_selector": _map_of(_TEXT),
        "tolerations": _list_of(_ANY_OBJECT),
        "annotations": _map_of(_TEXT),
        "host_network": _BOOLEAN,
        "volume": _volume,
        "mounts": _list_of(_MOUNT),
        "resources": _map_of(_amount('a count, or a size such as "4GiB"', "[kMGTP]|[KMGTP]i"), cpu=_CORES),
        "guaranteed": _BOOLEAN,
        "capabilities": _list_of(_text('a capability such as "NET_ADMIN"', "(?!CAP_|ALL$)[A-Z][A-Z_]+")),
        "user": _rule("a user's number", lambda value: type(value) is int and 0 <= value < 1 << 31),
        "seccomp": _BOOLEAN,
        "start_timeout": _rule('a time of up to "15min"', _is_duration),
    }
)


def faults_in(settings: object) -> list[Fault]:
    return [] if settings is None else list(_SETTINGS(settings, ()))
