"""Refuses a stored file that a later release wrote in a format that this one does not know."""

from pathlib import Path
from typing import Any

from daqling._core import Error

_REPORT = 1


class LaterFormatError(Error):
    """The file is not damaged: this release is too old for it."""


def require_known(path: Path, version: object, highest: int) -> None:
    if isinstance(version, int | float) and version > highest:
        raise LaterFormatError(
            f"{path} has format version {version}, and this daqling-core reads up to {highest}. Upgrade it."
        )


def known_report(path: Path, report: dict[str, Any]) -> dict[str, Any]:
    require_known(path, report.get("format_version"), _REPORT)
    return report
