import contextlib
import functools
import json
from typing import Any

from daqling import _core


@functools.cache
def describe_type(name: str) -> dict[str, Any] | None:
    """As `daq modules TYPE --json`. None if there is no such type, or it does not load."""
    with contextlib.suppress(_core.Error):
        return dict(json.loads(_core.describe_module_type(name)))
    return None


def known_types() -> dict[str, dict[str, Any]]:
    return {name: found for name in _core.module_types() if (found := describe_type(name))}
