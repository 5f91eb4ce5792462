"""Past runs, with their reports, comments and what changed between them."""

import asyncio
import functools
import json
import time
from collections.abc import Callable
from typing import Any

from nicegui import background_tasks, ui

from daqling._core import Error
from daqling.display.phrases import clock, with_prefix
from daqling.run_list import Change, Entry
from daqling.web.page.view import Changes, Row, Table, View, Visit, box, button, field, panel, set_tone, utc
from daqling.web.page.wording import VERDICT_TONES
from daqling.web.poller import Snapshot

_PAGE = 100
_SECONDS_BETWEEN_READS = 10


def _row(entry: Entry, is_picked: bool) -> Row:
    tone = "" if entry["status"] == "clean" else VERDICT_TONES.get(entry["status"], "")
    notes = " ".join([*(f"[{tag}]" for tag in entry["tags"]), *(each["text"] for each in entry["comments"][-1:])])
    return {
        "key": entry["run"],
        "tone": tone + (" picked" if is_picked else ""),
        "Run": entry["run"],
        "Verdict": entry["status"],
        "Started (UTC)": utc(entry["started"]),
        "Length": "" if entry["seconds"] is None else clock(entry["seconds"]),
        "Events": "" if entry["events"] is None else f"{entry['events']:,}",
        "Size": with_prefix(entry["bytes"], "B"),
        "Notes": notes if len(notes) < 40 else notes[:39] + "…",
    }


def _describe(change: Change) -> str:
    if change["change"] != "changed":
        return f"{change['path']}: {change['change']}"
    before, after = (json.dumps(each, ensure_ascii=False) for each in (change["before"], change["after"]))
    return f"{change['path']}: {before} → {after}"


class Runs(View):
    """The folders are read in a thread, as they may be on a slow disk."""

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self._picked: int | None = None
        self._run: int | None = None
        self._limit = _PAGE
        self._reading = asyncio.Lock()
        self._is_due, self._new_details = Changes(), Changes()
        with box("stack grow"):
            with box("bar"):
                self._search = field("Search comments, tags and problems", self._read).classes("wide")
                self._older = button("Show older runs", self._show_older)
                self._fault = ui.label().classes("hint")
            with panel(classes="grow"):
                headings = (">Run", "Verdict", "Started (UTC)", ">Length", ">Events", ">Size", "Notes")
                self._table = Table(*headings, empty="No run.", on_click=self._pick_run)
        with box("side") as self._side:
            with panel():
                self._summary = box("stack")
            with panel("Comments and tags"):
                self._notes = box("stack")
                with box("bar") as entries:
                    self._comment = field("Add a comment (Enter)").props("debounce=0").classes("grow")
                    # A run that starts meanwhile must not take the comment that is being typed.
                    self._comment.on("focus", lambda: self._pick_run({"key": self._run}))
                    self._comment.on("keydown.enter", lambda: self._add(self._comment, self.desk.comment))
                    self._tag = field("Add a tag").props("debounce=0").classes("narrow")
                    self._tag.on("keydown.enter", lambda: self._add(self._tag, self.desk.tag))
                entries.visible = visit.is_operator
            with panel():
                with box("bar"):
                    self._diff_title = ui.label().classes("caption grow")
                    self._other = field("Other run", self._read).classes("narrow")
                self._diff = ui.label().classes("code")
            self._report = box("stack")
        self._side.visible = self._older.visible = False

    def refresh(self, snapshot: Snapshot) -> None:
        status = snapshot.status
        if status and self._is_due(status["run"], status["state"], time.monotonic() // _SECONDS_BETWEEN_READS):
            background_tasks.create(self._read())

    async def _read(self) -> None:
        async with self._reading:
            try:
                search = self._search.value or None
                entries = await asyncio.to_thread(lambda: self.desk.runs.runs(search=search, limit=self._limit))
                entry = next((each for each in entries if each["run"] == self._picked), entries[0] if entries else None)
                details = await asyncio.to_thread(self._read_details, entry["run"]) if entry else None
            except (Error, OSError) as error:
                self._fault.text = str(error)
                return
            if self._side.is_deleted:
                return
            self._fault.text = ""
            self._table.show([_row(each, each is entry) for each in entries])
            self._older.visible = len(entries) == self._limit
            self._side.visible = entry is not None
            if entry and details and self._new_details(entry, details):
                self._run = entry["run"]
                report, self._diff_title.text, self._diff.text = details
                self._show_entry(entry, report or {})

    def _read_details(self, run: int) -> tuple[dict[str, Any] | None, str, str]:
        runs, typed = self.desk.runs, (self._other.value or "").strip()
        try:
            report = runs.report(run)
        except Error:
            report = None  # The entry has that among its problems.
        other = int(typed[:18]) if typed.isdecimal() else next((e["run"] for e in runs.runs(below=run, limit=1)), None)
        if other is None:
            return report, "Changes in the topology", "There is no earlier run."
        try:
            changes = "\n".join(map(_describe, runs.diff(other, run))) or "None."
        except Error as error:
            changes = str(error)
        return report, f"Changes in the topology, from run {other} to {run}", changes

    def _show_entry(self, entry: Entry, report: dict[str, Any]) -> None:
        tone = VERDICT_TONES.get(entry["status"], "")
        with self._summary.clear():
            with box("bar"):
                set_tone(ui.label(f"Run {entry['run']}: {entry['status']}").classes("title grow"), tone)
                if report:
                    ui.link("report.json", f"/api/runs/{entry['run']}/report", new_tab=True)
            if entry["ended_because"]:
                ui.label(f"Ended {utc(entry['stopped'])} because {entry['ended_because']}.")
            for problem in entry["problems"]:
                set_tone(ui.label(problem), tone)
            for remark in report.get("remarks", []):
                ui.label(remark).classes("hint")
            for alarm in report.get("alarms", []):
                ui.label(f"Alarm at {utc(alarm['raised'])}: {alarm['module']}: {alarm['text']}")
        with self._notes.clear():
            for comment in entry["comments"]:
                with box():
                    ui.label(f"{comment['author']}, {utc(comment['time'])}").classes("hint")
                    ui.label(comment["text"]).classes("prose")
            with box("bar folding"):
                for tag in entry["tags"]:
                    chip = ui.chip(tag, removable=self.visit.is_operator, color=None).props("dense outline")
                    chip.on("remove", functools.partial(self._untag, entry["run"], tag))
        with self._report.clear():
            with panel("Files", "wrapping"):
                ui.label(entry["folder"]).classes("hint")
                files = [
                    {"Size": with_prefix(each["bytes"], "B"), "Written on": each["host"], "File": each["path"]}
                    for each in entry["files"][:_PAGE]
                ]
                table = Table(">Size", "Written on", "File", empty="No file.")
                table.show(files, hide=None if "hosts" in entry else "Written on")
            with panel("Records on each link"):
                Table("From", "To", ">Written", ">Read", ">Skipped", empty="No report.").show(
                    [
                        {key.capitalize(): f"{each:,}" if isinstance(each, int) else each for key, each in link.items()}
                        for link in report.get("links", [])
                    ]
                )

    async def _pick_run(self, row: Row) -> None:
        self._picked = row["key"]
        await self._read()

    async def _show_older(self) -> None:
        self._limit += _PAGE
        await self._read()

    async def _add(self, entry: ui.input, add: Callable[..., None]) -> None:
        text, self._picked = (entry.value or "").strip(), self._run
        if text and await self.visit.attempt(lambda: add(self.visit.person, self._run, text)):
            entry.value = ""
            await self._read()

    async def _untag(self, run: int, tag: str) -> None:
        await self.visit.attempt(lambda: self.desk.untag(self.visit.person, run, tag))
        await self._read()
