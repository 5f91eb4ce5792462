"""What the commands and the page show of a system on several hosts, which are rehearsed on loopback addresses."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from itertools import combinations, islice
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console

import daqling
from daqling import _core
from daqling.cli.live import rate_tables, screen
from daqling.graph import formats
from daqling.hosts.names import hosts_of_modules
from daqling.web.history import Rates
from daqling.web.page.live_graph import draw_graph
from daqling.web.poller import Snapshot
from harness import DAQ, DEADLINE, chain, emulator, frozen, wait_until
from staying import counter, staying
from test_graph import plan_of, random_inputs
from test_web_page import A_RATE, browsing, button, view
from web_harness import serving

HOSTS = {"near": {"address": "127.0.0.2"}, "far": {"address": "127.0.0.3"}}


def saved(folder, modules, **top):
    (folder / "lab.json").write_text(json.dumps({"hosts": HOSTS, "modules": modules, **top}, indent=1))
    return "lab.json"


def planned(folder, modules, **top):
    return json.loads(_core.Plan(folder / saved(folder, modules, **top), []).describe())


def pair(**settings):
    """From one host to the other, which the run can do without."""
    return {
        "gen": {**emulator(**settings), "host": "near"},
        "disk": {"type": "recorder", "inputs": ["gen"], "host": "far", "on_failure": "continue"},
    }


def spread_chain():
    source = emulator(format="wibeth", sources=2, rate="1kHz", tracks="200Hz")
    modules = chain(source, trigger={"min_hits": 30, "window": "65us", "before": "30us", "after": "130us"})
    return {
        name: {**module, "host": "near" if name in ("wib", "tpg", "buffer") else "far"}
        for name, module in modules.items()
    }


def rows(text):
    return [re.split(r" {2,}", line.strip()) for line in text.splitlines()]


def row(text, *start):
    (found,) = (each for each in rows(text) if each[: len(start)] == list(start))
    return found


def agent_of(daq, host):
    words = ("daqling.hosts.agent", HOSTS[host]["address"])
    (pid,) = (pid for pid, line in daq.processes().items() if all(word in " ".join(line) for word in words))
    return pid


def kill_agent(daq, host):
    """Returns once the processes that it had started have left too."""
    agent = agent_of(daq, host)
    (workspace,) = (line[4] for line in daq.processes().values() if line[3:4] == [str(agent)])
    os.kill(agent, signal.SIGKILL)
    wait_until(lambda: not any(workspace in " ".join(line) for line in daq.processes().values()) or time.sleep(0.05))


def metrics(site):
    families = text_string_to_metric_families(site.ask("GET", "/metrics").text)
    return {
        (
            sample.name.removeprefix("daqling_"),
            *(text for key, text in sorted(sample.labels.items()) if key != "system"),
        ): sample.value
        for family in families
        for sample in family.samples
    }


def test_check_shows_what_each_host_needs_and_the_links(daq):
    plan = planned(daq.folder, pair(), network={"encrypt": False, "ports": [7000, 7009], "queue": "1MiB"})
    text = daq("check", "lab.json").stdout
    assert row(text, "disk")[1] == "far"
    assert _core.format_size(plan["hosts"]["near"]["shared_bytes"]) == row(text, "near", "127.0.0.2")[-2]
    assert row(text, "gen-to-far")[1:4] == ["near", "disk", "1 MiB"]
    assert "TCP ports 7000 to 7009, and are not encrypted" in text


def test_the_host_of_each_module_follows_from_the_resolved_topology(tmp_path):
    modules = {
        "wib": {"type": "udp_reader", "host": "near", "settings": {"port": 9, "format": "wibeth"}},
        "tpg": {"type": "tpg", "inputs": ["wib"], "inline": True},
        "farm": {"type": "recorder", "inputs": ["tpg"], "replicas": 3, "host": ["far", "local"]},
        "disk": {"type": "recorder", "inputs": ["tpg"]},
    }
    plan = planned(tmp_path, modules)
    expected = {name: module["host"] for name, module in plan["modules"].items()}
    assert expected.items() <= hosts_of_modules(plan["topology"]).items()


def test_graph_groups_the_hosts_in_every_format(daq):
    saved(daq.folder, spread_chain())
    text, dot, mermaid, as_json, svg = (
        daq("graph", "lab.json", "--format", kind).stdout for kind in ("text", "dot", "mermaid", "json", "svg")
    )
    assert re.search(r"trigger +far +multiplicity_trigger", text)
    assert 'label="near"; "wib"; "tpg"; "buffer"; }' in dot
    assert re.search(r'subgraph h0 \["near"\]\n +m0\n +m1\n +m3\n +end', mermaid)
    graph = json.loads(as_json)
    assert {group["hosts"][0]: group["nodes"] for group in graph["groups"]}["far"] == ["trigger", "builder", "disk"]
    crossings = {name for edge in graph["edges"] for name in edge["crossings"]}
    assert crossings == set(json.loads(daq("check", "lab.json", "--json").stdout)["crossings"])
    assert {"near", "far", "between hosts"} <= set(ElementTree.fromstring(svg).itertext())


def test_a_frame_holds_its_own_boxes_and_meets_no_other():
    def apart(a, b):
        return abs(a.x - b.x) >= (a.width + b.width) / 2 or abs(a.y - b.y) >= (a.height + b.height) / 2

    for seed in range(20):
        plan = plan_of(random_inputs(seed))
        for index, module in enumerate(plan["modules"].values()):
            module["host"] = f"host{index % (seed + 1)}"
        graph = formats.lay_out(plan)
        assert all(apart(*two) for each in (graph.groups, graph.nodes.values()) for two in combinations(each, 2))
        for group in graph.groups:
            assert [name for name, node in graph.nodes.items() if not apart(node, group)] == group.nodes
            assert group.height / 2 - 0.2 <= group.y <= graph.height - group.height / 2 + 0.2
        for edge in graph.edges:
            for (left, y), (right, _) in zip(edge.points[1:-1:2], edge.points[2::2], strict=True):
                assert all(abs(node.y - y) > node.height / 2 for node in graph.nodes.values() if left < node.x < right)


def test_the_summary_the_logs_and_the_run_list_name_the_hosts(daq):
    summary = daq("run", saved(daq.folder, pair(count=500, size=1024, rate="max"))).stdout
    assert row(summary, "disk")[:3] == ["disk", "far", "500"]
    assert row(summary, "near", "up", "127.0.0.2")[-2:] == ["500 KiB", "0 bytes"]
    assert row(summary, "gen-to-far") == ["gen-to-far", "near", "up", "500", "500 KiB", "0"]
    for host, speakers in (("near", {"gen", "gen-to-far"}), ("far", {"disk", "gen-on-far"})):
        text = daq("logs", "runs/run000001", "--host", host).stdout
        assert set(re.findall(r"Z \w+ (\S+): ", text)) == {f"{name}@{host}" for name in speakers}
    assert "Choose from: near, far." in daq("logs", "runs/run000001", "--host", "fra", status=2).stderr
    assert re.search(r'disk\.0000\.daq \(.*on host "far"\)', daq("runs", "show", 1).stdout)


def test_a_system_without_hosts_shows_none(daq):
    with staying(daq, {"gen": emulator(), "disk": {"type": "recorder", "inputs": ["gen"]}}) as system:
        system.start()
        name = ("--name", system.address.pid)
        assert "host" not in daq("status", *name).stdout + daq("check", "lab.json").stdout
        assert not any("host" in line for line in system.logs())
        for command in ("status", "logs"):
            assert "has none" in daq(command, "--host", "near", *name, status=2).stderr


def test_status_and_the_stream_follow_a_slow_link_and_a_host_that_goes(daq):
    file = saved(daq.folder, pair(rate="max"), network={"rate_limit": "1MB/s", "queue": "64KiB"})
    with staying(daq, file, "--patience", "2min") as system, system.subscribe("state", "counters") as stream:
        name = ("--name", system.address.pid)
        system.start()
        assert next(each for each in stream if each.get("crossings", {}).get("gen-to-far", {}).get("bytes"))
        wait_until(lambda: system.status()["bottleneck"] == "gen-to-far")
        watch = subprocess.Popen([DAQ, "status", "--watch", *map(str, name)], stdout=subprocess.PIPE, text=True)
        with watch, contextlib.ExitStack() as stack:
            stack.callback(watch.terminate)
            assert any('bottleneck: the link gen-to-far, from host "near" to "far"' in line for line in watch.stdout)
            assert any(
                re.match(r"gen-to-far +near +bottleneck +[\d.]+ k?Hz +[\d.]+ [kM]B/s +#+", line)
                for line in watch.stdout
            )
        assert {line["module"] for line in system.logs(host="far")} == {"disk", "gen-on-far"}
        text = daq("status", "--host", "far", *name).stdout
        assert [each[0] for each in rows(text) if each[0] in ("gen", "disk", "near", "far")] == ["disk", "far"]

        with frozen(agent_of(daq, "far")):
            assert next(each for each in stream if each.get("hosts", {}).get("far") == "away")
            assert row(daq("status", *name).stdout, "disk")[1] == "far (away)"
        kill_agent(daq, "far")
        assert next(each for each in stream if each.get("hosts", {}).get("far") == "lost")
        wait_until(
            lambda: any("was lost" in alarm["text"] for alarm in system.status()["alarms"] if alarm["module"] == "far")
        )
        text = daq("status", *name).stdout
        assert row(text, "gen-to-far")[2] == "down"
        assert 'alarm: host "far" was lost, as its agent was killed' in text
        assert "gen-on-far:" not in text
        assert re.search(rf" {system.address.pid} .* 1 up, 1 lost", daq("systems").stdout)


def test_a_tap_on_another_host_gives_whole_events_that_are_larger_than_a_message(daq):
    modules = {
        "gen": {**emulator(sources=3, size=200_000, count=6, rate="max"), "host": "near"},
        "builder": {"type": "event_builder", "inputs": ["gen"], "host": "far", "ring": "32MiB"},
        "disk": {"type": "recorder", "inputs": ["builder"], "host": "far"},
    }
    with staying(daq, saved(daq.folder, modules)) as system, system.tap("builder") as tap:
        system.start()
        assert system.wait()["status"] == "clean"
        tapped, recorded = (
            [(event.number, [bytes(each.payload) for each in event.fragments]) for event in events]
            for events in (tap.events(0), daq.last_run().events())
        )
        assert len(tapped) == 6
        assert tapped == recorded
        assert tap.skipped == 0


def test_a_tap_follows_its_module_to_another_host_and_tells_of_a_lost_one(daq):
    modules = pair(rate="1kHz")
    with staying(daq, saved(daq.folder, modules)) as system, system.tap("gen") as tap:
        modules["gen"]["host"], modules["disk"]["host"] = "far", "near"
        saved(daq.folder, modules)
        assert "new processes" in daq("configure", "--name", system.address.pid).stdout
        system.start()
        assert len(list(islice(tap.records(DEADLINE), 3))) == 3
        assert len(daq("tap", "gen", "--count", 2, "--name", system.address.pid).stdout.splitlines()) == 2
        kill_agent(daq, "far")
        assert system.wait()["status"] == "failed"
        wait_until(lambda: not list(tap.records(0.1)) and tap.fault)
        assert '"gen" is on host "far", which was lost' in tap.fault
        with pytest.raises(daqling.Error, match="which was lost"):
            system.tap("gen")
        system.start()
        assert next(tap.records(DEADLINE))
        assert tap.fault is None


def test_a_scan_brings_up_hosts_and_notes_its_launcher(daq):
    saved(daq.folder, pair(rate="max"))
    scan = json.loads(daq("scan", "lab.json", "gen.count=10,20", "--launcher", "ssh", "--json").stdout)
    assert [step["records"] for step in scan["steps"]] == [10, 20]
    assert any('"launcher": "ssh"' in path.read_text() for path in (daq.folder / "runs").rglob("*.jsonl"))
    daq.topology({"gen": emulator()})
    assert "has none" in daq("scan", "lab.json", "gen.count=10", "--launcher", "ssh", status=2).stderr


def large_system(folder):
    """The plan of 150 hosts that send to one, and a status in which one is lost and none reaches the store."""
    hosts = {f"readout{n}": {"ssh": f"readout{n}.invalid"} for n in range(150)} | {"store": {"ssh": "store.invalid"}}
    modules = {f"gen{n}": {**emulator(source_offset=n), "host": f"readout{n}"} for n in range(150)}
    modules["disk"] = {"type": "recorder", "inputs": list(modules), "host": "store"}
    plan = planned(folder, modules, hosts=hosts)
    counters = dict.fromkeys(("records_in", "records_out", "bytes_in", "bytes_out", "cpu_seconds"), 0)
    counts = {"sent": 0, "received": 0, "bytes": 0, "queued": 0, "resent_batches": 2}
    alarms = [(name, "link down", 'does not reach host "store"') for name in plan["crossings"]]
    alarms.append(("readout77", "absent host", 'host "readout77" was lost, as it burnt'))
    status = {
        "name": "lab",
        "state": "running",
        "run": 1,
        "busy": None,
        "stopping": False,
        "runs_left": 0,
        "limits": dict.fromkeys(("duration", "events", "bytes")),
        "progress": {},
        "bottleneck": "gen5-on-store",
        "modules": {name: {**each, "state": "running", "counters": counters} for name, each in plan["modules"].items()},
        "hosts": {name: {"state": "lost" if name == "readout77" else "up", "address": "192.0.2.1"} for name in hosts},
        "crossings": {name: crossing | counts for name, crossing in plan["crossings"].items()},
        "links": [{"from": f"gen{n}", "to": "disk", "sampling": False, "fill": 0} for n in range(150)],
        "alarms": [{"module": module, "name": name, "text": text, "active": True} for module, name, text in alarms],
    }
    return plan, status


def test_150_hosts_fit_a_screen_and_the_one_at_fault_is_named(daq):
    plan, status = large_system(daq.folder)
    for command in ("check", "graph"):
        text = daq(command, "lab.json").stdout
        assert "150 hosts" in text
        assert len(text.splitlines()) < 24
    console = Console(width=100)
    with console.capture() as capture:
        console.print(screen(status, rate_tables(status, status, 1)))
    text = capture.get()
    assert len(text.splitlines()) < 24
    assert row(text, "gen* x150")[1] == "150 hosts (1 lost)"
    assert row(text, "readout77", "lost")
    assert row(text, "readout* x149", "up")
    assert row(text, "gen*-to-store x150", "readout*", "down")[-1] == "300"
    assert 'the link gen5-to-store, from host "readout5"' in text
    assert 'alarm: gen0-to-store and 149 more links: does not reach host "store"' in text
    drawing = ElementTree.fromstring(draw_graph(Snapshot(status, plan, Rates()), True)[0])
    assert [each.get("data-module") for each in drawing.iterfind(".//*[@class='cell bad']")] == ["gen77"]
    assert {"readout77: LOST", "150 DOWN"} <= set(drawing.itertext())


def test_the_page_and_the_metrics_show_hosts_and_the_editor_moves_a_module(daq):
    file = saved(daq.folder, spread_chain(), network={"queue": "2MiB"})
    with staying(daq, file) as system, serving(daq, system.address.name) as site, browsing(site) as open_page:
        system.start()
        page = open_page(site.operator)
        expect(page.locator(".graph .host text")).to_have_text(["near", "far"])
        expect(page.locator(".graph .link.crossing")).to_have_count(4)
        expect(page.locator(".host-count")).to_have_text("Hosts: 2 up")
        link = view(page, "Hosts").get_by_role("row").filter(has_text="tpg-to-far")
        expect(link.get_by_role("cell").nth(5)).to_have_text(A_RATE)
        expect(view(page, "Events")).to_contain_text(re.compile(r"Event \d+.*[1-9][\d,]* sampled hits", re.DOTALL))
        assert counter(system, "builder", "events") > 0
        found = metrics(site)
        assert found["host_state", "far", "up"] == found["module_host", "near", "tpg"] == 1
        assert found["crossing_bytes_total", "tpg", "near", "far"] > 0

        system.stop()
        before = json.loads((daq.folder / file).read_text())
        editor = view(page, "Topology")
        editor.get_by_role("cell", name="disk", exact=True).click()
        expect(editor.get_by_label("host", exact=True)).to_have_value("far")
        editor.get_by_label("host", exact=True).fill("near")
        expect(editor).to_contain_text("Valid, not saved.")
        button(page, "Save and apply").click()
        expect(editor).to_contain_text("Valid, and applied.")
        before["modules"]["disk"]["host"] = "near"
        assert json.loads((daq.folder / file).read_text()) == before
        assert system.status()["modules"]["disk"]["host"] == "near"

        kill_agent(daq, "far")
        expect(view(page, "Overview").locator(".host.bad text")).to_have_text("far: LOST")
        expect(view(page, "Hosts")).to_contain_text("Lost, as its agent was killed")
