import struct

from daqling.module import Context, Planner, Progress, Source, SourceOutput, WallTime, setting


class Pulser(Source):
    """Gives pulses, each with a 16-bit amplitude from 0 to 999.

    It stands in for a digitizer. To read your own, open it in `__init__` and ask it in `generate`.
    """

    class Settings:
        period: WallTime = setting("From one pulse to the next.", default="1ms", at_least=1e-6)
        count: int | None = setting("How many to give. Without it, there is no end.", default=None, at_least=0)

    @classmethod
    def plan(cls, settings: Settings, planner: Planner) -> None:
        planner.set_output(sources=[0], max_size=2)
        if settings.count is not None:
            planner.set_finite()

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.number = 0

    def generate(self, output: SourceOutput) -> Progress:
        if self.number == self.settings.count:
            return Progress.done()
        due = self.number * self.settings.period
        output.write(struct.pack("<H", self.number * 379 % 1000), timestamp=round(due * 1e9))
        self.number += 1
        return Progress.idle(due + self.settings.period - self.context.elapsed())
