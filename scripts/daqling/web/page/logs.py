from nicegui import ui

from daqling.web.page.view import Changes, Table, View, Visit, box, field, panel, utc
from daqling.web.poller import Snapshot

_MOST_ROWS = 200
_TONES = {"warning": "warn", "error": "bad"}
_LEVELS = {"All": ("", "warn", "bad"), "Warnings and errors": ("warn", "bad"), "Errors": ("bad",)}


class Logs(View):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self._changes = Changes()
        with box("bar"):
            self._filter = field("Filter by module or text", visit.refresh).classes("wide")
            self._levels = ui.toggle(list(_LEVELS), value="All", on_change=visit.refresh).props("no-caps unelevated")
            self._count = ui.label().classes("hint grow")
            self._note = field("Add a line to the log (Enter)").props("debounce=0").classes("wide")
            self._note.on("keydown.enter", self._add_note).set_visibility(visit.is_operator)
        with panel(classes="grow wrapping"):
            self._table = Table("Time (UTC)", "Level", "Host", "Module", "Text", empty="No such line.")

    def refresh(self, snapshot: Snapshot) -> None:
        words, tones = (self._filter.value or "").casefold().split(), _LEVELS[self._levels.value]
        if not self._changes(self.desk.poller.line_count, words, tones):
            return
        lines = [
            line
            for line in reversed(self.desk.poller.lines.copy())
            if _TONES.get(line["level"], "") in tones
            if all(word in f"{line['module']}@{line.get('host') or ''} {line['text']}".casefold() for word in words)
        ]
        self._count.text = f"The newest {_MOST_ROWS} of {len(lines):,}" if len(lines) > _MOST_ROWS else "Newest first"
        self._table.show(
            [
                {
                    "tone": _TONES.get(line["level"], ""),
                    "Time (UTC)": utc(line["time"]),
                    "Level": line["level"],
                    "Host": line.get("host") or "",
                    "Module": line["module"],
                    "Text": line["text"],
                }
                for line in lines[:_MOST_ROWS]
            ],
            hide=None if "hosts" in (snapshot.status or {}) else "Host",
        )

    async def _add_note(self) -> None:
        text = (self._note.value or "").strip()
        if text and await self.visit.attempt(lambda: self.desk.note(self.visit.person, text)):
            self._note.value = ""
