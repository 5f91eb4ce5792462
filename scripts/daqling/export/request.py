"""What can be asked of an export."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from daqling._core import Error
from daqling.wib import LAYOUTS

TABLES = ("hits", "events", "histogram", "fragments", "event_hits")
"""A file that holds one table takes the first of these that the run has."""


class RequestError(Error):
    """The export cannot be done as it was asked for. Nothing has been written."""


@dataclass(frozen=True)
class Request:
    """The options of `daq export`."""

    format: str | None
    what: tuple[str, ...]
    modules: tuple[str, ...]
    sources: frozenset[int]
    events: range | None
    snapshot: int | None
    force: bool

    def __post_init__(self) -> None:
        events = self.events
        if events is not None and not (isinstance(events, range) and events and events.step == 1 and events.start >= 0):
            raise RequestError(f"{events} is no stretch of events. Give one such as range(10, 20).")


def names(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(dict.fromkeys(given))


@dataclass(frozen=True)
class Format:
    name: str
    """Also that of the module that writes it."""
    title: str
    suffixes: tuple[str, ...]
    tables: tuple[str, ...] = TABLES
    holds_many: bool = False


FORMATS = (
    Format("hdf5", "HDF5", (".h5", ".hdf5", ".hdf"), holds_many=True),
    Format("root", "ROOT", (".root",), holds_many=True),
    Format("parquet", "Parquet", (".parquet", ".pq")),
    Format("csv", "CSV", (".csv",)),
    Format("raw", "raw packets", (".bin", ".raw", ".dat"), ("fragments",)),
    Format("dune", "DUNE's HDF5", (".dune.h5", ".dune.hdf5"), ("events",)),
)
_BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes}
_BY_SUFFIX |= {f".{packets}": _BY_SUFFIX[".raw"] for packets in (*LAYOUTS, "tristan", "counter")}


def format_for(to: Path, name: str | None) -> Format:
    if name is not None:
        for format in FORMATS:
            if format.name == name.lower():
                return format
        raise RequestError(f'There is no format "{name}". Choose from: {", ".join(each.name for each in FORMATS)}.')
    if suffixes := [suffix for suffix in _BY_SUFFIX if to.name.lower().endswith(suffix)]:
        return _BY_SUFFIX[max(suffixes, key=len)]
    choices = "".join(f"\n  {each.name:8} {' '.join(each.suffixes)}" for each in FORMATS)
    raise RequestError(f"The name {to} tells no format. Give one with --format, or end the name in a suffix:{choices}")
