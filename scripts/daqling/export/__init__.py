"""Writes a run in the formats of other tools. `Run.export` is the way in, and docs/export.md has the layouts."""

import importlib
from dataclasses import dataclass
from pathlib import Path

from daqling._core import Error
from daqling.export.choice import choose_parts
from daqling.export.job import Job, Progress
from daqling.export.new_file import check_target, new_file
from daqling.export.request import Request, RequestError, format_for
from daqling.run import Run

__all__ = ["Exported", "RequestError"]


@dataclass(frozen=True)
class Exported:
    """What an export has written."""

    path: Path
    format: str
    counts: dict[str, int]
    """By "module/table": its rows, and of a histogram the cells that are not 0."""
    notes: list[str]
    """What was chosen for the caller, or left out."""
    damage: list[str]
    """What should be in the file, and could not be read."""


def export_run(run: Run, to: Path, request: Request, progress: Progress | None = None) -> Exported:
    format = format_for(to, request.format)
    check_target(to, run, force=request.force)
    parts, notes = choose_parts(run, to, format, request)
    try:
        writer = importlib.import_module(f"daqling.export.{format.name}")
    except ImportError as error:
        raise Error(f"Cannot write {format.title}: {error}. Install it with pip.") from error
    with new_file(to, force=request.force) as draft:
        job = Job(run, parts, request, draft, notes, progress)
        writer.write(job)
        job.finish()
    return Exported(to, format.name, dict(job.counts), job.notes, job.damage)
