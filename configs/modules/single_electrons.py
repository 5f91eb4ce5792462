from daqling import Event
from daqling.module import Context, EventFilter, setting

from ._beam_packets import CALORIMETER, CHERENKOV, HODOSCOPE, entries


class SingleElectrons(EventFilter):
    """Keeps the events with light in the Cherenkov counter and one strip in the hodoscope."""

    class Settings:
        least_light: int = setting("The ADC value that an electron gives at least.", default=200, at_least=0)

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.all, self.kept = (
            context.plot(name, points=128, high=4096, x_label="calorimeter sum", y_label="events")
            for name in ("energy_of_all", "energy_of_kept")
        )
        for plot in (self.all, self.kept):
            plot.fill(range(0, 4096, 32), 0)  # A bin that was never filled would not be drawn.

    def accept(self, event: Event) -> bool:
        adc = {fragment.source: entries(fragment.payload)["adc"] for fragment in event.fragments}
        if not adc.keys() >= {CHERENKOV, HODOSCOPE, CALORIMETER}:
            return True  # What cannot be judged is kept.
        energy = adc[CALORIMETER].sum()
        self.all.fill(energy)
        if adc[CHERENKOV].sum() < self.settings.least_light or len(adc[HODOSCOPE]) != 1:
            return False
        self.kept.fill(energy)
        return True
