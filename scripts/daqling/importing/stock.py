"""Our counterparts of the modules that come with DAQling."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from daqling.importing.configuration import Item, quoted

WITHOUT_DATA = ("Dummy", "ErsTest", "MetricsSimulator")

_HEADER_BYTES = 16
_SMALLEST_PACKET_BYTES = 32
_LARGEST_PAYLOAD_BYTES = 2**16 - 1


@dataclass(frozen=True)
class Translation:
    settings: dict[str, Any]
    remark: str
    """How ours behaves differently."""
    to_do: str = ""


@dataclass(frozen=True)
class Counterpart:
    type: str
    has_inputs: bool
    has_output: bool
    knows: tuple[str, ...]
    """The settings that the original reads."""
    translate: Callable[[Item], Translation]


def _readout(module: Item) -> Translation:
    settings = module["settings"]
    delay_us = settings["delay_us"].integer()
    least = settings["payload"]["min"].integer(0, _LARGEST_PAYLOAD_BYTES)
    most = settings["payload"]["max"].integer(least, _LARGEST_PAYLOAD_BYTES)
    ours = {
        "sources": [settings["board_id"].integer()],
        "rate": f"{1e6 / delay_us:.7g}Hz" if delay_us else "max",
        "size": max(_HEADER_BYTES + (least + most) // 2, _SMALLEST_PACKET_BYTES),
    }
    return Translation(ours, f'Its payloads had {least} to {most} bytes. These are "counter" packets of the mean size.')


def _builder(_: Item) -> Translation:
    return Translation({"match": "sequence"}, "An event that lacks a fragment now leaves too, flagged.")


def _writer(module: Item) -> Translation:
    settings = module["settings"]
    limit = settings.find("max_filesize")
    pattern = settings["filename_pattern"].text()
    folder = PurePosixPath(pattern).parent
    return Translation(
        {"max_file_size": limit.integer(1, 2**62) if limit else "1GiB"},
        f"It wrote raw bytes to {quoted(pattern)}. This writes run files into the run's folder.",
        f'Its files went to {quoted(str(folder))}. To keep to that disk, set "directory", or run with --output.'
        if folder.is_absolute()
        else "",
    )


COUNTERPARTS = {
    "ReadoutInterface": Counterpart("emulator", False, True, ("board_id", "delay_us", "payload"), _readout),
    "EventBuilder": Counterpart("event_builder", True, True, (), _builder),
    "FileWriter": Counterpart("recorder", True, False, ("filename_pattern", "max_filesize", "buffer_size"), _writer),
}

# What may do the job of an experiment's own type, by a word in its name.
LOOKALIKES = {
    "Builder": "event_builder",
    "Writer": "recorder",
    "Playback": "file_reader",
    "Emulator": "emulator",
    "FrontEndReceiver": "udp_reader",
}
