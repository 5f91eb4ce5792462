"""The "kubernetes" object of a host: its keys, and their checks."""

import difflib
import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from daqling import _core

Steps = tuple[str, ...]


class Fault(NamedTuple):
    steps: Steps
    """The keys and indices that lead to the value, from the "kubernetes" object."""
    text: str


_Check = Callable[[Any, Steps], Iterator[Fault]]
_SECONDS_THAT_AN_AGENT_WAITS = 900
_NAME_PART = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_NAME = rf"(?![^/]{{254}}){_NAME_PART}(\.{_NAME_PART})*"
_LABEL = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = rf"({_NAME}/)?{_LABEL}"
_HUGE_PAGES = r"hugepages-([1-9][0-9]*[KMG]i)"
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


def _amount(wanted: str, suffixes: str = "[kMGTP]|[KMGTP]i", fits: Callable[[Decimal], bool] | None = None) -> _Check:
    def holds(value: Any) -> bool:
        if type(value) not in (int, float, str) or not re.fullmatch(f"{_NUMBER}({suffixes})?", quantity(value)):
            return False
        return fits is None or fits(amount(quantity(value)))

    return _rule(wanted, holds)


def _multiple_of(unit: Decimal | int, wanted: str) -> _Check:
    return _amount(wanted, fits=lambda given: Fraction(given) % Fraction(unit) == 0)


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
_LABEL_VALUE = _text("text of up to 63 letters, digits, -, _ and ., with none of those signs at an end", f"({_LABEL})?")
_SIZE = _amount('a size such as "4GiB"')
_CLAIM_SIZE = _amount('a size such as "4GiB"', fits=lambda size: size > 0)
_CORES = _amount('a number of cores such as 2 or "500m"', "m")


def _list_of(item: _Check) -> _Check:
    def check(value: Any, steps: Steps) -> Iterator[Fault]:
        yield from _ANY_LIST(value, steps)
        for index, each in enumerate(value if isinstance(value, list) else ()):
            yield from item(each, (*steps, str(index)))

    return check


def _map_of(check_for: Callable[[str], _Check | None], keys: str) -> _Check:
    """`check_for` gives None for a key that Kubernetes refuses. `keys` says which it takes."""

    def check(value: Any, steps: Steps) -> Iterator[Fault]:
        yield from _ANY_OBJECT(value, steps)
        for key, each in value.items() if isinstance(value, dict) else ():
            if item := check_for(key):
                yield from item(each, (*steps, key))
            else:
                given = json.dumps(key, ensure_ascii=False)[:80]
                yield Fault((*steps, key), f"{_named(steps)} cannot have the key {given}. It takes {keys}.")

    return check


def _labelled(item: _Check, spelling: Callable[[str], str] = str) -> _Check:
    keys = 'keys of up to 63 letters, digits, -, _ and ., perhaps after a domain, as in "example.org/rack"'
    return _map_of(lambda key: item if re.fullmatch(_LABEL_KEY, spelling(key)) else None, keys)


def _resource(name: str) -> _Check | None:
    if page := re.fullmatch(_HUGE_PAGES, name):
        return _multiple_of(amount(page[1]), f"a size in whole pages of {page[1]}B")
    if "/" in name and re.fullmatch(_LABEL_KEY, name):
        return _multiple_of(1, "a whole number")
    return {"cpu": _CORES, "memory": _SIZE, "ephemeral-storage": _SIZE}.get(name)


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
    members = {"size": _CLAIM_SIZE, "class": _OBJECT_NAME, "claim": _OBJECT_NAME, "host_path": _PATH}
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
        "node_selector": _labelled(_LABEL_VALUE),
        "tolerations": _list_of(_ANY_OBJECT),
        "annotations": _labelled(_TEXT, str.lower),
        "host_network": _BOOLEAN,
        "volume": _volume,
        "mounts": _list_of(_MOUNT),
        "resources": _map_of(_resource, "cpu, memory, ephemeral-storage, hugepages-2Mi and the like, and DOMAIN/NAME"),
        "guaranteed": _BOOLEAN,
        "capabilities": _list_of(_text('a capability such as "NET_ADMIN"', "(?!CAP_|ALL$)[A-Z][A-Z_]+")),
        "user": _rule("a user's number", lambda value: type(value) is int and 0 <= value < 1 << 31),
        "seccomp": _BOOLEAN,
        "start_timeout": _rule('a time of up to "15min"', _is_duration),
    }
)


def faults_in(settings: object) -> list[Fault]:
    return [] if settings is None else list(_SETTINGS(settings, ()))
