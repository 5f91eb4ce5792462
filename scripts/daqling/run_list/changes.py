"""What differs between two resolved topologies."""

from collections.abc import Iterator
from typing import Any, Literal, TypedDict

_ABSENT = object()


class Change(TypedDict):
    """`path` is spelled as for --set, such as "tpg.threshold". `module` is None for a key of the top level."""

    path: str
    module: str | None
    change: Literal["added", "removed", "changed"]
    before: Any
    after: Any


def compare(before: dict[str, Any], after: dict[str, Any]) -> list[Change]:
    top_levels = [{key: value for key, value in each.items() if key != "modules"} for each in (before, after)]
    changes = list(_walk(top_levels[0], top_levels[1], (), None))
    old, new = (modules if isinstance(modules := each.get("modules"), dict) else {} for each in (before, after))
    for name in old | new:
        changes += _walk(old.get(name, _ABSENT), new.get(name, _ABSENT), (name,), name)
    return changes


def _walk(old: object, new: object, path: tuple[str, ...], module: str | None) -> Iterator[Change]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            inner = path if path == (module,) and key == "settings" else (*path, key)
            yield from _walk(old.get(key, _ABSENT), new.get(key, _ABSENT), inner, module)
    elif old != new:
        yield Change(
            path=".".join(path),
            module=module,
            change="added" if old is _ABSENT else "removed" if new is _ABSENT else "changed",
            before=None if old is _ABSENT else old,
            after=None if new is _ABSENT else new,
        )
