"""ECharts' options. Their greys suit both themes. Points are tuples, which NiceGUI passes on without watching them."""

import time
from collections.abc import Sequence
from typing import Any

from nicegui import ui

from daqling.display.phrases import with_prefix
from daqling.web.history import History
from daqling.web.page.view import Changes, box, panel, set_tone

Options = dict[str, Any]
BLUE, RED = "#3b82e0", "#e5484d"
GREY = "#7d8794"
_LEAST_SECONDS = 120
_FAINT = "rgba(125, 135, 148, 0.22)"


def axis(name: str = "", *, upright: bool = False, **more: Any) -> Options:
    return {
        "type": "value",
        "name": name,
        "nameLocation": "middle",
        "nameGap": 46 if upright else 24,
        "nameMoveOverlap": False,
        "nameTextStyle": {"color": GREY},
        "axisLabel": {"color": GREY, "hideOverlap": True, ":formatter": "daq.brief"},
        "axisLine": {"lineStyle": {"color": GREY}, "onZero": False},
        "splitLine": {"lineStyle": {"color": _FAINT}},
        **more,
    }


def line(points: Sequence[tuple[float, float | None]], colour: str = BLUE, **more: Any) -> Options:
    style = {"color": colour, "lineStyle": {"width": 1.5}, "showSymbol": len(points) < 3}
    return {"type": "line", "data": tuple(points), **style, **more}


class Chart:
    def __init__(self, margins: tuple[int, int, int, int] = (12, 30, 40, 64)) -> None:
        """The margins are those around the plot itself, in pixels, clockwise from the top."""
        self._grid = {**dict(zip(("top", "right", "bottom", "left"), margins, strict=True)), "outerBoundsMode": "none"}
        with box("chart") as self.element:
            with box("backdrop").style("inset: " + " ".join(f"{each}px" for each in margins)):
                self._image = ui.element("img")
            self._chart = ui.echart({})
        self._image.visible = False

    def draw(self, x: Options, y: Options, *series: Options, image: str | None = None, **more: Any) -> None:
        """An image lies behind the plot, and fills it."""
        # As rich text, a tooltip is drawn on the canvas: no name in it can become markup.
        tooltip = {"show": image is None, "trigger": "axis", "renderMode": "richText", ":valueFormatter": "daq.brief"}
        common = {
            "animation": False,
            "useUTC": True,
            "textStyle": {"fontFamily": "Roboto, sans-serif"},
            "grid": self._grid,
            "tooltip": tooltip,
        }
        self._chart.props["options"] = {**common, "xAxis": x, "yAxis": y, "series": list(series), **more}
        self._image.visible = image is not None
        if image:
            self._image.props["src"] = image


class RateChart:
    """A rate now, in large figures, and its past."""

    def __init__(self, title: str, unit: str, *, is_loss: bool = False) -> None:
        self._unit = unit
        self._is_loss = is_loss
        self._changes = Changes()
        with panel(classes="rate") as self.element:
            with box("bar"):
                ui.label(title).classes("caption")
                self._now = ui.label().classes("figure")
            self._chart = Chart((8, 18, 20, 44))

    def show(self, history: History, key: str, span: int, rate: float) -> None:
        self._now.text = with_prefix(rate, self._unit)
        set_tone(self._now, "bad" if self._is_loss and rate else "")
        now = time.time()
        points = [(round(1000 * at), value and float(f"{value:.4g}")) for at, value in history.series(key, span, now)]
        if self._changes(key, span, points[-1:]):
            start = min(points[0][0] if points else 1000 * now, 1000 * (now - _LEAST_SECONDS))
            labels = {"color": GREY, "hideOverlap": True, "formatter": "{HH}:{mm}"}
            x = axis(type="time", min=start, max=1000 * now, axisLabel=labels, minInterval=60_000)
            is_flat = not any(value for _, value in points)
            y = axis(min=0, max=1 if is_flat else None, splitNumber=2)
            colour = RED if self._is_loss else BLUE
            self._chart.draw({**x, "splitNumber": 4}, y, line(points, colour, areaStyle={"opacity": 0.12}))
