"""All that the page and the REST interface can do, with who may do it. Its calls block."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from daqling.client import Client
from daqling.module_types import ModuleTypes
from daqling.run_list import RunList
from daqling.web import topology_file
from daqling.web.access import Person
from daqling.web.control import Control, require_operator
from daqling.web.poller import NoSystemError, Poller
from daqling.web.sampler import Sampler

T = TypeVar("T")


class Desk:
    def __init__(self, poller: Poller) -> None:
        self.poller = poller
        self.sampler = Sampler(poller)
        self.control = Control(poller.log)
        self.names: dict[str, str] = {}
        """What browsers have called themselves, by their key."""

    @property
    def file(self) -> Path:
        return self._path("file")

    @property
    def runs(self) -> RunList:
        return RunList(self._path("output"))

    def module_types(self) -> ModuleTypes:
        try:
            return ModuleTypes(self.file)
        except NoSystemError:
            return ModuleTypes(None)

    def start(self, person: Person, **options: Any) -> int:
        return self._command(person, lambda system: system.start(**options))

    def pause(self, person: Person) -> None:
        self._command(person, Client.pause)

    def resume(self, person: Person) -> None:
        self._command(person, Client.resume)

    def stop(self, person: Person) -> dict[str, Any] | None:
        return self._command(person, Client.stop)

    def down(self, person: Person) -> None:
        self._command(person, Client.down)

    def configure(self, person: Person, overrides: Sequence[str] = (), reset: bool = False) -> dict[str, Any]:
        return self._command(person, lambda system: system.configure(overrides, reset=reset))

    def send(self, person: Person, module: str, command: str, assignments: Sequence[str]) -> str:
        return self._command(person, lambda system: system.send(module, command, assignments))

    def check_topology(self, person: Person, text: str) -> list[str]:
        require_operator(person)  # A check reads the files that the text names.
        return topology_file.check(self.file, text)

    def save_topology(self, person: Person, text: str, version: str) -> topology_file.Contents:
        self.control.require(person)
        saved = topology_file.save(self.file, text, version)
        self.poller.log(f"{person.name} saved {self.file}")
        return saved

    def note(self, person: Person, text: str) -> None:
        require_operator(person)
        self.poller.client(person.name).log(text)
        self.poller.poll()

    def comment(self, person: Person, run: int, text: str) -> None:
        require_operator(person)
        self.runs.comment(run, text, person.name)

    def tag(self, person: Person, run: int, tag: str) -> None:
        require_operator(person)
        self.runs.tag(run, tag, author=person.name)

    def untag(self, person: Person, run: int, tag: str) -> None:
        require_operator(person)
        self.runs.untag(run, tag, author=person.name)

    def _command(self, person: Person, carry_out: Callable[[Client], T]) -> T:
        self.control.require(person)
        system = self.poller.client(person.name)
        try:
            return carry_out(system)
        finally:
            self.poller.poll(replan=True)

    def _path(self, key: str) -> Path:
        """The files stay within reach when the system has gone down."""
        snapshot = self.poller.snapshot
        if snapshot.status is None:
            raise NoSystemError(snapshot.trouble)
        return Path(snapshot.status[key])
