"""The classes that a module derives from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

from daqling.module.batch import Batch
from daqling.module.context import Context
from daqling.module.output import Output, SourceOutput
from daqling.module.planner import Planner
from daqling.records import Event

_Method = TypeVar("_Method", bound=Callable[..., object])


def command(method: _Method) -> _Method:
    """Makes a method a command. Its parameters are declared as settings are, and its docstring is its help."""
    vars(method)["is_command"] = True
    return method


@dataclass(frozen=True)
class Progress:
    """What `Source.generate` says about its next call."""

    seconds: float | None

    @classmethod
    def busy(cls) -> Self:
        """At once."""
        return cls(0.0)

    @classmethod
    def idle(cls, seconds: float) -> Self:
        """After this long, without pauses."""
        return cls(float(seconds))

    @classmethod
    def done(cls) -> Self:
        """Never. The plan must have said `set_finite`."""
        return cls(None)


class Module:
    """One is made for each run, on a thread of its own. An exception from it fails the run."""

    accepts: ClassVar[Sequence[str]] = ("fragments", "hits", "decisions")

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings = settings
        self.context = context

    @classmethod
    def plan(cls, settings: Any, planner: Planner) -> None:
        """Called when the topology is checked."""


class Source(Module, ABC):
    """Makes fragments. The framework keeps their accounts, and writes the watermarks."""

    accepts = ()

    @abstractmethod
    def generate(self, output: SourceOutput) -> Progress:
        """Writes some fragments. It is not called while the run is paused."""

    def finish(self, output: SourceOutput) -> None:
        """Called once, after `generate` is done or when the run is stopped."""


class Processor(Module, ABC):
    """Turns the records of its inputs into others."""

    @abstractmethod
    def process(self, batch: Batch, output: Output) -> None: ...

    def advance(self, watermark: int, output: Output) -> None:
        """Called when nothing earlier can come. A module that keeps records back passes on an earlier time."""
        output.watermark(watermark)

    def finish(self, output: Output) -> None:
        """Called once, when all inputs have ended."""


class Sink(Module, ABC):
    """Takes records, and has no output."""

    @abstractmethod
    def consume(self, batch: Batch) -> None: ...

    def finish(self) -> None:
        """Called once, when all inputs have ended."""


class EventFilter(Module, ABC):
    """Judges whole events, and passes on those that it accepts, unchanged."""

    accepts = ("events",)

    @abstractmethod
    def accept(self, event: Event) -> bool: ...

    def finish(self) -> None:
        """Called once, when all inputs have ended."""


BASES = (Source, Processor, Sink, EventFilter)
