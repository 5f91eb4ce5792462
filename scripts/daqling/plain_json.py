import json
import os
from typing import Any


def _plain(value: Any) -> object:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"{value!r:.80} cannot be written as JSON")


def plain_json(value: object, indent: int | None = None) -> str:
    """It also takes paths, and NumPy's numbers and arrays."""
    return json.dumps(value, default=_plain, allow_nan=False, indent=indent)
