import numpy as np

from daqling import Event
from daqling.module import Context, EventFilter, command, setting


class BrightEvents(EventFilter):
    """Keeps the events whose bytes are large on average."""

    class Settings:
        least: float = setting("The mean that an event needs.", default=128, at_least=0, at_most=255)

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.least = settings.least
        self.means = context.plot("means", points=256, x_label="mean byte", y_label="events")

    def accept(self, event: Event) -> bool:
        payloads = [np.frombuffer(fragment.payload, np.uint8) for fragment in event.fragments]
        mean = sum(int(each.sum()) for each in payloads) / max(1, sum(map(len, payloads)))
        self.means.fill(mean)
        return mean >= self.least

    @command
    def set_least(self, value: float = setting("The new mean.", at_least=0, at_most=255)) -> str:
        """Changes the cut for the rest of this run."""
        self.least = value
        self.context.report(f"the cut was changed to {value}")
        return f"The cut is {value}."
