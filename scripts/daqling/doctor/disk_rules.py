"""The folders that a run writes into."""

from collections.abc import Iterator
from pathlib import Path

from daqling._core import format_size
from daqling.doctor.finding import Finding, Level
from daqling.doctor.host import Host
from daqling.doctor.needs import Needs

_FULL_BYTES = 1 << 20
_LITTLE_BYTES = 1 << 30
_LITTLE_SECONDS = 600


def disks(host: Host, needs: Needs) -> Iterator[Finding]:
    rates = needs.far_rates | {module.name: module.bytes_per_second or 0.0 for module in needs.modules}
    recorded: dict[Path, float] = {}
    for recorder in needs.of_type("recorder"):
        given = recorder.settings["directory"] or needs.output
        folders = [Path(each) for each in (given if isinstance(given, list) else [given])]
        for folder in folders:
            recorded[folder] = recorded.get(folder, 0) + sum(rates[name] for name in recorder.inputs) / len(folders)
    for folder in dict.fromkeys([needs.output, *recorded]):
        elsewhere = f"another {needs.output_from}" if folder == needs.output else 'another "directory"'
        takes_data = folder in recorded or not needs.modules
        yield _access(host, folder, elsewhere) or _room(host, folder, elsewhere, recorded.get(folder, 0), takes_data)


def _nearest_existing(host: Host, folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if host.exists(path))


def _access(host: Host, folder: Path, elsewhere: str) -> Finding | None:
    existing = _nearest_existing(host, folder)
    if not host.is_folder(existing):
        return Finding(Level.FAILS, "disk", f"{existing} is not a folder. Choose {elsewhere}.")
    if host.may_write(existing):
        return None
    text = f"You may not write in {existing}. Choose {elsewhere}"
    # A folder that exists is somebody's, and what stops root is not a matter of owners.
    if existing == folder or host.user == 0:
        return Finding(Level.FAILS, "disk", f"{text}.")
    mend = host.as_root("install", "-d", "-o", host.user, "-g", host.group, folder)
    return Finding(Level.FAILS, "disk", f"{text}, or make the folder:", mend)


def _room(host: Host, folder: Path, elsewhere: str, bytes_per_second: float, takes_data: bool) -> Finding:
    space = host.space(_nearest_existing(host, folder))
    if space is None:
        return Finding(Level.OK, "disk", f"You may write in {folder}, which does not tell its size.")
    text = f"{folder} has {format_size(space.free)} free"
    if bytes_per_second:
        text += f", which lasts {_span(space.free / bytes_per_second)} at {format_size(round(bytes_per_second))}/s"
    if space.free < _FULL_BYTES:
        return Finding(Level.FAILS, "disk", f"{text}. Make room, or choose {elsewhere}.")
    if takes_data and space.free < max(_LITTLE_BYTES, bytes_per_second * _LITTLE_SECONDS):
        return Finding(Level.ADVICE, "disk", f"{text}. A run fails when it is full. Make room, or choose {elsewhere}.")
    return Finding(Level.OK, "disk", f"{text}.")


def _span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.0f} h"
