"""One open page: the header, and the view that is chosen."""

import json
from collections.abc import Callable

from fastapi import Request
from nicegui import ui

from daqling.web.desk import Desk
from daqling.web.page.alarms import Alarms
from daqling.web.page.editor import Editor
from daqling.web.page.events import Events
from daqling.web.page.header import Header
from daqling.web.page.hosts import Hosts
from daqling.web.page.logs import Logs
from daqling.web.page.modules import Modules
from daqling.web.page.overview import Overview
from daqling.web.page.plots import Plots
from daqling.web.page.runs import Runs
from daqling.web.page.sources import Sources
from daqling.web.page.view import View, Visit, box
from daqling.web.page.wording import is_final, signals

_VIEWS: dict[str, Callable[[Visit], View]] = {
    view.__name__.lower(): view for view in (Overview, Modules, Hosts, Sources, Events, Plots, Alarms, Logs, Runs)
} | {"topology": Editor}


class Page:
    def __init__(self, desk: Desk, request: Request, view: str) -> None:
        self._client = ui.context.client
        self._desk = desk
        self._views: dict[str, tuple[ui.element, View]] = {}
        self._is_hidden = False
        person = request.scope["person"]
        person.name = desk.names.get(person.key, person.name)
        self._visit = Visit(desk, person, self.refresh, self._show)
        ui.colors(primary="#2568c4")
        self._header = Header(self._visit)
        with box("tabs"):
            with ui.tabs(on_change=lambda event: self._show(event.value)) as self._tabs:
                self._hosts_tab = {name: ui.tab(name, name.capitalize()) for name in _VIEWS}["hosts"]
            self._tabs.props("dense no-caps align=left")
            self._header.add_tools()
        self._body = box("views")
        ui.on("hidden", lambda event: self._set_hidden(bool(event.args)))
        self._client.on_connect(self.refresh)
        self._show(view if view in _VIEWS else "overview")

    @property
    def is_connected(self) -> bool:
        return self._client.has_socket_connection

    @property
    def is_gone(self) -> bool:
        return self._client.is_deleted

    def refresh(self) -> None:
        if self.is_gone:
            return
        snapshot = self._desk.poller.snapshot
        with self._client:
            self._header.refresh(snapshot)
            self._hosts_tab.visible = "hosts" in (snapshot.status or {}) or self._tabs.value == "hosts"
            if not self._is_hidden:
                self._views[str(self._tabs.value)][1].refresh(snapshot)
            if self.is_connected:
                news = {**signals(snapshot), "view": self._tabs.value, "final": is_final(snapshot)}
                ui.run_javascript(f"daq.beat({json.dumps(news)})")

    def _show(self, name: str) -> View:
        if name not in self._views:
            with self._body, box(f"view {name}") as element:
                self._views[name] = element, _VIEWS[name](self._visit)
        for each, (element, _) in self._views.items():
            element.set_visibility(each == name)
        self._tabs.value = name
        self.refresh()
        return self._views[name][1]

    def _set_hidden(self, is_hidden: bool) -> None:
        self._is_hidden = is_hidden
        self.refresh()
