"""What the core calls during a run. scripts/bindings/python_modules.cpp is the other half."""

import json
from typing import Any

import numpy as np

from daqling import _core
from daqling.module.bases import Processor, Progress, Source
from daqling.module.batch import Batch
from daqling.module.context import Context
from daqling.module.faults import PlainError
from daqling.module.loader import loaded
from daqling.module.output import Output, SourceOutput
from daqling.module.settings import typed
from daqling.records import whole_event

_LONGEST_IDLE_SECONDS = 1e9


def make_resource(key: str, settings: str) -> object:
    module: Any = loaded[key].module
    return module.Resource(loaded[key].make_settings(settings))


class Instance:
    def __init__(self, key: str, settings: str, link: _core.ModuleLink, resource: object) -> None:
        self._loaded = loaded[key]
        self._module: Any = self._loaded.module(self._loaded.make_settings(settings), Context(link, resource))
        self._output: tuple[object, ...] = ()
        if isinstance(self._module, Source):
            self._output = (SourceOutput(link),)
        elif isinstance(self._module, Processor):
            self._output = (Output(link),)

    def generate(self) -> float | None:
        progress = self._module.generate(*self._output)
        if not isinstance(progress, Progress):
            raise PlainError(f"`generate` must return Progress.busy(), idle(seconds) or done(), not {progress!r:.80}")
        return None if progress.seconds is None else min(_LONGEST_IDLE_SECONDS, progress.seconds)

    def take(self, data: bytes, input: str) -> None:
        method = self._module.process if self._output else self._module.consume
        method(Batch(np.frombuffer(data, np.uint8), input), *self._output)

    def advance(self, watermark: int) -> None:
        self._module.advance(watermark, *self._output)

    def accept(self, data: bytes) -> bool:
        verdict = self._module.accept(whole_event([memoryview(data)]))
        if not isinstance(verdict, bool | np.bool_):  # A forgotten `return` would reject every event.
            raise PlainError(f"`accept` must return True or False, not {verdict!r:.80}")
        return bool(verdict)

    def finish(self) -> None:
        self._module.finish(*self._output)

    def command(self, name: str, arguments: str) -> str:
        try:
            answer = getattr(self._module, name)(**typed(self._loaded.commands[name], json.loads(arguments)))
        except _core.Error as refusal:
            raise PlainError(str(refusal)) from None
        return "" if answer is None else str(answer)
