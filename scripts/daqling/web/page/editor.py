"""Edits the system's topology. The text is what is saved, and the forms change single values in it."""

import asyncio
import json
import re
from collections.abc import Callable

from nicegui import background_tasks, ui

from daqling import _core
from daqling.web import topology_file
from daqling.web.access import Person
from daqling.web.control import require_operator
from daqling.web.draft import Draft
from daqling.web.page.forms import ModuleForm
from daqling.web.page.view import Changes, Row, Table, View, Visit, box, button, field, panel, set_tone
from daqling.web.poller import Snapshot

_TYPING_SECONDS = 0.3
_SAVED_STATES = {None: "Valid.", False: "Saved, not applied.", True: "Valid, and applied."}


class Editor(View):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self._saved: topology_file.Contents | None = None
        self._text = ""
        self._faults: list[str] = []
        self._checked: str | None = None
        self._is_checking = False
        self._is_applied: bool | None = None
        self._module = ""
        self._form: ModuleForm | None = None
        self._new_file, self._new_edits = Changes(), Changes()
        with box("bar"):
            self._mode = ui.toggle(["Forms", "Text"], value="Forms", on_change=self._show).props("no-caps unelevated")
            with box("grow"):
                self._state = ui.label().classes("title")
                self._path = ui.label().classes("hint")
            self._load_button = button("Load again", self._load)
            self._save_button = button("Save", self._save)
            self._apply_button = button("Save and apply", self._apply, main=True)
        with box("bar") as self._override_bar:
            self._overrides = ui.label().classes("grow")
            set_tone(self._overrides, "warn")
            self._reset_button = button(
                "Drop them", lambda: visit.command(lambda who: self.desk.configure(who, reset=True))
            )
        self._fault_list = ui.label().classes("code faults")
        with box("split grow") as self._forms:
            with panel(classes="list"):
                self._table = Table("Module", "Type", on_click=lambda row: self.pick(row["key"]))
                button("Add a module", self._ask_for_module, "add").set_visibility(visit.is_operator)
            self._form_panel = panel(classes="grow scrolling")
        self._code = ui.codemirror(
            language="JavaScript", theme="githubLight", indent="  ", on_change=self._on_typing
        ).classes("grow")
        self._code.enabled = visit.is_operator
        self._code.visible = False
        with ui.dialog() as self._dialog, ui.card():
            self._new_name = field("Name").props("debounce=0 autofocus")
            self._new_type = ui.select([], label="Type").props("dense outlined options-dense")
            with box("bar"):
                button("Add", self._add_module, main=True)
                button("Cancel", self._dialog.close)

    @property
    def _is_edited(self) -> bool:
        return self._saved is not None and self._text != self._saved.text

    def pick(self, name: str) -> None:
        self._module = name
        self._show()

    def refresh(self, snapshot: Snapshot) -> None:
        status = snapshot.status
        if status and not self._is_edited and self._new_file(status["file"], self._stamp()):
            self._load(only_if_new=True)
        overrides = status["overrides"] if status else []
        self._override_bar.visible = bool(overrides)
        self._overrides.text = f"Set for this system, and winning over the file: {', '.join(overrides)}"
        is_sound = self._saved is not None and not self._faults and self._checked == self._text
        can_apply = self.visit.may_command and not snapshot.in_run and bool(status and status["stays"])
        self._save_button.enabled = self.desk.control.allows(self.visit.person) and is_sound and self._is_edited
        self._apply_button.enabled = can_apply and is_sound
        self._reset_button.enabled = can_apply
        self._load_button.text = "Discard edits" if self._is_edited else "Load again"
        self._fault_list.text = "\n".join(self._faults)
        self._fault_list.visible = bool(self._faults)
        self._state.text = self._describe(snapshot)
        set_tone(self._state, "bad" if self._faults else "warn" if self._is_edited or self._is_applied is False else "")
        if self._new_edits(self._is_edited):
            self._state.client.run_javascript(f"daq.unsaved = {json.dumps(self._is_edited)}")

    def _describe(self, snapshot: Snapshot) -> str:
        if self._saved is None:
            return "There is no topology to show."
        if not self.visit.is_operator:
            return "Read only."
        if self._faults:
            return f"{len(self._faults)} fault{'s' * (len(self._faults) > 1)}. It cannot be saved like this."
        if self._checked != self._text:
            return "Checking…"
        state = "Valid, not saved." if self._is_edited else _SAVED_STATES[self._is_applied]
        return state + (" It can be applied once the run has ended." if snapshot.in_run else "")

    def _stamp(self) -> int | None:
        try:
            return self.desk.file.stat().st_mtime_ns
        except OSError:
            return None

    def _load(self, *, only_if_new: bool = False) -> None:
        try:
            contents = topology_file.read(self.desk.file)
        except (_core.Error, OSError) as error:
            self._faults = [str(error)]
            return
        if contents != self._saved or not only_if_new:
            self._saved, self._checked, self._is_applied = contents, None, None
            self._path.text = str(self.desk.file)
            self._set_text(contents.text)
            self._show()

    def _show(self) -> None:
        is_text = self._mode.value == "Text"
        self._code.visible, self._forms.visible, self._form = is_text, not is_text, None
        if is_text:
            self._code.value = self._text
        elif self._saved:
            with self._form_panel.clear():
                try:
                    self._show_form(Draft(self.desk.file, self._text))
                except _core.Error as error:
                    self._table.show([])
                    ui.label(str(error))

    def _show_form(self, draft: Draft) -> None:
        names = draft.keys(["modules"])
        self._module = self._module if self._module in names else next(iter(names), "")
        self._table.show([self._row(draft, name) for name in names])
        if not names:
            return
        with box("bar"):
            ui.label(self._module).classes("title grow")
            entry = draft.find(["modules", self._module])
            if self.visit.is_operator and entry and not entry.is_included:
                button("Remove the module", self._remove_module).props("dense")
        self._form = ModuleForm(draft, self.desk.module_types(), self._module, self.visit.is_operator, self._change)
        self._form.show_faults(self._faults)

    def _row(self, draft: Draft, name: str) -> Row:
        is_off = draft.value(["modules", name, "enabled"]) is False
        kind = f"{draft.value(['modules', name, 'type'])}{' (off)' * is_off}"
        return {"key": name, "tone": "picked" if name == self._module else "", "Module": name, "Type": kind}

    def _edit(self, change: Callable[[Draft], str]) -> None:
        try:
            # Only the browser keeps a watcher's fields read-only, and a `$ref` in one would show any JSON file.
            require_operator(self.visit.person)
            self._set_text(change(Draft(self.desk.file, self._text)))
        except _core.Error as error:
            ui.notify(str(error), type="negative")
        self.visit.refresh()

    def _change(self, keys: list[str], literal: str | None) -> None:
        self._edit(lambda draft: draft.remove(keys) if literal is None else draft.put(keys, literal))

    def _ask_for_module(self) -> None:
        self._new_type.set_options(self.desk.module_types().names())
        self._dialog.open()

    def _add_module(self) -> None:
        name, kind = (self._new_name.value or "").strip(), self._new_type.value

        def add(draft: Draft) -> str:
            if not kind or not re.fullmatch(r"\w+", name) or name in draft.keys(["modules"]):
                raise _core.Error("A new module needs a type, and a name of its own: letters, digits and _.")
            self._dialog.close()
            return draft.put(["modules", name], json.dumps({"type": kind}))

        self._edit(add)
        self.pick(name)

    def _remove_module(self) -> None:
        self._change(["modules", self._module], None)
        self._show()

    def _on_typing(self) -> None:
        if self._code.value != self._text:
            self._set_text(self._code.value)
            self.visit.refresh()

    def _set_text(self, text: str) -> None:
        self._text = text
        if self.visit.is_operator and not self._is_checking:
            self._is_checking = True
            background_tasks.create(self._check())

    async def _check(self) -> None:
        """One check at a time, of whatever the text is by then."""
        try:
            while self._checked != self._text:
                await asyncio.sleep(_TYPING_SECONDS)
                text = self._text
                try:
                    self._faults = await asyncio.to_thread(self.desk.check_topology, self.visit.person, text)
                except (_core.Error, OSError) as error:
                    self._faults = [f"It cannot be checked or saved: {error}"]
                self._checked = text
        finally:
            self._is_checking = False
        if self._form and not self._state.is_deleted:
            self._form.show_faults(self._faults)
        self.visit.refresh()

    def _write(self, person: Person) -> None:
        if self._saved and self._is_edited:
            self._saved = self.desk.save_topology(person, self._text, self._saved.version)
            self._is_applied = False

    async def _save(self) -> None:
        await self.visit.command(self._write)
        self.visit.refresh()

    async def _apply(self) -> None:
        if await self.visit.command(self._write) and await self.visit.command(self.desk.configure):
            self._is_applied = True
        self.visit.refresh()
