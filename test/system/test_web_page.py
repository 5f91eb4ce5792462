"""The page, in Chromium, on a real system."""

import contextlib
import json
import os
import re
import shutil
import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import DEADLINE, chain, emulator, recording
from web_harness import own_name, serving, system_up

MARKUP = "<img src=x onerror=hacked=1></title></script>{{7*7}}${hacked=1}`"
A_RATE = re.compile(r"^[1-9][\d.]* [kMG]?(Hz|B/s)")
expect.set_options(timeout=1000 * DEADLINE)


@contextlib.contextmanager
def browsing(site):
    """Gives a function that opens a page in a browser profile of its own. No page may fail or ask another host."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium: apt-get install chromium")
    faults = []

    def open_page(token, path="/"):
        page = browser.new_context(viewport={"width": 1366, "height": 768}, reduced_motion="reduce").new_page()
        page.set_default_timeout(1000 * DEADLINE)
        page.on("pageerror", faults.append)
        page.on("request", lambda each: each.url.startswith((site.origin + "/", "data:")) or faults.append(each.url))
        page.on("console", lambda each: "Content Security Policy" in each.text and faults.append(each.text))
        page.goto(f"{site.origin}{path}?token={token}")
        if path == "/":
            page.wait_for_url("**/?view=overview")  # The first heartbeat has come.
        return page

    with sync_playwright() as playwright:
        # No name resolves, so neither the page nor Chromium itself reaches beyond loopback.
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        # Its helpers may take a moment longer to end than it does, and are not what the `daq` fixture looks for.
        environment = {key: value for key, value in os.environ.items() if key != "DAQLING_TEST"}
        browser = playwright.chromium.launch(
            executable_path=chromium, args=arguments, env=environment, timeout=1000 * DEADLINE
        )
        yield open_page
        browser.close()
    assert faults == []


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def view(page, name):
    page.get_by_role("tab", name=name).click()
    shown = page.locator(f".view.{name.lower()}")
    expect(shown).to_be_visible()
    return shown


def take_control(page, how, name):
    button(page, how).click()
    page.get_by_label("Your name").fill(name)
    button(page, "Confirm").click()
    expect(page.locator(".holder")).to_have_text("You hold control")


def test_a_shift_starts_a_run_sees_it_fail_changes_a_setting_and_runs_again(daq):
    name = own_name()
    modules = chain(emulator(format="wibeth", sources=2, rate="500Hz", tracks="300Hz"), trigger={"min_hits": 10})
    text = "// Keep this.\n" + json.dumps({"modules": modules}, indent=1)
    (daq.folder / "lab.json").write_text(text)
    with serving(daq, name) as site, system_up(daq, name) as system, browsing(site) as open_page:
        page = open_page(site.operator)
        state, verdict = page.locator(".lamp.state"), page.locator(".lamp.verdict")
        button(page, "Start").click()
        expect(state).to_have_text("RUNNING")
        expect(verdict).to_have_text("DATA CLEAN")
        expect(page.locator(".graph .module")).to_have_count(6)
        expect(page.locator(".graph .reading text")).to_have_count(8)
        expect(page.locator(".graph .reading", has_text="wib to tpg").locator("text")).to_have_text(A_RATE)
        expect(page.locator(".rate", has_text="Input").locator(".figure")).to_have_text(A_RATE)
        expect(view(page, "Sources")).to_contain_text("2 sources, none with losses")
        events = view(page, "Events")
        expect(events).to_contain_text(re.compile(r"Event \d+: complete"))
        expect(events).to_contain_text(re.compile(r"\d sampled hits"))
        expect(events.locator(".backdrop img[src^='data:image/png']:visible")).to_have_count(2)
        expect(view(page, "Plots")).to_contain_text("pedestal")

        page.locator(".sound").click()
        os.kill(system.status()["modules"]["tpg"]["pid"], signal.SIGKILL)
        expect(page.locator(".news:not(.offline-news)")).to_contain_text(re.compile("ALARM.*tpg"))
        expect(page).to_have_title(re.compile("^ALARM"))
        expect(verdict).to_have_text("RUN FAILED")
        expect(page.locator("html")).to_have_attribute("data-sound", "ringing")
        expect(view(page, "Alarms").get_by_role("row", name="ACTIVE tpg").first).to_be_visible()
        system.wait()

        editor = view(page, "Topology")
        editor.get_by_role("cell", name="tpg").first.click()
        editor.get_by_label("threshold", exact=True).fill("high")
        expect(editor.locator(".faults")).to_contain_text(re.compile(r'lab\.json:\d+: module "tpg".*"high"'))
        expect(button(page, "Save and apply")).to_be_disabled()
        editor.get_by_label("threshold", exact=True).fill("41")
        button(page, "Save and apply").click()
        expect(editor.locator(".title").first).to_have_text("Valid, and applied.")
        assert (daq.folder / "lab.json").read_text() == text.replace('"threshold": 30', '"threshold": 41')
        button(page, "Start").click()
        expect(verdict).to_have_text("DATA CLEAN")
        expect(view(page, "Runs")).to_contain_text("tpg.threshold: 30 → 41")

        page.context.close()
        assert (system.status()["state"], system.status()["run"]) == ("running", 2)
        assert system.stop()["status"] == "clean"


def test_one_holds_control_text_stays_text_and_a_page_without_news_looks_stale(daq):
    name = own_name() + MARKUP
    daq.topology(recording(emulator(rate="100Hz"), mode="on_command"))
    with serving(daq, name) as site, system_up(daq, name) as system, browsing(site) as open_page:
        system.start(comment=MARKUP, tags=[MARKUP])
        system.log(MARKUP)
        page, watcher = open_page(site.operator), open_page(site.watcher)
        expect(watcher.locator(".lamp.state")).to_have_text("RUNNING")
        expect(button(watcher, "Stop")).to_be_disabled()
        expect(button(watcher, "Take control")).to_have_count(0)
        rate = view(watcher, "Topology").get_by_label("rate", exact=True)
        expect(rate).not_to_be_editable()
        rate.evaluate("field => field.readOnly = false")
        rate.fill('{"$ref": "other.json"}')
        expect(watcher.get_by_text("This token is for watching only.")).to_be_visible()

        site("POST", "/api/control", headers={"X-Operator": "a night script"})
        expect(button(page, "Stop")).to_be_disabled()
        take_control(page, "Take over", MARKUP[:50])
        expect(watcher.locator(".holder")).to_contain_text(MARKUP[:50])
        watcher.context.close()
        site("POST", "/api/stop", headers={"X-Operator": "a night script"}, status=423)

        logs = view(page, "Logs")
        expect(logs).to_contain_text(MARKUP)
        logs.get_by_label("Filter").fill("took over")
        expect(logs.locator("tbody tr")).to_have_text([re.compile("took over control from a night script")])
        expect(view(page, "Runs").locator(".prose")).to_have_text(MARKUP)
        expect(page.locator(".identity .name").first).to_have_text(name)
        modules = view(page, "Modules")
        modules.get_by_role("cell", name="disk").click()
        modules.get_by_label("duration").fill("10ms")
        button(page, "Send to disk").first.click()
        expect(modules.locator(".answer").first).not_to_be_empty()
        assert page.evaluate("[window.hacked, document.querySelector('img[src=x]')]") == [None, None]

        document = page.locator("html")
        with stopped(system.address.pid):
            expect(page.get_by_text("NO ANSWER from the system")).to_be_visible()
            expect(document).to_have_class(re.compile("stale"))
        expect(document).not_to_have_class(re.compile("stale"))
        button(page, "Stop").click()
        button(page, "Stop the run").click()
        expect(page.locator(".lamp.state")).to_have_text("READY")

        docs = open_page(site.watcher, "/api/docs")
        expect(docs.get_by_text("/api/start").first).to_be_visible()
        docs.context.close()

        with stopped(site.process.pid):
            expect(page.get_by_text("NO CONNECTION to the server")).to_be_visible()
            expect(page).to_have_title(re.compile("^NO CONNECTION"))
        expect(document).not_to_have_class(re.compile("stale"))

        page.route_web_socket("**", lambda _: None)  # As behind a proxy that does not pass websockets on.
        page.route("**/_nicegui_ws/**", lambda request: request.abort())
        page.reload()
        expect(page.locator(".lamp.state")).to_have_text("READY")
        expect(page.get_by_text("NO CONNECTION to the server")).to_be_visible()


def test_an_experiments_own_module_shows_its_settings_counters_plots_and_commands(daq):
    name = own_name()
    daq("new", "lab", "--python")
    with (
        serving(daq, name) as site,
        system_up(daq, name, "lab/lab.json") as system,
        browsing(site) as open_page,
    ):
        system.configure(["pulser.count=null", "pulser.period=10ms"])
        system.start()
        page = open_page(site.operator)
        assert {"pulser", "threshold"} < {each["name"] for each in site("GET", "/api/types")}
        expect(view(page, "Plots")).to_contain_text("spectrum")
        modules = view(page, "Modules")
        modules.get_by_role("cell", name="filter").first.click()
        expect(modules).to_contain_text("rejected")
        modules.get_by_label("level", exact=True).fill("800")
        button(page, "Send to filter").click()
        expect(modules.locator(".answer")).to_have_text("The level is 800.")
        editor = view(page, "Topology")
        editor.get_by_role("cell", name="filter").first.click()
        expect(editor).to_contain_text("The least amplitude that is kept.")
        page.context.close()
