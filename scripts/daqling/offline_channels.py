"""With a `channel_map`, hits carry offline channels. Pictures need the channels of the frames."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Json = dict[str, Any]
OfflineChannels = dict[str, list[int | None]]
"""By source id, for each channel of its frames."""


def described_in(stream: Json | None) -> OfflineChannels | None:
    found: OfflineChannels | None = ((stream or {}).get("details") or {}).get("offline_channels")
    return found


def offline_channels_of(module: str, topology: Json, describe: Callable[[str], Json | None]) -> OfflineChannels | None:
    """For the hits in a module's output. None if they carry the frames' channels, and empty if the map is not known.

    `describe` gives the description of a module's stream, if that is at hand.
    """
    finders = _finders_behind(module, topology["modules"])
    if not any(settings.get("channel_map") for settings in finders.values()):
        return described_in(describe(module))
    merged: OfflineChannels = {}
    for name in finders:
        own = described_in(describe(name))
        if own is None or any(merged.setdefault(source, each) != each for source, each in own.items()):
            return {}
    return merged


def with_frame_channels(hits: NDArray[np.void], offline: OfflineChannels | None) -> NDArray[np.void]:
    """Hits that the map does not explain are left out."""
    if offline is None:
        return hits
    channels = np.full(len(hits), -1)
    for source in np.unique(hits["source"]).tolist():
        wired = {number: channel for channel, number in enumerate(offline.get(str(source), ()))}
        is_own = hits["source"] == source
        numbers, places = np.unique(hits["channel"][is_own], return_inverse=True)
        channels[is_own] = np.array([wired.get(number, -1) for number in numbers.tolist()])[places]
    known = hits[channels >= 0]
    known["channel"] = channels[channels >= 0]
    return known


def _finders_behind(module: str, modules: dict[str, Json]) -> dict[str, Json]:
    """The settings of each `tpg` from which the module can have hits."""
    finders, seen, pending = {}, set(), [module]
    while pending:
        name = pending.pop().partition("-")[0]
        if name in seen or name not in modules:
            continue
        seen.add(name)
        if modules[name]["type"] == "tpg":
            finders[name] = modules[name].get("settings", {})
        else:
            pending += [each["from"] if isinstance(each, dict) else each for each in modules[name].get("inputs", ())]
    return finders
