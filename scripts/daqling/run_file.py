"""One run file: its description, and its chunks in order."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from daqling import _core

OnDamage = Callable[[_core.DamagedFileError], None]


class Share(NamedTuple):
    sampled: bool = False
    sources: frozenset[int] = frozenset()
    """Empty for all."""


class RunFile:
    """Holds no descriptor between reads, so a run may have any number of files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.description: dict[str, Any] = json.loads(_core.RunFileReader(path).description)

    @property
    def streams(self) -> list[dict[str, Any]]:
        streams: list[dict[str, Any]] = self.description["streams"]
        return streams

    def share_of(self, module: str) -> Share:
        """Which of the module's records its recorder took."""
        recorder = self.description["topology"].get("modules", {}).get(self.description["recorder"], {})
        for entry in recorder.get("inputs", []):
            if isinstance(entry, dict) and entry["from"] == module:
                return Share(entry["sampling"], frozenset(entry.get("sources", ())))
        return Share()

    def chunks(self, on_damage: OnDamage) -> Iterator[_core.Chunk]:
        """The headers of all chunks: from the index, or else by a walk through the file."""
        reader = _core.RunFileReader(self.path)
        try:
            yield from reader.index()
        except _core.DamagedFileError:
            yield from filter(None, _walk(reader, on_damage))

    def read(self, wanted: Callable[[_core.Chunk], bool], on_damage: OnDamage) -> Iterator[bytes | None]:
        """The checked data of the wanted chunks, and None for each damaged part if `on_damage` returns."""
        reader = _core.RunFileReader(self.path)
        for chunk in _walk(reader, on_damage):
            if chunk is None:
                yield None
            elif wanted(chunk):
                try:
                    yield reader.read(chunk)
                except _core.DamagedFileError as error:
                    on_damage(error)
                    yield None


def _walk(reader: _core.RunFileReader, on_damage: OnDamage) -> Iterator[_core.Chunk | None]:
    while True:
        try:
            chunk = reader.next()
        except _core.DamagedFileError as error:
            on_damage(error)
            yield None
            continue
        if chunk is None:
            return
        yield chunk
