from daqling.module import EventFilter


class Odd(EventFilter):
    """Keeps the complete events of odd number."""

    def accept(self, event):
        return event.complete and event.number % 2 == 1
