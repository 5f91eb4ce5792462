"""Systems on several hosts that lose one, or a link, a process or their controller."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

import daqling
from harness import alarms_of, emulator, frozen, wait_until
from rehearsed_hosts import agent_of, last_report, links_of, on, reading, spread, two_disks
from staying import counter, staying


def test_a_monitors_host_may_fall_silent_in_a_pause_and_the_run_is_clean(daq):
    monitor = on("b", reading("checker", {"from": "gen", "sampling": True}), on_failure="continue")
    modules = {"gen": on("a", emulator(rate="1kHz")), "monitor": monitor}
    with staying(daq, spread(daq, modules), "--patience", "3s") as system:
        system.start()
        with frozen(links_of(daq, "b")), frozen(agent_of(daq, "b")):
            system.pause()
            system.resume()
            wait_until(lambda: system.status()["hosts"]["b"]["state"] == "lost")
            report = system.stop()
    assert report["status"] == "clean"
    assert any('host "b" was lost' in line for line in report["remarks"])


def test_a_host_that_is_told_to_quit_lists_its_files_as_it_leaves_them(daq):
    with staying(daq, spread(daq, two_disks(on_failure="continue"))) as system:
        system.start()
        wait_until(lambda: counter(system, "spare", "records_in") > 100)
        agent = agent_of(daq, "c")
        os.kill(agent, signal.SIGTERM)
        wait_until(lambda: agent not in daq.processes())
        report = system.stop()
    size = (daq.folder / "runs/run000001/spare.0000.daq").stat().st_size
    assert {"path": "spare.0000.daq", "host": "c", "bytes": size} in report["files"]


def test_a_host_that_is_told_to_quit_is_named_once_however_soon_the_run_is_over(daq):
    with staying(daq, spread(daq, two_disks())) as system:
        system.start()
        os.kill(agent_of(daq, "c"), signal.SIGTERM)
        assert last_report(daq, system)["problems"].count('host "c" was lost, as its agent got SIGTERM') == 1


@pytest.mark.parametrize(("on_failure", "status"), [("stop", "failed"), ("continue", "lossy"), ("restart", "failed")])
def test_a_lost_host_is_named_and_the_next_run_has_it_again(daq, on_failure, status):
    with staying(daq, spread(daq, two_disks(on_failure=on_failure))) as system:
        system.start()
        wait_until(lambda: counter(system, "spare", "records_in") > 100)
        os.kill(agent_of(daq, "c"), signal.SIGKILL)
        wait_until(lambda: system.status()["hosts"]["c"]["state"] == "lost")
        if on_failure == "continue":
            before = counter(system, "disk", "records_in")
            wait_until(lambda: counter(system, "disk", "records_in") > before + 1000)
            system.stop()
        report = last_report(daq, system)
        assert report["status"] == status
        assert sum('host "c" was lost, as its agent was killed' in line for line in report["problems"]) == 1
        assert ("c", "absent host") in [(alarm["module"], alarm["name"]) for alarm in alarms_of(report)]
        written = report["modules"]["gen"]["counters"]["records_out"]
        kept = daqling.open(daq.folder / "runs/run000001/disk.0000.daq")
        assert [record.sequence for record in kept.records()] == list(range(written))
        system.start()
        assert system.stop()["status"] == "clean"
    wait_until(lambda: not daq.processes())  # The lost host's leave by themselves.


def test_a_dead_agents_frozen_undertaker_ends_with_the_system(daq):
    with staying(daq, spread(daq, two_disks())) as system:
        agent = agent_of(daq, "c")
        shells = [pid for pid, words in daq.processes().items() if "daq-undertaker" in words]
        (undertaker,) = (pid for pid in shells if f"PPid:\t{agent}\n" in Path(f"/proc/{pid}/status").read_text())
        with frozen(undertaker):
            os.kill(agent, signal.SIGKILL)
            system.down()
            wait_until(lambda: not daq.processes())


def test_the_loss_of_a_producers_host_breaks_its_stream_off(daq):
    with staying(daq, spread(daq, two_disks()), "--patience", "3s") as system:
        system.start()
        wait_until(lambda: counter(system, "disk", "records_in") > 100)
        with frozen(agent_of(daq, "a")):
            report = last_report(daq, system)
    assert report["problems"][0] == 'host "a" was lost, as nothing was heard from it for 3 s'
    assert not any("balance" in line or "did not stop" in line for line in report["problems"])
    sequences = [record.sequence for record in daqling.open(daq.folder / "runs/run000001/disk.0000.daq").records()]
    assert sequences == list(range(report["modules"]["disk"]["counters"]["records_in"]))


def test_a_link_that_stays_down_fails_the_run_and_names_the_host(daq):
    with staying(daq, spread(daq, two_disks()), "--patience", "3s") as system:
        system.start()
        with frozen(links_of(daq, "c")):
            report = last_report(daq, system)
    assert report["status"] == "failed"
    assert any(line.startswith('gen-to-c: gave up its link with host "c"') for line in report["problems"])
    assert ("gen-to-c", "link down") in [(alarm["module"], alarm["name"]) for alarm in alarms_of(report)]


@pytest.mark.parametrize("victim", ["gen", "spare"])
def test_a_process_on_another_host_is_restarted(daq, victim):
    modules = two_disks()
    modules[victim]["on_failure"] = "restart"
    with staying(daq, spread(daq, modules)) as system:
        system.start()
        wait_until(lambda: counter(system, "spare", "records_in") > 100)
        os.kill(system.status()["modules"][victim]["pid"], signal.SIGKILL)
        wait_until(lambda: system.status()["modules"][victim]["restarts"] == 1)
        before = counter(system, "spare", "records_in")
        wait_until(lambda: counter(system, "spare", "records_in") > before + 200)
        report = system.stop()
    assert report["status"] == "lossy"
    assert re.search(
        rf'restarted once, because process "{victim}" \(pid \d+\) on host "[ac]" died', report["problems"][0]
    )


@pytest.mark.parametrize(
    ("of_b", "of_gen", "message"),
    [
        ({"address": "192.0.2.77"}, {}, 'host "b": cannot listen at 192.0.2.77: no interface'),
        ({"output": "/proc/runs"}, {}, 'host "b": cannot keep runs in /proc/runs'),
        ({}, {"ring": "8TiB"}, 'host "b": gen-on-b: ring needs 8 TiB'),
    ],
)
def test_a_host_that_cannot_do_its_part_is_named(daq, of_b, of_gen, message):
    modules = two_disks()
    modules["gen"] |= of_gen
    assert message in " ".join(daq("run", spread(daq, modules, b=of_b), status=1).stderr.split())


def test_hosts_that_lose_their_controller_close_their_files_and_leave(daq):
    with staying(daq, spread(daq, two_disks())) as system:
        system.start()
        wait_until(lambda: counter(system, "spare", "records_in") > 100)
        workspace = system.address.workspace
        os.kill(system.status()["pid"], signal.SIGKILL)
        wait_until(lambda: not daq.processes())
    folder = daq.folder / "runs/run000001"
    own = json.loads((folder / "report.c.json").read_text())
    assert (own["status"], own["problems"][0]) == ("failed", 'host "c" lost its controller during the run')
    records = list(daqling.open(folder / "spare.0000.daq").records())
    assert len(records) == own["modules"]["spare"]["counters"]["records_in"] > 100
    assert not workspace.exists()
    report = daqling.open(folder).report
    assert (report["status"], report["ended_because"]) == ("failed", "its controller died")
    assert {host["state"] for host in report["hosts"].values()} == {"lost"}
    assert report["modules"]["spare"]["counters"]["records_in"] <= len(records)
    daq("verify", folder)
