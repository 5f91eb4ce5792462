"""One operator holds control. All of them have the same token, so this keeps order among colleagues."""

import threading
from collections.abc import Callable
from dataclasses import replace

from daqling._core import Error
from daqling.web.access import Person, Role


class WatcherError(Error):
    """A watcher tried to change something."""


class ControlError(Error):
    """Somebody else holds control."""


def require_operator(person: Person) -> None:
    if person.role is not Role.OPERATOR:
        raise WatcherError("This token is for watching only.")


class Control:
    def __init__(self, log: Callable[[str], None]) -> None:
        self.holder: Person | None = None
        self._log = log
        self._lock = threading.Lock()

    def is_held_by(self, person: Person) -> bool:
        holder = self.holder
        return holder is not None and holder.key == person.key and person.role is Role.OPERATOR

    def allows(self, person: Person) -> bool:
        return self.is_held_by(person) or (self.holder is None and person.role is Role.OPERATOR)

    def require(self, person: Person) -> None:
        require_operator(person)
        holder = self.holder
        if holder and holder.key != person.key:
            raise ControlError(f"{holder.name} holds control. Take it over first.")

    def take(self, person: Person, *, take_over: bool = False) -> None:
        with self._lock:
            (require_operator if take_over else self.require)(person)
            before, self.holder = self.holder, replace(person)
        if before is None:
            self._log(f"{person.name} took control")
        elif before.key != person.key:
            self._log(f"{person.name} took over control from {before.name}")

    def release(self, person: Person) -> None:
        with self._lock:
            self.require(person)
            before, self.holder = self.holder, None
        if before:
            self._log(f"{before.name} gave up control")
