"""Every module's rates, and one's counters, history and commands."""

import functools
from typing import Any

from nicegui import ui

from daqling.display.farms import ring_fill, state_of
from daqling.display.phrases import list_losses, with_prefix
from daqling.web.access import Person
from daqling.web.history import Status
from daqling.web.page.charts import RateChart
from daqling.web.page.forms import describe_setting, shown_default, to_literal
from daqling.web.page.overview import span_chooser
from daqling.web.page.view import Changes, Row, Table, View, Visit, box, button, field, panel
from daqling.web.page.wording import HOST_TONES
from daqling.web.poller import Snapshot


def _side(module: dict[str, Any]) -> str:
    """A source has only an output; for the others, the work is in what they take."""
    return "in" if module["counters"].get("records_in") else "out"


class Modules(View):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self._name = ""
        self._picked = Changes()
        self._buttons: list[ui.button] = []
        with panel(classes="grow"):
            headings = ("Module", "Host", "Type", "State", ">Records", ">Data", ">CPU", ">Ring", "Losses")
            self._table = Table(*headings, on_click=lambda row: self.pick(row["key"]))
        with box("side"):
            with box("bar"):
                self._title = ui.label().classes("title grow")
                self._span = span_chooser(visit)
            self._chart = RateChart("Records", "Hz")
            self._commands = box("stack")
            with panel():
                self._counters = Table("Counter", ">In this run", ">Per second")

    def pick(self, name: str) -> None:
        self._name = name
        self.visit.refresh()

    def refresh(self, snapshot: Snapshot) -> None:
        status = snapshot.status
        if status is None:
            return
        modules = status["modules"]
        if self._name not in modules:
            replicas = (name for name, module in modules.items() if module.get("replica_of") == self._name)
            self._name = next(replicas, next(iter(modules)))
        self._table.show(
            [self._row(name, snapshot, status) for name in modules], hide=None if "hosts" in status else "Host"
        )
        module, rates = modules[self._name], snapshot.rates.modules.get(self._name, {})
        where = f" on {module['host']}" if "host" in module else ""
        self._title.text = f"{self._name} ({module['type']}, pid {module['pid']}{where})"
        counter = f"records_{_side(module)}"
        self._chart.show(self.desk.poller.history, f"{self._name}.{counter}", self._span.value, rates.get(counter, 0))
        self._counters.show(
            [
                {
                    "Counter": key,
                    "In this run": f"{round(count, 2):,}",
                    "Per second": with_prefix(rates.get(key, 0), ""),
                }
                for key, count in module["counters"].items()
            ]
        )
        if self._picked(self._name, module["type"]):
            self._show_commands(module)
        for each in self._buttons:
            each.enabled = self.visit.may_command and snapshot.in_run

    def _row(self, name: str, snapshot: Snapshot, status: Status) -> Row:
        module, rates = status["modules"][name], snapshot.rates.modules.get(name, {})
        state, fill = state_of([module], in_run=snapshot.in_run), ring_fill([module])
        is_bottleneck = snapshot.in_run and status["bottleneck"] == name
        presence = status.get("hosts", {}).get(module.get("host"), {}).get("state", "up")
        tone = "bad" if state == "error" else "warn" if module.get("losses") or is_bottleneck else ""
        return {
            "key": name,
            "tone": (tone or HOST_TONES[presence]) + (" picked" if name == self._name else ""),
            "Module": name,
            "Host": module.get("host", "") + ("" if presence == "up" else f" ({presence})"),
            "Type": module["type"],
            "State": "bottleneck" if is_bottleneck else state,
            "Records": with_prefix(rates.get(f"records_{_side(module)}", 0), "Hz"),
            "Data": with_prefix(rates.get(f"bytes_{_side(module)}", 0), "B/s"),
            "CPU": f"{rates.get('cpu_seconds', 0):.0%}",
            "Ring": "" if fill is None else f"{fill:.0%}",
            "Losses": list_losses(module.get("losses", {})) or "none",
        }

    def _show_commands(self, module: dict[str, Any]) -> None:
        self._buttons = []
        farm = module.get("replica_of")
        with self._commands.clear():
            for command in (self.desk.module_types().describe(module["type"]) or {}).get("commands", []):
                with panel(f"Command {command['name']}"):
                    ui.label(command["help"]).classes("hint")
                    fields = []
                    for argument in command["arguments"]:
                        entry = field(argument["name"], placeholder=shown_default(argument))
                        fields.append((argument, entry.props("debounce=0 stack-label")))
                        ui.label(describe_setting(argument)).classes("hint")
                    bar, answer = box("bar"), ui.label().classes("answer prose")
                    for target in filter(None, (self._name, farm)):
                        send = functools.partial(self._send, target, command["name"], fields, answer)
                        with bar:
                            self._buttons.append(button(f"Send to {'every ' * (target == farm)}{target}", send))

    async def _send(
        self, module: str, command: str, fields: list[tuple[dict[str, Any], ui.input]], answer: ui.label
    ) -> None:
        given = [f"{each['name']}={to_literal(entry.value, each['type'])}" for each, entry in fields if entry.value]
        answers = []

        def send(person: Person) -> None:
            answers.append(self.desk.send(person, module, command, given) or "Done.")

        await self.visit.command(send)
        answer.text = "".join(answers)
