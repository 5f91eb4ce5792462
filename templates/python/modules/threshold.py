from daqling.module import Batch, Context, Output, Processor, command, setting


class Threshold(Processor):
    """Passes on the pulses that reach a level."""

    class Settings:
        level: int = setting("The least amplitude that is kept.", default=500, at_least=0, at_most=65535)

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.level = settings.level
        self.rejected = context.counter("rejected")
        self.spectrum = context.plot("spectrum", points=100, high=1000, x_label="amplitude", y_label="pulses")

    def process(self, batch: Batch, output: Output) -> None:
        amplitudes = batch.payloads.view("<u2")[:, 0]
        self.spectrum.fill(amplitudes)
        output.forward(batch, amplitudes >= self.level)
        self.rejected += (amplitudes < self.level).sum()

    @command
    def move(self, level: int = setting("The new one.", at_least=0, at_most=65535)) -> str:
        """Changes the level for the rest of this run."""
        self.level = level
        return f"The level is {level}."
