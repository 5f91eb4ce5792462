"""Decides what each module and link of a configuration becomes, and what is left for a person."""

import ipaddress
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from daqling.hosts.names import CONTROLLERS_HOST
from daqling.importing import stock
from daqling.importing.configuration import THIS_HOST, Component, Configuration, Module, quoted
from daqling.importing.links import PUB_SUB, Link, closing_cycles, find_links

_LONGEST_NAME = 64
_ROOM_FOR_A_NUMBER = 8
_MACHINE = re.compile(r"[a-z0-9_][a-z0-9._-]*")


@dataclass
class Entry:
    """A module of the topology."""

    body: dict[str, Any]
    comment: str


@dataclass
class Conversion:
    origin: str
    entries: dict[str, Entry] = field(default_factory=dict)
    hosts: dict[str, dict[str, str]] = field(default_factory=dict)
    links: int = 0
    """As DAQling counts them: several between two modules become one input."""
    stand_ins: int = 0
    to_do: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def convert(configuration: Configuration) -> Conversion:
    """Raises `TopologyError`."""
    return _Converter(configuration).convert()


class _Names:
    """Gives out names that a topology allows, each once. One of `wishes` that is allowed is kept for its owner."""

    def __init__(self, wishes: Iterable[str]) -> None:
        self._reserved = set(wishes)
        self._given: set[str] = set()
        self._numbers: Counter[str] = Counter()

    def give(self, wish: str) -> str:
        plain = re.sub(r"[^A-Za-z0-9_]", "_", wish)
        name = plain = (plain if plain[:1].isalpha() else f"m{plain}")[:_LONGEST_NAME]
        stem = plain[: _LONGEST_NAME - _ROOM_FOR_A_NUMBER]
        while name in self._given or (name != wish and name in self._reserved):
            self._numbers[stem] += 1
            name = f"{stem}_{self._numbers[stem] + 1}"
        self._given.add(name)
        return name


class _Converter:
    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._wiring = find_links(configuration)
        self._result = Conversion(configuration.path.name, links=len(self._wiring.links))
        self._feedback = closing_cycles(configuration.modules, self._wiring.links)
        self._producers = {link.producer for link in self._wiring.links}
        self._incoming: dict[Module, list[Link]] = defaultdict(list)
        for link in self._wiring.links:
            self._incoming[link.consumer].append(link)
        self._modules = [each for each in configuration.modules if not self._is_idle(each)] or configuration.modules
        names = _Names(module.name for module in self._modules)
        self._names = {module: names.give(module.name) for module in self._modules}
        sizes = Counter(module.component for module in self._modules)
        self._processes: dict[Component, str] = {each: names.give(each.name) for each in sizes if sizes[each] > 1}
        self._stand_ins: dict[str, list[str]] = defaultdict(list)
        self._hosts = self._name_hosts()

    def convert(self) -> Conversion:
        self._configuration.faults.attempt(self._modules, self._convert_module)
        self._configuration.faults.raise_if_any()
        self._separate_sources()
        self._result.to_do[:0] = itertools.starmap(_replacing, self._stand_ins.items())
        self._result.stand_ins = sum(map(len, self._stand_ins.values()))
        self._list_loose_ends()
        self._list_what_is_left_out()
        return self._result

    def _name_hosts(self) -> dict[str, str]:
        """By machine. What cannot be the name of one is left out."""
        names = _Names(())
        names.give(CONTROLLERS_HOST)  # A host of that name would get the modules that have none.
        hosts = {}
        for machine in dict.fromkeys(module.component.host for module in self._modules):
            address = _as_address(machine)
            if machine != THIS_HOST and (address or _MACHINE.fullmatch(machine)):
                hosts[machine] = name = names.give(f"host_{machine}" if address else machine.partition(".")[0])
                self._result.hosts[name] = {"address" if address and address.is_loopback else "ssh": machine}
        return hosts

    def _is_idle(self, module: Module) -> bool:
        return module.type in stock.WITHOUT_DATA and module not in self._producers and not module.receivers

    def _to_do(self, module: Module, text: str) -> None:
        self._result.to_do.append(f"{self._names[module]}: {text}")

    def _convert_module(self, module: Module) -> None:
        name = self._names[module]
        inputs = self._inputs_of(module)
        ours = stock.COUNTERPARTS.get(module.type)
        if ours and ours.has_inputs == bool(inputs) and (ours.has_output or module not in self._producers):
            kind, (settings, comment) = ours.type, self._translate(module, ours)
        else:
            kind, settings = "stand_in" if inputs else "stand_in_source", self._kept_of(module)
            comment = f"TO DO: this only stands in for {quoted(module.type)}."
            self._stand_ins[module.type].append(name)
        body: dict[str, Any] = {"type": kind, "inputs": inputs} if inputs else {"type": kind}
        if module.component in self._processes:
            body["process"] = self._processes[module.component]
        elif inputs and all(isinstance(each, dict) for each in inputs):
            body["on_failure"] = "continue"
        if (machine := module.component.host) in self._hosts:
            body["host"] = self._hosts[machine]
        elif machine != THIS_HOST:
            self._to_do(module, f'It ran on {quoted(machine)}, which is not the name of a machine. Give it a "host".')
        if name != module.name:
            self._result.notes.append(f"{quoted(module.name)} is now called {name}.")
        self._result.entries[name] = Entry({**body, "settings": settings}, comment)

    def _inputs_of(self, module: Module) -> list[str | dict[str, Any]]:
        # DAQling also uses publishers on the way to disk, where nothing is meant to be lost.
        only_watches = module not in self._producers and not re.search("Builder|Writer", module.type)
        is_sampled: dict[str, bool] = {}
        for link in self._incoming[module]:
            producer = self._names[link.producer]
            if link in self._feedback:
                self._to_do(module, f"Its link from {producer} is left out, as a topology can have no cycle.")
                continue
            is_tap = only_watches and link.details["type"] == PUB_SUB
            is_sampled[producer] = is_sampled.get(producer, True) and is_tap
            if "filter" in link.details:
                self._to_do(
                    module,
                    f"It subscribed only to {quoted(link.details['filter'])} of {producer}, and now gets everything. "
                    'An input can pick "sources", and "replicas" share out events.',
                )
        return [{"from": name, "sampling": True} if sampled else name for name, sampled in is_sampled.items()]

    def _translate(self, module: Module, ours: stock.Counterpart) -> tuple[dict[str, Any], str]:
        translation = ours.translate(module.item)
        if translation.to_do:
            self._to_do(module, translation.to_do)
        given = module.item.find("settings")
        if others := {key: value for key, value in (given.members() if given else {}).items() if key not in ours.knows}:
            self._to_do(
                module, f"The stock {module.type} has no such settings, so they are left out: {quoted(others)}."
            )
        return translation.settings, f"DAQling's {module.type}. {translation.remark}"

    def _kept_of(self, module: Module) -> dict[str, Any]:
        kept: dict[str, Any] = {"original_type": module.type}
        if settings := module.item.find("settings"):
            kept["original_settings"] = settings.value
        if links := self._incoming[module]:
            kept["original_links"] = [{"from": self._names[link.producer], **link.details} for link in links]
        return kept

    def _separate_sources(self) -> None:
        """DAQling's builder tells boards apart by their connection, and ours by their id."""
        entries = {module: self._result.entries[name].body for module, name in self._names.items()}
        ids = {module: body["settings"]["sources"] for module, body in entries.items() if body["type"] == "emulator"}
        taken = {sources[0] for sources in ids.values()}
        free = (number for number in itertools.count() if number not in taken)
        seen = set()
        for module, sources in ids.items():
            if (given := sources[0]) in seen:
                sources[0] = next(free)
                self._result.notes.append(f"{self._names[module]} is source {sources[0]}, as another board is {given}.")
            seen.add(given)

    def _list_loose_ends(self) -> None:
        for module, address in self._wiring.from_outside:
            self._to_do(module, f"No module sends to its {address}. If a board does, add a udp_reader as an input.")
        if logins := [host["ssh"] for host in self._result.hosts.values() if "ssh" in host]:
            self._result.to_do.append(
                f"Install daqling-core on {', '.join(logins)}, and see that ssh logs in there without a question. "
                '`daq doctor` checks both. If your user has another name there, put it into "ssh".'
            )
        if scripts := self._configuration.scripts:
            self._result.to_do.append(
                f"These scripts are not started: {', '.join(map(quoted, scripts))}. Start those that you still need."
            )

    def _list_what_is_left_out(self) -> None:
        notes = self._result.notes
        for module in self._configuration.modules:
            if module not in self._names:
                notes.append(f"{quoted(module.name)} is left out: a {module.type} handles no data.")
            elif chids := self._wiring.unread.get(module):
                notes.append(f"No module read these senders of {self._names[module]}: chid {quoted(chids)[1:-1]}.")
        if any(module.component.has_metrics for module in self._configuration.modules):
            notes.append(
                '"metrics_settings" are left out. `daq web` shows the counters, and serves them to Prometheus.'
            )


def _as_address(machine: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return None if "%" in machine else ipaddress.ip_address(machine)  # A zone may be any text.
    except ValueError:
        return None


def _replacing(kind: str, names: list[str]) -> str:
    who = ", ".join(names)
    if ours := stock.COUNTERPARTS.get(kind):
        return f"{who}: Our {ours.type} cannot be linked as this {kind} was. Mend the links, and change the type."
    words = re.findall(r"[A-Z][a-z]*", kind)
    similar = stock.LOOKALIKES.get(kind) or next(
        (stock.LOOKALIKES[word] for word in words if word in stock.LOOKALIKES and "Monitor" not in words), None
    )
    return f"{who}: Write a module for {quoted(kind)}" + (f", unless our {similar} will do." if similar else ".")
