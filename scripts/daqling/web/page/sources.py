from typing import Any

from nicegui import ui

from daqling.display.phrases import with_prefix
from daqling.web.page.view import Row, Table, View, Visit, box, field, panel, set_tone
from daqling.web.poller import Snapshot

_MOST_ROWS = 200


def _row(module: str, source: str, counts: dict[str, Any], rate: float | None) -> Row:
    sent = counts["received"] - counts["duplicate"] + counts["lost"]
    return {
        "tone": "bad" if counts["lost"] else "warn" if rate == 0 else "",
        "Source": source,
        "Reader": module,
        "Rate": "" if rate is None else with_prefix(rate, "Hz"),
        "Lost share": f"{100 * counts['lost'] / sent:.3g}%" if counts["lost"] else "",
        **{key.capitalize(): f"{counts[key]:,}" for key in ("received", "lost", "duplicate", "reordered", "resyncs")},
    }


class Sources(View):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        with box("bar"):
            self._filter = field("Filter by source or reader", visit.refresh).classes("wide")
            self._summary = ui.label().classes("title")
        with panel(classes="grow"):
            numbers = ("Rate", "Received", "Lost", "Lost share", "Duplicate", "Reordered", "Resyncs")
            self._table = Table("Source", "Reader", *(f">{each}" for each in numbers), empty="No source.")

    def refresh(self, snapshot: Snapshot) -> None:
        modules = snapshot.status["modules"] if snapshot.status else {}
        is_running = snapshot.status is not None and snapshot.status["state"] == "running"
        sources = [
            (name, source, counts, snapshot.rates.sources.get((name, source)) if is_running else None)
            for name, module in modules.items()
            for source, counts in module.get("sources", {}).items()
        ]
        losing, quiet = sum(each[2]["lost"] > 0 for each in sources), sum(each[3] == 0 for each in sources)
        shown = [each for each in sources if (self._filter.value or "").casefold() in f"{each[0]} {each[1]}".casefold()]
        shown.sort(key=lambda each: (-each[2]["lost"], each[3] != 0))
        words = [
            f"{len(sources):,} source{'s' * (len(sources) != 1)}",
            f"{losing:,} with losses" if losing else "none with losses",
            f"{quiet:,} quiet just now" if quiet else "",
            f"the worst {_MOST_ROWS} are shown" if len(shown) > _MOST_ROWS else "",
        ]
        self._summary.text = ", ".join(filter(None, words))
        set_tone(self._summary, "bad" if losing else "")
        self._table.show([_row(*each) for each in shown[:_MOST_ROWS]])
