"""The types of module that a topology file can use, for pages and completion, which leave faults to the check."""

import contextlib
import json
from pathlib import Path
from typing import Any

from daqling import _core


class ModuleTypes:
    def __init__(self, topology: Path | None) -> None:
        self._folders: list[Path] = []
        with contextlib.suppress(_core.Error):
            self._folders = _core.plugin_folders_of(topology) if topology else []

    def names(self) -> list[str]:
        return _core.module_types(self._folders)

    def describe(self, name: str) -> dict[str, Any] | None:
        """As `daq modules TYPE --json`. None if there is no such type, or it does not load."""
        with contextlib.suppress(_core.Error):
            return dict(json.loads(_core.describe_module_type(name, self._folders)))
        return None
