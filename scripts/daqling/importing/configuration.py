"""Reads a configuration of DAQling. Real ones break its own schema, so only what the import needs is demanded."""

import json
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from daqling import _core

T = TypeVar("T")

THIS_HOST = "localhost"
_NAMES_FOR_THE_OWN_HOST = ("*", "0.0.0.0", "127.0.0.1", "::1", "localhost")
_MOST_FAULTS = 50


def quoted(value: object) -> str:
    """A user's value, on one line and without control characters."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


def _machine(host: str, own: str) -> str:
    name = unicodedata.normalize("NFKC", host).strip().lower().removesuffix(".")
    return own if name in _NAMES_FOR_THE_OWN_HOST else name


class FaultError(Exception):
    def __init__(self, item: "Item", text: str) -> None:
        super().__init__(text)
        self.item = item


@dataclass(frozen=True)
class Item:
    """A value of the configuration, and the way to it."""

    value: Any
    steps: tuple[str, ...] = ()

    def refuse(self, text: str) -> NoReturn:
        raise FaultError(self, text)

    @property
    def _title(self) -> str:
        if not self.steps:
            return "the configuration"
        return f"an entry of {quoted(self.steps[-2])}" if self.steps[-1].isdigit() else quoted(self.steps[-1])

    def _require(self, holds: bool, what: str) -> None:
        if not holds:
            shown = "an object" if isinstance(self.value, dict) else quoted(self.value)[:60]
            self.refuse(f"{self._title} must be {what}, not {shown}")

    def members(self) -> dict[str, Any]:
        self._require(isinstance(self.value, dict), "an object")
        return dict(self.value)

    def find(self, key: str) -> "Item | None":
        self._require(isinstance(self.value, dict), "an object")
        return None if self.value.get(key) is None else Item(self.value[key], (*self.steps, key))

    def __getitem__(self, key: str) -> "Item":
        return self.find(key) or self.refuse(f"{self._title} needs {quoted(key)}")

    def entries(self) -> list["Item"]:
        self._require(isinstance(self.value, list), "a list")
        return [Item(each, (*self.steps, str(index))) for index, each in enumerate(self.value)]

    def entries_of(self, key: str) -> list["Item"]:
        found = self.find(key)
        return found.entries() if found else []

    def text(self) -> str:
        self._require(isinstance(self.value, str), "text")
        return str(self.value)

    def integer(self, least: int = 0, most: int = 2**32 - 1) -> int:
        holds = type(self.value) in (int, float) and least <= self.value <= most and self.value % 1 == 0
        self._require(holds, f"a whole number from {least} to {most}")
        return int(self.value)


class Faults:
    """Gathers faults, so that all are listed at once, each with its file and line."""

    def __init__(self, document: _core.Document) -> None:
        self._document = document
        self._lines: list[str] = []

    def add(self, item: Item, text: str) -> None:
        self._lines.append(self._document.locate(list(item.steps)) + text)
        if len(self._lines) >= _MOST_FAULTS:
            self._lines.append("There may be more.")
            self.raise_if_any()

    def attempt(self, items: Iterable[T], action: Callable[[T], object]) -> None:
        for item in items:
            try:
                action(item)
            except FaultError as fault:
                self.add(fault.item, str(fault))

    def raise_if_any(self) -> None:
        if self._lines:
            raise _core.TopologyError("\n".join(self._lines))


@dataclass(frozen=True, eq=False)
class Component:
    """A process."""

    name: str
    host: str
    has_metrics: bool

    def machine(self, host: str) -> str:
        """The machine that `host` means here."""
        return _machine(host, self.host)


@dataclass(frozen=True, eq=False)
class Module:
    name: str
    type: str
    component: Component
    item: Item
    senders: list[Item]
    receivers: list[Item]


class Configuration:
    def __init__(self, path: Path) -> None:
        """Raises `TopologyError`."""
        document = _core.Document(path)
        self.path = path
        self.faults = Faults(document)
        self.modules: list[Module] = []
        self.scripts: list[str] = []
        self.faults.attempt([Item(json.loads(document.dump()))], self._read)
        self.faults.raise_if_any()

    def _read(self, root: Item) -> None:
        body = root.find("configuration") or root
        if not body.find("components"):
            if root.find("modules"):
                root.refuse("this looks like a topology already. `daq check` says whether it is a good one")
            if named := root.find("config"):
                root.refuse(f'this only lists DAQling\'s files. Import its "config", {quoted(named.value)}')
            root.refuse('this is no configuration of DAQling: it has no "components"')
        components = body["components"].entries()
        self.faults.attempt(components, self._read_component)
        self.faults.attempt(body.entries_of("scripts"), lambda script: self.scripts.append(script["name"].text()))
        self.faults.raise_if_any()
        if not self.modules:
            body["components"].refuse("there is no module to import")

    def _read_component(self, item: Item) -> None:
        host = _machine(item["host"].text(), THIS_HOST)
        metrics = item.find("metrics_settings")
        component = Component(item["name"].text(), host, bool(metrics and metrics.value))
        # Some of FASER's templates have a component that is its own module.
        modules = [item] if item.find("type") and not item.find("modules") else item["modules"].entries()
        self.faults.attempt(modules, lambda module: self._read_module(module, component))

    def _read_module(self, item: Item, component: Component) -> None:
        connections = item.find("connections") or Item({})
        senders, receivers = connections.entries_of("senders"), connections.entries_of("receivers")
        self.modules.append(Module(item["name"].text(), item["type"].text(), component, item, senders, receivers))
