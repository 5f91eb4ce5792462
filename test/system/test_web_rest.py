"""The REST interface, and what guards it and the page."""

import json
import os
import socket
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from harness import DEADLINE, emulator, recording, wait_until
from web_harness import Site, own_name, serving, system_up

COUNTERS = recording(emulator(sources=2, rate="200Hz"))


def metrics_of(site):
    families = text_string_to_metric_families(site.ask("GET", "/metrics", token="watcher").text)
    return {
        (sample.name, *(label for key, label in sorted(sample.labels.items()) if key != "system")): sample.value
        for family in families
        for sample in family.samples
    }


def opens_websocket(site, headers, host="127.0.0.1"):
    url = f"ws://{host}:{site.port}/_nicegui_ws/socket.io/?EIO=4&transport=websocket"
    with socket.create_connection(("127.0.0.1", site.port)) as loopback:
        try:
            with connect(url, sock=loopback, additional_headers=headers, open_timeout=DEADLINE) as websocket:
                return websocket.recv(DEADLINE).startswith("0")
        except InvalidStatus:
            return False


def test_only_those_with_a_token_get_in_and_no_other_site_does(daq):
    name = own_name()
    daq.topology(COUNTERS)
    with serving(daq, name) as site, system_up(daq, name) as system:
        site.until("/api/status")
        paths = site("GET", "/api/openapi.json", token="watcher")["paths"]
        requests = [
            (method.upper(), path.replace("{", "").replace("}", "")) for path in paths for method in paths[path]
        ]
        assert ("POST", "/api/start") in requests
        for method, path in [*requests, ("GET", "/"), ("GET", "/api/docs"), ("GET", "/api/openapi.json")]:
            for token in (None, "wrong", site.operator[:-1], "é"):
                assert site.ask(method, path, token=token).status == 401, path
            if method != "GET":
                assert site.ask(method, path, token="watcher").status == 403, path
        assert site.ask("GET", "/?token=wrong", token=None).status == 401

        login = site.ask("GET", f"/?view=logs&token={site.operator}", token=None)
        assert (login.status, login.headers["Location"]) == (303, "/?view=logs")
        cookie, *attributes = login.headers["Set-Cookie"].split("; ")
        assert {"HttpOnly", "SameSite=lax"} <= set(attributes)
        assert site.operator not in cookie
        own, foreign = {"Cookie": cookie, "Origin": site.origin}, f"http://127.0.0.1:{int(site.port) - 1}"
        rebound = {"Host": f"other.invalid:{site.port}", "Origin": f"http://other.invalid:{site.port}"}
        for headers in (own | {"Origin": foreign}, own | {"Origin": "null"}, own | rebound, {"Cookie": cookie}):
            site("POST", "/api/start", token=None, headers=headers, status=403)
        site("GET", "/api/status", token=None, headers={"Cookie": cookie, "Sec-Fetch-Site": "same-site"}, status=403)
        site("GET", "/api/status", token=None, headers={"Cookie": cookie + "0"}, status=401)
        assert opens_websocket(site, own)
        assert not opens_websocket(site, {"Origin": site.origin})
        assert not opens_websocket(site, own | {"Origin": foreign})
        assert not opens_websocket(site, own | {"Origin": rebound["Origin"]}, "other.invalid")
        page = site.ask("GET", "/", token=None, headers={"Cookie": cookie})
        assert (page.status, page.headers["X-Frame-Options"]) == (200, "DENY")
        assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
        assert system.status()["run"] is None
        assert site("POST", "/api/start", token=None, headers=own) == {"run": 1}


def test_a_script_drives_a_system_that_comes_and_goes(daq):
    name, ada, bob = own_name(), {"X-Operator": "Ada"}, {"X-Operator": "Bob"}
    modules = recording(emulator(sources=2, rate="200Hz", faults={"drop": [3]}), mode="on_command")
    daq.topology(modules)
    with serving(daq, name) as site:
        site("GET", "/api/status", status=503)
        site("POST", "/api/start", status=503)
        assert metrics_of(site) == {("daqling_up",): 0}
        with system_up(daq, name):
            site.until("/api/status")
            site("POST", "/api/pause", status=409)
            assert "soon" in site("POST", "/api/start", {"duration": "soon"}, status=422)["detail"]
            site("POST", "/api/start", {"duraton": 1}, status=422)

            assert site("POST", "/api/control", headers=ada) == {"holder": "Ada"}
            for method, path in (("POST", "/api/start"), ("POST", "/api/control"), ("DELETE", "/api/control")):
                assert "Ada holds control" in site(method, path, headers=bob, status=423)["detail"]
            assert site("POST", "/api/start", {"comment": "first light"}, headers=ada) == {"run": 1}
            assert site("GET", "/api/status", token="watcher")["state"] == "running"
            site("POST", "/api/control", {"take_over": True}, headers=bob)
            site("POST", "/api/stop", headers=ada, status=423)
            site("DELETE", "/api/control", headers=bob)
            site.until("/api/logs?contains=Bob+took+over+control+from+Ada")
            site.until("/api/logs?contains=Ada:+start")

            assert site("POST", "/api/modules/disk/commands/record", {"duration": "10ms"})["answer"]
            site("POST", "/api/modules/disk/commands/recrod", status=422)
            assert "sequence" in site.until("/api/modules/gen/sample")["dump"]
            site.until("/api/history?rate=gen.records_out", lambda points: any(rate for _, rate in points))
            site.until("/api/status", lambda status: status["modules"]["gen"]["losses"].get("lost") == 2)
            report = site("POST", "/api/stop")
            metrics = {}
            wait_until(lambda: metrics.update(metrics_of(site)) or metrics["daqling_up",])
            assert metrics["daqling_state", "ready"] == metrics["daqling_verdict", "lossy"] == 1
            assert metrics["daqling_source_lost_packets", "gen", "1"] == 1
            written = report["modules"]["gen"]["counters"]["records_out"]
            assert metrics["daqling_module_records_out_total", "gen"] == written > 0

            opened = site("GET", "/api/topology")
            wrong, right = (opened["text"].replace('"rate"', key) for key in ('"rat"', '"seed": 7, "rate"'))
            (fault,) = site("POST", "/api/topology/check", {"text": wrong})["faults"]
            assert fault == daq_check(daq, wrong)
            site("PUT", "/api/topology", {"text": wrong, "version": opened["version"]}, status=422)
            site("PUT", "/api/topology", {"text": right, "version": opened["version"], "file": "x"}, status=422)
            site("PUT", "/api/topology", {"text": right, "version": opened["version"]})
            site("PUT", "/api/topology", {"text": opened["text"], "version": opened["version"]}, status=409)
            assert (daq.folder / "lab.json").read_text() == right
            site("POST", "/api/configure")
            assert site("POST", "/api/start") == {"run": 2}
            site("POST", "/api/down")
        site("GET", "/api/status", status=503)
        site("POST", "/api/runs/1/comments", {"text": "two lost"}, headers=ada)
        site("PUT", "/api/runs/1/tags/bad")
        first = site("GET", "/api/runs")[1]
        assert [(each["author"], each["text"]) for each in first["comments"]] == [
            ("Ada", "first light"),
            ("Ada", "two lost"),
        ]
        assert first["tags"] == ["bad"]
        assert site("GET", "/api/runs/1/report") == report
        assert [(each["path"], each["after"]) for each in site("GET", "/api/runs/1/diff/2")] == [("gen.seed", 7)]
        site("GET", "/api/runs/9", status=404)
        with system_up(daq, name):
            site.until("/api/status")
            assert site("POST", "/api/start") == {"run": 3}


def daq_check(daq, text):
    """What the command says of a file of the same name."""
    folder = daq.folder / "copy"
    folder.mkdir()
    (folder / "lab.json").write_text(text)
    return daq("check", "copy/lab.json", status=2).stderr.strip().removeprefix("copy/")


def test_daq_run_serves_its_page_at_a_low_priority_and_takes_it_along(daq, monkeypatch):
    monkeypatch.setenv("DAQLING_WEB_NICE", "1")
    monkeypatch.setenv("DAQLING_WEB_WATCH_TOKEN", "a-token-for-prometheus")
    process = daq.start(COUNTERS, "--web-address", "127.0.0.2", "--web-port", "0")
    site = Site(process, "127.0.0.2")
    assert int(site.port) not in range(8470, 8570)
    assert site.watcher == "a-token-for-prometheus"
    assert site.until("/api/status")["pid"] == process.pid
    (server,) = (pid for pid, words in daq.processes().items() if "daqling.web" in words)
    assert os.getpriority(os.PRIO_PROCESS, server) == max(1, os.getpriority(os.PRIO_PROCESS, 0))
    process.terminate()
    assert process.wait(DEADLINE) == 0


@pytest.mark.parametrize("victim", ["server", "controller"])
def test_the_server_of_daq_run_harms_no_run_and_outlives_none(daq, victim):
    process = daq.start(COUNTERS, "--web")
    (server,) = (pid for pid, words in daq.processes().items() if "daqling.web" in words)
    if victim == "server":
        os.kill(server, 9)
        process.terminate()
        assert process.wait(DEADLINE) == 0
    else:
        process.kill()
        wait_until(lambda: not daq.processes())


def test_a_bad_token_or_a_taken_port_is_refused(daq, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in daq("web", "--name", own_name(), "--port", port, status=1).stderr
        assert f"port {port}" in daq("run", daq.topology(COUNTERS), "--web-port", port, status=1).stderr
    assert not (daq.folder / "runs").exists()
    monkeypatch.setenv("DAQLING_WEB_TOKEN", "1234")
    assert "at least 16" in daq("web", "--name", own_name(), status=2).stderr


def test_no_command_loads_the_servers_libraries():
    code = "import json, sys, daqling.cli as cli; cli._make_app(cli._COMMANDS); print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
    assert "daqling.cli.web" in loaded
    assert {"nicegui", "fastapi", "starlette", "uvicorn", "websockets"}.isdisjoint(loaded)


def test_bench_measures_what_open_pages_cost(daq, monkeypatch):
    monkeypatch.setenv("DAQLING_WEB_NICE", "0")
    cost, note = json.loads(daq("bench", "page", "--quick", "--json").stdout)
    assert cost["limit"] == 2
    assert "of a core" in note["note"]
