"""The event display, the hit map and the hits' spectrum."""

import time
from collections.abc import Sequence
from typing import Any

from nicegui import ui

from daqling.web.page.charts import BLUE, GREY, Chart, Options, axis, line
from daqling.web.page.view import Changes, View, Visit, box, chooser, offer, panel, set_tone
from daqling.web.pictures import HIT_COLOURS, WAVEFORM_COLOURS, HitMap, Sample
from daqling.web.poller import Snapshot

_MARGINS = (8, 12, 40, 76)
_SHOWN_FIRST = ("events", "fragments", "answers", "decisions")
_NO_LINES = {"show": False}


def _source_axis(sources: list[int], name: str) -> Options:
    labels = {"color": GREY, ":formatter": "String"}
    return axis(name, type="category", data=tuple(map(str, sources)), axisLabel=labels, nameGap=60)


class _Scale:
    def __init__(self, colours: Sequence[str]) -> None:
        with box("bar scale") as self.element:
            self._low = ui.label()
            box("colours").style(f"background: linear-gradient(to right, {', '.join(colours)})")
            self._high = ui.label()

    def show(self, low: str, high: str) -> None:
        self._low.text, self._high.text = low, high


class Events(View):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self._new_sample, self._new_hits = Changes(), Changes()
        self._shown: Sample | None = None
        with panel(classes="grow"):
            with box("bar"):
                self._module = chooser("Output of", visit.refresh)
                with box("grow"):
                    self._title = ui.label().classes("title")
                    self._age = ui.label().classes("hint")
                self._hold = ui.switch("Hold", on_change=visit.refresh).props("dense")
            with box("stack grow") as self._waveforms:
                self._adc_scale = _Scale(WAVEFORM_COLOURS)
                self._image = Chart(_MARGINS)
                self._trace_title = ui.label().classes("caption")
                self._trace = Chart((8, 12, 22, 76))
                self._trace.element.classes("low")
            with box("stack grow") as self._raw:
                self._sizes = Chart(_MARGINS)
                self._dump = ui.label().classes("code")
        with box("side") as self._side:
            with panel(classes="grow"):
                with box("bar"):
                    self._hit_title = ui.label().classes("caption grow")
                    self._hit_scale = _Scale(HIT_COLOURS)
                self._map = Chart(_MARGINS)
            with panel("Spectrum of the sampled hits", "grow"):
                self._spectrum = Chart(_MARGINS)

    def refresh(self, snapshot: Snapshot) -> None:
        modules = snapshot.plan["modules"] if snapshot.plan else {}
        offer(self._module, [name for kind in _SHOWN_FIRST for name, each in modules.items() if each["output"] == kind])
        if not self._hold.value:
            self._shown = self.desk.sampler.sample(self._module.value) if self._module.value else None
        sample = self._shown
        if sample:
            self._age.text = f"Run {sample.run}, sampled {time.time() - sample.time:.0f} s ago"
        else:
            self._title.text = "Waiting for data" if snapshot.in_run else "Start a run to see its data"
            self._age.text = self.desk.sampler.fault(self._module.value)
        if self._new_sample(sample):
            self._show_sample(sample)
        self._side.visible = any(module["output"] == "hits" for module in modules.values())
        if self._side.visible and self._new_hits(hits := self.desk.sampler.hit_map()):
            self._show_hits(hits)

    def _show_sample(self, sample: Sample | None) -> None:
        self._waveforms.visible = bool(sample and sample.waveforms)
        self._raw.visible = bool(sample and not sample.waveforms)
        set_tone(self._title, "bad" if sample and not sample.is_whole else "")
        if sample is None:
            return
        self._title.text = sample.title
        if sample.waveforms:
            self._show_waveforms(sample.waveforms)
            return
        sources = _source_axis([source for source, _ in sample.bytes_by_source], "source") | {"nameGap": 24}
        sizes = tuple(size for _, size in sample.bytes_by_source)
        bars = {"type": "bar", "data": sizes, "color": BLUE, "barMaxWidth": 60}
        self._sizes.draw(sources, axis("bytes", upright=True), bars)
        self._dump.text = sample.dump

    def _show_waveforms(self, picture: dict[str, Any]) -> None:
        start, end, sources = picture["start_us"], picture["end_us"], picture["sources"]
        name = "time from the event's own (µs)" + (", its start only" if picture["is_shortened"] else "")
        times = axis(min=start, max=end, splitLine=_NO_LINES)
        times["axisLabel"] |= {"showMinLabel": False, "showMaxLabel": False}
        rows = _source_axis(sources, f"source ({picture['channels']} channels each)")
        rows["splitLine"]["show"] = True
        hits = {"type": "scatter", "data": tuple(picture["hits"]), "symbolSize": 3, "color": "#000", "yAxisIndex": 1}
        self._image.draw(
            times | {"name": name},
            rows,
            hits,
            image=picture["image"],
            yAxis=[rows, axis(min=0, max=len(sources), show=False)],
        )
        self._adc_scale.show(f"-{picture['reach']}", f"+{picture['reach']} ADC counts from the channel's median")
        step = (end - start) / len(picture["trace"])
        trace = [(round(start + (index + 0.5) * step, 2), adc) for index, adc in enumerate(picture["trace"])]
        self._trace_title.text = f"Largest pulse: {picture['trace_of']}"
        self._trace.draw(times, axis("ADC counts", upright=True, splitNumber=2), line(trace))

    def _show_hits(self, hits: HitMap | None) -> None:
        self._hit_title.text = f"Run {hits.run}: {hits.hits:,} sampled hits" if hits else "Hit map: no hit yet"
        for element in (self._hit_scale.element, self._map.element, self._spectrum.element):
            element.visible = hits is not None
        if hits:
            self._hit_scale.show("1", f"{hits.most:,}")
            channels = axis(
                "channel of the source", min=0, max=hits.channels, interval=hits.channels // 8, splitLine=_NO_LINES
            )
            self._map.draw(channels, _source_axis(hits.sources, "source"), image=hits.image)
            histogram = line(hits.spectrum, step="middle", areaStyle={"opacity": 0.15})
            self._spectrum.draw(axis("peak (ADC counts)"), axis("hits", upright=True, minInterval=1), histogram)
