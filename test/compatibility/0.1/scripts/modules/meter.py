from pathlib import Path

import daqling
from daqling.module import DataSpan, Format, Progress, Size, Source, Sources, WallTime, command, setting

from ._packing import pack


class Meter(Source):
    """Gives 10 * its sequence + its source, once it is told to."""

    class Settings:
        file: Path = setting("A path.", existing_file=True)
        sources: Sources = setting("Their ids.", default=2)
        period: DataSpan = setting("From one reading to the next.", default="2us")
        fifo: Size = setting("A size.", default="4 KiB")
        timeout: WallTime = setting("A wall time.", default="250ms")
        format: Format = setting("A format.", default="raw")
        mode: str = setting("A choice.", default="slow", one_of=["slow", "fast"])
        gains: list[float] = setting("A list.", default=[1, 2.5])
        armed: bool = setting("A truth value.", default=True)
        limit: int | None = setting("Perhaps a number.", default=None, at_least=1, at_most=9)

    class Resource:
        def __init__(self, settings):
            self.name = settings.file.name

        def close(self):
            print("closed", self.name)

    @classmethod
    def plan(cls, settings, planner):
        if not settings.armed:
            planner.refuse("armed", "must be armed")
        planner.set_output(sources=settings.sources, max_size=2, format=settings.format)
        planner.set_finite()

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.count, self.given = None, 0
        values = (settings.fifo, settings.timeout, settings.mode, settings.gains, settings.limit)
        context.report(f"{context.resource.name} {values}")

    @command
    def take(self, count: int = setting("How many readings.", at_least=1)):
        """Begins."""
        if count > 100:
            raise daqling.Error("that is too many")
        self.count = count
        return f"Taking {count}."

    def generate(self, output):
        if self.count is None:
            return Progress.idle(0.01)
        if self.given == self.count:
            return Progress.done()
        time = self.given * self.context.ticks(self.settings.period)
        for source in self.settings.sources:
            output.write(pack(10 * self.given + source), source=source, sequence=self.given, timestamp=time)
        output.advance(time)
        self.given += 1
        return Progress.busy()

    def finish(self, output):
        self.context.log(f"gave {self.given}", warning=False)
