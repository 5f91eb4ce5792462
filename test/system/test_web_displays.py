"""What the page's displays are made from, without a browser."""

import base64
import io
import json
import threading
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from daqling import HIT_DTYPE, _core
from daqling.web import sampler
from daqling.web.history import History, Rates
from daqling.web.page.live_graph import draw_graph
from daqling.web.pictures import HitTally
from daqling.web.poller import Snapshot
from harness import DEADLINE, emulator, wait_until


def test_a_long_history_holds_means_and_shows_a_time_without_answers():
    history = History()
    for second in [*range(1, 101), *range(201, 221)]:
        history.add(second, 1, {"events": 22.0 * (second % 11 == 0)})
    recent = history.series("events", 300, 220)
    assert [time for time, rate in recent if rate is None] == [101]
    assert [rate for time, rate in history.series("events", 3600, 220) if time < 100] == [2] * 9


def test_sampling_ends_when_nobody_looks(monkeypatch):
    monkeypatch.setattr(sampler, "_LEASE_SECONDS", 0.2)
    monkeypatch.setattr(sampler, "_SHORTEST_REST", 0.01)
    threads = set()

    def plots():
        threads.add(threading.current_thread())
        return {"tpg": {}}

    shared = sampler.Sampler(SimpleNamespace(client=lambda: SimpleNamespace(plots=plots)))
    wait_until(lambda: shared.plots() == {"tpg": {}})
    for thread in threads.copy():
        thread.join(DEADLINE)
        assert not thread.is_alive()


def test_the_hit_map_has_each_hit_in_its_place_and_a_row_for_a_dead_source():
    hits = np.zeros(3, HIT_DTYPE)
    hits["source"], hits["channel"], hits["adc_peak"] = [7, 7, 9], [5, 5, 63], [100, 100, 300]
    tally = HitTally(1)
    tally.add(hits, {"groups": [{"format": {"name": "wib2"}, "sources": [7, 8, 9]}]})
    picture = tally.picture()
    assert (picture.sources, picture.channels, picture.most) == ([7, 8, 9], 256, 2)
    assert [point for point in picture.spectrum if point[1]] == [(102, 2), (302, 1)]
    image = Image.open(io.BytesIO(base64.b64decode(picture.image.partition(",")[2]))).convert("RGBA")
    assert np.argwhere(np.array(image)[::-1, :, 3]).tolist() == [[0, 5], [2, 63]]


def test_a_large_graph_groups_alike_modules_and_still_shows_the_one_at_fault(tmp_path):
    modules = {f"gen{n}": emulator(source_offset=n) for n in range(20)}
    modules |= {f"disk{n}": {"type": "recorder", "inputs": [f"gen{n}"]} for n in range(20)}
    (tmp_path / "lab.json").write_text(json.dumps({"modules": modules}))
    plan = json.loads(_core.Plan(tmp_path / "lab.json", []).describe())
    links = [{"from": f"gen{n}", "to": f"disk{n}", "sampling": False, "fill": 0.9 * (n == 3)} for n in range(20)]
    states = {name: {"state": "error" if name == "gen7" else "running"} for name in modules}
    status = {"state": "running", "modules": states, "links": links, "alarms": [], "bottleneck": "disk3"}
    rates = Rates({name: {"records_out": 100} for name in modules}, {(each["from"], each["to"]): 100 for each in links})
    grouped, whole = (
        ElementTree.fromstring(draw_graph(Snapshot(status, plan, rates), may_group)[0]) for may_group in (True, False)
    )
    assert [each.get("data-module") for each in grouped.iterfind(".//*[@class='cell bad']")] == ["gen7"]
    assert [each.text for each in grouped.iterfind("*[@class='reading warn']/text")] == ["2 kHz · 90%"]
    assert len(whole.findall("*[@data-module]")) == 40
    for drawing in (grouped, whole):
        assert "BOTTLENECK" in drawing.find("*[@data-module='disk3']").itertext()
