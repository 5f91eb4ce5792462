import math
import random

from daqling.module import Context, Planner, Progress, Source, SourceOutput, setting

from ._beam_packets import CALORIMETER, CHERENKOV, CLOCK_HZ, HODOSCOPE, pack

STRIPS = 32
TOWERS = 8
FULL_SCALE = 4095
ZERO_SUPPRESSION = 20


class BeamBoards(Source):
    """Emulates the three boards of a test beam: a third of its particles are electrons, and a tenth come in pairs."""

    class Settings:
        rate: float = setting("Triggers a second.", default=1000, at_least=0.01, at_most=1e6)
        count: int | None = setting("Triggers in all. Without it, there is no end.", default=None, at_least=1)
        first_trigger: int = setting("The number of the first.", default=0, at_least=0, at_most=65535)
        seed: int = setting("The same seed gives the same particles.", default=1)

    @classmethod
    def plan(cls, settings: Settings, planner: Planner) -> None:
        planner.set_output(sources=[CHERENKOV, HODOSCOPE, CALORIMETER], max_size=256)
        if settings.count is not None:
            planner.set_finite()

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.random = random.Random(settings.seed)
        self.triggers = 0

    def generate(self, output: SourceOutput) -> Progress:
        seconds = self.triggers / self.settings.rate
        if (wait := seconds - self.context.elapsed()) > 0:
            return Progress.idle(wait)
        number = self.settings.first_trigger + self.triggers
        for board, signals in self.signals().items():
            values = {channel: min(round(x), FULL_SCALE) for channel, x in signals.items() if x >= ZERO_SUPPRESSION}
            output.write(pack(board, number, round(seconds * CLOCK_HZ), values), source=board)
        self.triggers += 1
        return Progress.done() if self.triggers == self.settings.count else Progress.busy()

    def signals(self) -> dict[int, dict[int, float]]:
        """Of one trigger, by board and channel."""
        gauss = self.random.gauss
        light, strips, towers = gauss(30, 15), dict[int, float](), dict.fromkeys(range(TOWERS), 0.0)
        for _ in range(2 if self.random.random() < 0.1 else 1):
            is_electron = self.random.random() < 1 / 3
            place = min(max(gauss(0.5, 0.12), 0), 0.999)
            energy = gauss(2000, 120) if is_electron else 150 + self.random.expovariate(1 / 400)
            light += gauss(600, 100) if is_electron else 0
            strips[int(place * STRIPS)] = gauss(400, 60)
            shower = [math.exp(-2 * abs(tower + 0.5 - place * TOWERS)) for tower in towers]
            for tower, share in enumerate(shower):
                towers[tower] += energy * share / sum(shower)
        return {CHERENKOV: {0: light}, HODOSCOPE: strips, CALORIMETER: towers}
