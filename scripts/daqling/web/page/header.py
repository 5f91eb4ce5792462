"""What is always in view: state, run, verdict, buttons, and the worst news."""

from collections.abc import Callable
from typing import Any

from nicegui import ui

from daqling.display.host_rows import absent_hosts
from daqling.display.phrases import clock, with_prefix
from daqling.hosts.names import describe_bottleneck
from daqling.web.access import Person
from daqling.web.history import Status
from daqling.web.page.view import Visit, box, button, field, set_tone
from daqling.web.page.wording import VERDICT_TONES, alarm_lines, is_final, state_of_system
from daqling.web.poller import Snapshot


class Header:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._desk = desk = visit.desk
        self._waiting: set[str] = set()
        self._takes_over = False
        with box("header"):
            with box("readings"):
                with box("identity"):
                    self._name = ui.label().classes("name")
                    self._run = ui.label().classes("run")
                self._state = ui.label().classes("lamp state")
                self._verdict = ui.label().classes("lamp verdict")
                with box("identity timing"):
                    self._limits = ui.label().classes("name")
                    self._clock = ui.label().classes("run")
            with box("buttons"):
                self._start = button("Start", lambda: self._command("start", desk.start), "play_arrow", main=True)
                self._more = button("", lambda: self._start_dialog.open(), "tune")
                self._more.props('aria-label="Start with limits" title="Start with limits or a comment"')
                self._pause = button("Pause", lambda: self._command("pause", desk.pause), "pause")
                self._resume = button("Resume", lambda: self._command("pause", desk.resume), "play_arrow", main=True)
                self._stop = button("Stop", self._ask_to_stop, "stop")
        self._offline_news = ui.label().classes("news offline-news")
        self._news = ui.label().classes("news").on("click", lambda: visit.show("alarms"))
        self._add_start_dialog()
        with ui.dialog() as self._stop_dialog, ui.card():
            self._stop_question = ui.label().classes("title")
            with box("bar"):
                button("Stop the run", self._confirm_stop, main=True)
                button("Keep it going", self._stop_dialog.close)

    def add_tools(self) -> None:
        with box("tools"):
            self._holder = ui.label().classes("holder")
            self._take = button("Take control", self._ask_for_control).props("dense")
            self._release = button("Give up control", self._give_up_control).props("dense")
            ui.button(color=None).props("flat dense no-caps").classes("sound").on("click", js_handler="daq.toggleSound")
            theme = ui.button(icon="contrast", color=None).props('flat dense aria-label="Light or dark"')
            theme.on("click", js_handler="daq.toggleTheme")
        with ui.dialog() as self._control_dialog, ui.card():
            self._control_question = ui.label().classes("title")
            self._own_name = field("Your name").props("autofocus maxlength=60 debounce=0")
            ui.label("It goes into the log.").classes("hint")
            with box("bar"):
                button("Confirm", self._take_control, main=True)
                button("Cancel", self._control_dialog.close)

    def refresh(self, snapshot: Snapshot) -> None:
        status = snapshot.status
        word, tone = state_of_system(snapshot)
        self._state.text = word.upper()
        set_tone(self._state, tone)
        self._show_run(snapshot, status or {"name": "", "run": None, "verdict": None})
        self._show_news(snapshot)
        self._show_control()
        may = self._visit.may_command and not self._waiting
        can_start = may and word in ("ready", "error") and bool(status and status["stays"])
        self._start.enabled = self._more.enabled = can_start
        self._pause.enabled = may and word == "running"
        self._pause.visible = word != "paused"
        self._resume.enabled = may
        self._resume.visible = word == "paused"
        self._stop.enabled = self._visit.may_command and "stop" not in self._waiting and snapshot.in_run

    def _show_run(self, snapshot: Snapshot, status: Status) -> None:
        self._name.text = status["name"]
        self._run.text = (
            f"{'Run' if snapshot.in_run else 'Last run'} {status['run']}" if status["run"] else "No run yet"
        )
        verdict = status["verdict"]
        self._verdict.visible = verdict is not None
        self._verdict.text = (
            f"{'RUN' if verdict == 'failed' else 'DATA' if snapshot.in_run else 'WAS'} {verdict}".upper()
        )
        set_tone(self._verdict, VERDICT_TONES.get(verdict, "") if snapshot.in_run or verdict != "clean" else "")
        self._clock.text = clock(status["progress"]["duration"]) if snapshot.in_run else ""
        self._limits.text = _describe_limits(status["limits"] or {}) if snapshot.in_run else ""

    def _show_news(self, snapshot: Snapshot) -> None:
        status = snapshot.status
        lines, tone = ["No alarm."], ""
        if status is None:
            lines = [f"{snapshot.trouble} This page shows it as soon as `daq up` has started it."]
        elif snapshot.trouble:
            lines, tone = [f"NO ANSWER from the system. What you see is old. {snapshot.trouble}"], "bad"
        elif alarms := alarm_lines(status):
            when = "" if snapshot.in_run else f" in run {status['run']}:"
            lines, tone = [f"ALARM{when}  {line}" for line in alarms], "bad"
        elif not status["problems"] and not status["busy"] and (absent := absent_hosts(status)):
            lines, tone = [f'Host "{name}" is {state}.' for name, state in absent.items()], "bad"
        elif status["problems"]:
            lines, tone = status["problems"], VERDICT_TONES.get(status["verdict"], "warn")
        elif status["bottleneck"] and snapshot.in_run:
            lines = [f"No alarm. The bottleneck is {describe_bottleneck(status)}."]
        self._news.text = (f"(1 of {len(lines)})  " if len(lines) > 1 else "") + lines[0]
        set_tone(self._news, tone)
        self._offline_news.text = (
            f"`daq run` has ended, and its page with it. {lines[0]}"
            if is_final(snapshot)
            else "NO CONNECTION to the server. What you see is old. A run is not affected."
        )
        set_tone(self._offline_news, tone if is_final(snapshot) else "bad")

    def _show_control(self) -> None:
        holder, is_own = self._desk.control.holder, self._desk.control.is_held_by(self._visit.person)
        who = "You hold control" if is_own else f"{holder.name} holds control" if holder else "Nobody holds control"
        self._holder.text = who if self._visit.is_operator else f"Watching only. {who}"
        self._take.visible = self._visit.is_operator and not is_own
        self._take.text = "Take over" if holder else "Take control"
        self._release.visible = is_own

    async def _command(self, name: str, action: Callable[[Person], object]) -> None:
        if name in self._waiting:
            return
        self._waiting.add(name)
        self._visit.refresh()
        try:
            await self._visit.command(action)
        finally:
            self._waiting.discard(name)
            self._visit.refresh()

    def _ask_to_stop(self) -> None:
        status = self._desk.poller.snapshot.status
        self._stop_question.text = f"Stop run {status['run'] if status else ''}?"
        self._stop_dialog.open()

    async def _confirm_stop(self) -> None:
        self._stop_dialog.close()
        await self._command("stop", self._desk.stop)

    def _add_start_dialog(self) -> None:
        with ui.dialog() as self._start_dialog, ui.card():
            ui.label("Start a run").classes("title")
            ui.label("It ends at the first limit that it reaches. Leave out those that you do not need.").classes(
                "hint"
            )
            self._options = {
                "duration": field("Duration", placeholder="30min"),
                "events": field("Events", placeholder="1e6"),
                "bytes": field("Recorded size", placeholder="100GB"),
                "runs": field("Runs in a row, or forever", placeholder="1"),
                "comment": field("Comment"),
            }
            for option in self._options.values():
                option.props("debounce=0")
            with box("bar"):
                button("Start the run", self._start_with_options, main=True)
                button("Cancel", self._start_dialog.close)

    async def _start_with_options(self) -> None:
        given = {key: text for key, each in self._options.items() if (text := (each.value or "").strip())}
        options = given | ({"runs": None} if given.get("runs") == "forever" else {})
        self._start_dialog.close()
        await self._command("start", lambda person: self._desk.start(person, **options))

    def _ask_for_control(self) -> None:
        holder = self._desk.control.holder
        self._takes_over = holder is not None
        self._control_question.text = f"Take over control from {holder.name}?" if holder else "Take control?"
        self._own_name.value = self._desk.names.get(self._visit.person.key, "")
        self._control_dialog.open()

    async def _take_control(self) -> None:
        person = self._visit.person
        if name := " ".join((self._own_name.value or "").split())[:60]:
            person.name = self._desk.names[person.key] = name
        self._control_dialog.close()
        await self._visit.attempt(lambda: self._desk.control.take(person, take_over=self._takes_over))
        self._visit.refresh()

    async def _give_up_control(self) -> None:
        await self._visit.attempt(lambda: self._desk.control.release(self._visit.person))
        self._visit.refresh()


def _describe_limits(limits: dict[str, Any]) -> str:
    ends = [
        clock(limits["duration"]) if limits.get("duration") else "",
        f"{limits['events']:,} events" if limits.get("events") else "",
        with_prefix(limits["bytes"], "B") if limits.get("bytes") else "",
    ]
    return "ends after " + " or ".join(filter(None, ends)) if any(ends) else "no limit"
