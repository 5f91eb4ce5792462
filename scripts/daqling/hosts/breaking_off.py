"""Lets a signal end work in any thread, at a point from which that can clear up."""

import signal

from daqling._core import Error

_noted: list[signal.Signals] = []


def listen() -> None:
    """For the rest of this process. A second SIGINT or SIGTERM ends it at once."""

    def note(number: int, _: object) -> None:
        _noted.append(signal.Signals(number))
        if number != signal.SIGHUP:  # A terminal that closes may send two.
            signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, note)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        signal.signal(signal.SIGHUP, note)


def check() -> None:
    """Raises once a signal has come."""
    if _noted:
        raise Error(f"broken off by {_noted[0].name}.")
