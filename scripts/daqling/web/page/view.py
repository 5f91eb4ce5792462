"""What the views share."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from nicegui import ui

from daqling._core import Error
from daqling.web.access import Person, Role
from daqling.web.desk import Desk
from daqling.web.poller import Snapshot

T = TypeVar("T")
Row = dict[str, Any]


@dataclass
class Visit:
    """One open page."""

    desk: Desk
    person: Person
    refresh: Callable[[], None]
    show: Callable[[str], "View"]

    @property
    def is_operator(self) -> bool:
        return self.person.role is Role.OPERATOR

    @property
    def may_command(self) -> bool:
        return self.desk.control.allows(self.person) and not self.desk.poller.snapshot.failure

    async def attempt(self, action: Callable[[], object]) -> bool:
        """Carries out what may block, and shows what goes wrong."""
        client = ui.context.client
        try:
            await asyncio.to_thread(action)
        except (Error, OSError) as error:
            if not client.is_deleted:
                with client:
                    ui.notify(str(error), type="negative", multi_line=True, close_button="Close", timeout=20_000)
            return False
        return True

    async def command(self, action: Callable[[Person], object]) -> bool:
        """The first command takes control, if nobody holds it."""

        def take_and_act() -> None:
            self.desk.control.take(self.person)
            action(self.person)

        return await self.attempt(take_and_act)


class View:
    """It is built when it is first shown, and refreshed only while it is."""

    def __init__(self, visit: Visit) -> None:
        self.visit = visit
        self.desk = visit.desk

    def refresh(self, snapshot: Snapshot) -> None:
        raise NotImplementedError

    def pick(self, name: str) -> None:
        """Turns to a module, if the view is about modules."""


class Changes:
    """Tells whether something is other than it was when last asked."""

    def __init__(self) -> None:
        self._last: object = self

    def __call__(self, *now: object) -> bool:
        changed, self._last = now != self._last, now
        return changed


def box(classes: str = "") -> ui.element:
    return ui.element("div").classes(classes)


def panel(title: str = "", classes: str = "") -> ui.element:
    with box(f"panel {classes}") as element:
        if title:
            ui.label(title).classes("caption")
    return element


def button(text: str, on_click: Callable[..., object], icon: str | None = None, *, main: bool = False) -> ui.button:
    style = "unelevated" if main else "outline"
    return ui.button(text, on_click=on_click, icon=icon, color="primary" if main else None).props(f"no-caps {style}")


def field(label: str, on_change: Callable[..., object] | None = None, placeholder: str | None = None) -> ui.input:
    return ui.input(label, on_change=on_change, placeholder=placeholder).props("dense outlined debounce=250")


def chooser(label: str, on_change: Callable[..., object]) -> ui.select:
    return ui.select([], label=label, on_change=on_change).props("dense outlined options-dense").classes("chooser")


def offer(select: ui.select, options: list[str]) -> None:
    """Keeps the choice if it is still there, and else takes the first."""
    if options != select.options:
        select.set_options(options, value=select.value if select.value in options else next(iter(options), None))


def set_tone(element: ui.element, tone: str) -> None:
    """One of "good", "warn", "bad" and ""."""
    if (element.props.get("data-tone") or "") != tone:
        element.props["data-tone"] = tone
        element.update()


class Table:
    """A heading that starts with > is that of numbers. A row has a text for each heading, and may have a "tone"."""

    def __init__(
        self, *headings: str, empty: str = "Nothing.", on_click: Callable[[Row], object] | None = None
    ) -> None:
        self._columns = [
            {
                "name": heading.lstrip(">"),
                "label": heading.lstrip(">"),
                "field": heading.lstrip(">"),
                "align": "right" if heading.startswith(">") else "left",
                ":classes": "row => row.tone ?? ''",
            }
            for heading in headings
        ]
        self.element = ui.table(columns=list(self._columns), rows=[], row_key="key").props("dense flat hide-pagination")
        self.element.props["no-data-label"] = empty
        self._changes, self._new_columns = Changes(), Changes()
        if on_click:
            self.element.on("rowClick", lambda event: on_click(event.args[1]), [[], ["key"], None])

    def show(self, rows: list[Row], *, hide: str | None = None) -> None:
        """`hide` is the heading of a column to leave out."""
        if self._new_columns(hide):
            self.element.columns = [column for column in self._columns if column["name"] != hide]
        if self._changes(rows):
            self.element.rows = [{"key": index, **row} for index, row in enumerate(rows)]


def utc(time: str | None) -> str:
    """An ISO time, to the second. The page gives all times in UTC, as reports and logs do."""
    try:
        return datetime.fromisoformat(time or "").strftime("%Y-%m-%d %H:%M:%S")
    except ValueError:
        return time or ""
