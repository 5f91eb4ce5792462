"""The status says how the run stands, and which module the others wait for."""

import struct
import time

import daqling
from daqling import _core
from daqling.local_system import LocalSystem
from harness import DEADLINE, chain, emulator, frozen, recording, wait_until
from wire import Sender


def watch(system, condition):
    """Looks after the run until its status fulfils `condition`, and returns that."""
    seen = []

    def look():
        assert not system.controller.wait(0.02)
        seen[:] = [system.status()]
        return condition(seen[0])

    wait_until(look)
    return seen[0]


def active(status):
    return {(alarm["module"], alarm["name"]) for alarm in status["alarms"] if alarm["active"]}


def test_11_a_frozen_recorder_is_named_while_all_rings_are_full_and_the_stop_keeps_its_deadline(daq):
    modules = {
        "gen": {**emulator(sources=2), "ring": "256KiB"},
        "builder": {"type": "event_builder", "inputs": ["gen"], "ring": "256KiB"},
        "disk": {"type": "recorder", "inputs": ["builder"]},
    }
    process = daq.start(modules, "--patience", "2s")
    system = daqling.connect(process.pid, DEADLINE)
    with frozen(daq.pid_of("disk")):

        def is_choked(status):
            full = {("gen", "ring nearly full"), ("builder", "ring nearly full")}
            return all(link["fill"] > 0.9 for link in status["links"]) and full <= active(status)

        wait_until(lambda: is_choked(status := system.status()) and status["bottleneck"] == "disk")
        assert "bottleneck: disk" in daq("status", "--name", process.pid).stdout
        process.terminate()
        assert process.wait(DEADLINE) == 1
    report = daq.last_run(skip_damage=True).report
    assert report["problems"][0] == "disk: did not stop, and made no progress for 2 s"
    assert all(link["written"] == link["read"] + link["skipped"] for link in report["links"])
    assert any(problem.startswith("disk: never read") for problem in report["problems"])


def test_a_slow_module_is_found_at_the_end_of_a_chain_of_waits(daq):
    modules = chain({**emulator(format="wibeth", rate="max", tracks=2000), "ring": 1})
    modules["sieve"] = {"type": "event_sieve", "inputs": ["builder"], "settings": {"sleep": "20ms"}}
    for name in ("tpg", "trigger", "buffer", "builder"):
        modules[name]["ring"] = 1
    del modules["disk"]
    with daq.system(modules) as system:
        status = watch(system, lambda status: status["bottleneck"] == "sieve")
        assert (status["verdict"], status["problems"]) == ("clean", [])


def test_behind_a_live_reader_only_a_module_that_is_too_slow_counts(daq):
    sender = Sender()
    layout = {"sequence": {"offset": 0, "bytes": 4}, "size": 8000}
    reader = {"type": "udp_reader", "settings": {"address": sender.address, "port": sender.port, "format": layout}}
    modules = recording({**reader, "ring": "1MiB"}, mode="on_command", history="1000s")
    modules["slow"] = {"type": "recorder", "inputs": ["gen"], "settings": {"max_rate": "1 MB/s"}, "enabled": False}
    sent = 0

    def send(count, *, leave_out=0):
        nonlocal sent
        sent += leave_out + count
        sender.send(struct.pack("<I", number).ljust(8000) for number in range(sent - count, sent))
        return True

    path = daq.folder / daq.topology(modules)
    with LocalSystem(_core.Plan(path, []), daq.folder / "runs") as system:
        status = system.status()
        assert (status["verdict"], status["problems"], status["bottleneck"]) == (None, [], None)
        system.controller.start()
        while watch(system, lambda status: status["links"][0]["read"] == sent)["links"][0]["fill"] < 0.7:
            send(10)
        # On a machine that stalls, the recorder may be to blame for a moment. For a ring that it keeps full, it is not.
        calm_since = time.monotonic()

        def stays_calm(status):
            nonlocal calm_since
            if status["bottleneck"] or ("gen", "ring nearly full") in active(status):
                calm_since = time.monotonic()
            return send(1) and time.monotonic() > calm_since + 1.5

        assert watch(system, stays_calm)["links"][0]["fill"] > 0.7
        system.controller.stop()

        system.controller.reconfigure(_core.Plan(path, ["slow.enabled=true"]))
        system.controller.start()
        send(5)
        send(5, leave_out=2)
        expected = {("gen", "loss"), ("gen", "ring nearly full")}

        def is_choked(status):
            drops = any(line.endswith("dropped because the ring was full") for line in status["problems"])
            return send(20) and drops and status["bottleneck"] == "slow" and expected <= active(status)

        status = watch(system, is_choked)
        assert status["verdict"] == "lossy"
        assert status["modules"]["gen"]["sources"]["0"]["lost"] >= 2
        system.controller.stop()
        status, report = system.status(), system.report()
    assert (status["verdict"], status["problems"], status["bottleneck"]) == ("lossy", report["problems"], None)
    assert status["modules"]["gen"]["sources"] == report["modules"]["gen"]["sources"]
    assert [{key: link[key] for key in report["links"][0]} for link in status["links"]] == report["links"]
