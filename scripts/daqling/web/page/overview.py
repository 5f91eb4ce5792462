from nicegui import ui

from daqling.display.host_rows import absent_hosts, count_hosts
from daqling.hosts.names import name_hosts
from daqling.web.history import SPANS, summarize
from daqling.web.page.charts import RateChart
from daqling.web.page.live_graph import draw_graph
from daqling.web.page.view import View, Visit, box, panel, set_tone
from daqling.web.poller import Snapshot

# The graph is drawn anew each second, which could fall between the two halves of a click.
_PICK_MODULE = "event => { const box = event.target.closest('[data-module]'); if (box) emit(box.dataset.module) }"
_KEY = "On each link: records per second, and how full its ring is. A dashed link only samples."
_KEY_FOR_HOSTS = " A thick one is between hosts, and also has its data rate and how full its queue is."


def span_chooser(visit: Visit) -> ui.toggle:
    names = dict(zip(SPANS, ("5 min", "1 h", "12 h"), strict=True))
    return ui.toggle(names, value=SPANS[0], on_change=visit.refresh).props("dense no-caps unelevated")


class Overview(View):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        with panel(classes="grow"):
            self._graph = ui.html(sanitize=False).classes("graph")
            self._graph.on("pointerdown", lambda event: visit.show("modules").pick(event.args), js_handler=_PICK_MODULE)
            with box("bar"):
                self._hosts = ui.label().classes("caption host-count").on("click", lambda: visit.show("hosts"))
                self._key = ui.label().classes("hint grow")
                self._grouping = ui.switch("Group alike modules", value=True, on_change=visit.refresh).props("dense")
                ui.label("History (UTC)").classes("hint")
                self._span = span_chooser(visit)
        with box("rates"):
            self._charts = {
                "input_bytes": RateChart("Input", "B/s"),
                "events": RateChart("Events built", "Hz"),
                "recorded_bytes": RateChart("Recorded", "B/s"),
                "losses": RateChart("Losses", "Hz", is_loss=True),
            }

    def refresh(self, snapshot: Snapshot) -> None:
        self._graph.content, self._grouping.visible = draw_graph(snapshot, bool(self._grouping.value))
        status = snapshot.status or {}
        absent = absent_hosts(status)
        self._key.text = _KEY + (_KEY_FOR_HOSTS if status.get("crossings") else "")
        self._hosts.text = f"Hosts: {count_hosts(status)}" + (f" ({name_hosts(absent)})" if absent else "")
        self._hosts.visible = bool(status.get("hosts"))
        set_tone(self._hosts, "bad" if absent else "")
        now = summarize(snapshot.status, snapshot.rates) if snapshot.status else {}
        types = {module["type"] for module in snapshot.status["modules"].values()} if snapshot.status else set()
        self._charts["events"].element.visible = "event_builder" in types
        self._charts["recorded_bytes"].element.visible = "recorder" in types
        for key, chart in self._charts.items():
            chart.show(self.desk.poller.history, key, self._span.value, now.get(key, 0))
