"""The modules' own plots, spectra among them."""

from typing import Any

from nicegui import ui

from daqling.web.page.charts import Chart, axis, line
from daqling.web.page.view import Changes, View, Visit, box, chooser, offer, panel
from daqling.web.poller import Snapshot

_MOST_POINTS = 1024


def thin_out(x: list[float], y: list[float | None]) -> list[tuple[float, float | None]]:
    """Keeps the lowest and the highest point of each stretch: a dead channel matters as much as a hot one."""
    points = list(zip(x, y, strict=True))
    if len(points) <= 2 * _MOST_POINTS:
        return points
    step = -(-len(points) // _MOST_POINTS)
    stretches = (sorted(points[at : at + step], key=lambda point: point[1] or 0) for at in range(0, len(points), step))
    return [point for each in stretches for point in sorted({each[0], each[-1]}, key=lambda point: point[0])]


class Plots(View):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self._charts: dict[str, Chart] = {}
        self._new_names, self._new_data = Changes(), Changes()
        with box("bar"):
            self._module = chooser("Module", visit.refresh)
            self._logarithmic = ui.switch("Logarithmic", on_change=visit.refresh).props("dense")
            self._note = ui.label().classes("hint")
        self._grid = box("plot-grid grow")

    def refresh(self, snapshot: Snapshot) -> None:
        found = self.desk.sampler.plots()
        offer(self._module, [name for name, plots in (found or {}).items() if plots])
        plots = (found or {}).get(self._module.value, {})
        self._note.text = (
            "Scroll over a plot to zoom." if plots else "No module has a plot yet. Hit finders and histograms do."
        )
        if self._new_names(self._module.value, list(plots)):
            self._charts = {}
            with self._grid.clear():
                for name in plots:
                    with panel(name):
                        self._charts[name] = Chart()
        if self._new_data(self._module.value, plots, self._logarithmic.value):
            for name, plot in plots.items():
                self._draw(self._charts[name], plot)

    def _draw(self, chart: Chart, plot: dict[str, Any]) -> None:
        is_logarithmic = self._logarithmic.value
        points = thin_out(plot["x"], plot["y"])
        if is_logarithmic:
            points = [(x, y if y and y > 0 else None) for x, y in points]
        chart.draw(
            axis(plot["x_label"], min="dataMin", max="dataMax"),
            axis(plot["y_label"], upright=True, type="log" if is_logarithmic else "value"),
            line(points, step="middle"),
            dataZoom=[{"type": "inside"}],
        )
