"""Finds who feeds whom. DAQling writes no link down: a sender and a receiver meet at an address."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from daqling.importing.configuration import Component, Configuration, FaultError, Item, Module, quoted

PUB_SUB = "ZMQPubSub"
_UDP = "BoostAsioUdp"
_TYPES = ("ZMQPair", PUB_SUB, _UDP, "Local")


@dataclass(frozen=True)
class Address:
    type: str
    name: str
    """Such as "tcp port 8101"."""
    scope: str | Component
    """The machine or the process in which the name holds."""

    def __str__(self) -> str:
        scope = f"on {quoted(self.scope)}" if isinstance(self.scope, str) else f"in {quoted(self.scope.name)}"
        return f"{self.type} {self.name} {scope}"


@dataclass(frozen=True, eq=False)
class Link:
    producer: Module
    consumer: Module
    details: dict[str, Any]
    """The type of connection, and the `chid` of each end or the port."""


@dataclass
class Wiring:
    links: list[Link] = field(default_factory=list)
    unread: dict[Module, list[int]] = field(default_factory=lambda: defaultdict(list))
    """The senders that no receiver reads, by `chid`."""
    from_outside: list[tuple[Module, Address]] = field(default_factory=list)
    """UDP receivers that no module sends to. A board may."""


def find_links(configuration: Configuration) -> Wiring:
    """Raises `TopologyError`."""
    wiring = _Joiner(configuration).join()
    wiring.links += _links_in_settings(configuration.modules)
    return wiring


def _address(kind: str, item: Item, component: Component, owner: Item) -> Address:
    """`item` is the connection `owner`, or one of the publishers that it lists."""
    if kind == "Local":
        return Address(kind, f"queue {quoted(item['id'].value)}", component)
    if kind == _UDP:
        host = item.find("host")
        return Address(
            kind, f"port {item['dest_port'].integer(1, 65535)}", component.machine(host.text() if host else "*")
        )
    transport = item["transport"].text()
    if transport == "tcp":
        return Address(kind, f"tcp port {item['port'].integer(1, 65535)}", component.machine(item["host"].text()))
    if transport == "ipc":
        return Address(kind, f"ipc path {quoted(item['path'].text())}", component.host)
    if transport == "inproc":
        name = f"endpoint {quoted(item['endpoint'].text())} of context {quoted(owner['id'].value)}"
        return Address(kind, name, component)
    return item["transport"].refuse(f'"transport" must be "tcp", "ipc" or "inproc", not {quoted(transport)}')


class _Joiner:
    def __init__(self, configuration: Configuration) -> None:
        self._modules = configuration.modules
        self._faults = configuration.faults
        self._senders: dict[Address, list[tuple[Module, int]]] = defaultdict(list)
        self._by_name: dict[str, Address] = {}
        self._read: set[Address] = set()
        self._chids: set[tuple[Module, str, int]] = set()
        self._wiring = Wiring()

    def join(self) -> Wiring:
        self._faults.attempt(((each, item) for each in self._modules for item in each.senders), self._add_sender)
        self._faults.raise_if_any()  # Else a faulty sender would be missed by its receivers too.
        self._faults.attempt(((each, item) for each in self._modules for item in each.receivers), self._add_receiver)
        self._faults.raise_if_any()
        for address, senders in self._senders.items():
            for module, chid in () if address in self._read else senders:
                self._wiring.unread[module].append(chid)
        return self._wiring

    def _type_and_chid(self, module: Module, item: Item, direction: str) -> tuple[str, int]:
        kind, chid = item["type"].text(), item["chid"].integer()
        if kind not in _TYPES:
            item["type"].refuse(f"a connection cannot be {quoted(kind)}. Known are: {', '.join(_TYPES)}")
        if (module, direction, chid) in self._chids:
            item["chid"].refuse(f'module {quoted(module.name)} has two {direction} with "chid" {chid}')
        self._chids.add((module, direction, chid))
        return kind, chid

    def _add_sender(self, end: tuple[Module, Item]) -> None:
        module, item = end
        kind, chid = self._type_and_chid(module, item, "senders")
        address = _address(kind, item, module.component, item)
        others = self._senders[address]
        if others and kind != _UDP:
            item.refuse(f"modules {quoted(others[0][0].name)} and {quoted(module.name)} both send at {address}")
        others.append((module, chid))
        self._by_name[address.name] = address

    def _add_receiver(self, end: tuple[Module, Item]) -> None:
        module, item = end
        kind, chid = self._type_and_chid(module, item, "receivers")
        is_filtered = (size := item.find("filter_size")) and size.value and item.find("filter")
        subscription = {key: item[key].value for key in ("filter", "filter_size")} if is_filtered else {}
        for each in item["connections"].entries() if kind == PUB_SUB and not item.find("transport") else [item]:
            address = _address(kind, each, module.component, item)
            self._read.add(address)
            if address in self._senders:
                for producer, output in self._senders[address]:
                    details = {"type": kind, "sender_chid": output, "receiver_chid": chid, **subscription}
                    self._wiring.links.append(Link(producer, module, details))
            elif kind == _UDP:
                self._wiring.from_outside.append((module, address))
            else:
                near = self._by_name.get(address.name)
                hint = f". Module {quoted(self._senders[near][0][0].name)} sends at {near}" if near else ""
                self._faults.add(
                    each, f"module {quoted(module.name)} receives from {address}, where nothing sends{hint}"
                )


# FASER's emulators are wired by their settings. Those are an experiment's own, so what does not fit is no fault.
_LISTENS_AT = {"FrontEndEmulator": "triggerPort", "FrontEndReceiver": "dataPort"}


def _targets_in_settings(module: Module) -> Iterator[tuple[str, int]]:
    with suppress(FaultError):
        if module.type == "TriggerGenerator":
            for target in module.item["settings"]["frontendApps"].entries():
                yield target["host"].text(), target["port"].integer()
        elif module.type == "FrontEndEmulator":
            yield module.item["settings"]["daqHost"].text(), module.item["settings"]["daqPort"].integer()


def _links_in_settings(modules: list[Module]) -> Iterator[Link]:
    listeners = {}
    for module in modules:
        if module.type in _LISTENS_AT:
            with suppress(FaultError):
                listeners[module.component.host, module.item["settings"][_LISTENS_AT[module.type]].integer()] = module
    for module in modules:
        for host, port in _targets_in_settings(module):
            if listener := listeners.get((module.component.machine(host), port)):
                yield Link(module, listener, {"type": "UDP", "port": port})


def closing_cycles(modules: list[Module], links: list[Link]) -> set[Link]:
    """Links without which there is no cycle: those that lead back, seen from the sources."""
    outgoing = defaultdict(list)
    for link in links:
        outgoing[link.producer].append(link)
    fed = {link.consumer for link in links}
    closing = set()
    on_path: dict[Module, bool] = {}
    for first in sorted(modules, key=fed.__contains__):
        path = [] if first in on_path else [(first, iter(outgoing[first]))]
        while path:
            module, rest = path[-1]
            onward = next(rest, None)
            on_path[module] = onward is not None
            if onward is None:
                path.pop()
            elif onward.consumer not in on_path:
                path.append((onward.consumer, iter(outgoing[onward.consumer])))
            elif on_path[onward.consumer]:
                closing.add(onward)
    return closing
