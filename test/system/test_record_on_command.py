"""The raw stream on command, beside triggered data taking."""

import os
import re
import signal
import struct

import pytest

import daqling
from harness import emulator, recording, wait_until
from wire import Sender


def counters(system, module):
    return system.status()["modules"][module]["counters"]


def test_two_commands_give_two_files_while_events_go_on(daq):
    modules = {
        "gen": emulator(sources=2, rate="2kHz", size=64),
        "trigger": {"type": "periodic_trigger", "inputs": ["gen"], "settings": {"period": "10ms", "after": "1ms"}},
        "buffer": {"type": "latency_buffer", "inputs": ["gen", "trigger"]},
        "builder": {"type": "event_builder", "inputs": ["buffer", "trigger"], "settings": {"match": "decision"}},
        "disk": {"type": "recorder", "inputs": ["builder"]},
        "raw": {"type": "recorder", "inputs": ["gen"], "settings": {"mode": "on_command", "history": "100ms"}},
    }
    windows = []
    with daq.system(modules) as system:
        for done in (1, 2):
            passed = counters(system, "raw")["not_recorded"]
            wait_until(lambda passed=passed: counters(system, "raw")["not_recorded"] > passed + 100)
            answer = system.send("raw", "record", duration="200ms")
            wait_until(lambda done=done: counters(system, "raw")["recordings"] == done)
            windows.append(re.search(r"Records 0.3 s, from tick (\d+) to (\d+)", answer))
        with pytest.raises(daqling.Error, match="duration"):
            system.send("raw", "record")
    run = daq.last_run()
    assert run.report["status"] == "clean"
    raw = run.report["modules"]["raw"]["counters"]
    assert raw["recorded"] + raw["not_recorded"] == run.report["modules"]["gen"]["counters"]["records_out"]
    for part, window in enumerate(windows):
        file = daqling.open(run.path / f"raw.{part:04}.daq")
        assert file.files[0].description["continues"] is False
        for source in (0, 1):
            records = [record for record in file.records() if record.source == source]
            assert len(records) in (600, 601)
            assert [record.sequence - records[0].sequence for record in records] == list(range(len(records)))
            if window:  # On a very busy machine, the answer comes only in the log.
                assert records[0].timestamp <= int(window[1]) + 500_000
                assert records[-1].timestamp < int(window[2])
    assert [event.number for event in run.events()] == list(
        range(run.report["modules"]["builder"]["counters"]["events"])
    )


def test_neither_the_history_nor_a_slow_recording_makes_a_live_reader_drop(daq):
    sender = Sender()
    layout = {"sequence": {"offset": 0, "bytes": 4}, "size": 8000}
    settings = {"address": sender.address, "port": sender.port, "format": layout}
    reader = {"type": "udp_reader", "settings": settings, "ring": "8MiB"}

    def send(numbers):
        for first in numbers[::50]:
            wait_until(lambda: system.status()["modules"]["gen"]["ring"]["used"] < 7.5 * 2**20)
            sender.send(struct.pack("<I", number).ljust(8000) for number in range(first, first + 50))
            wait_until(lambda first=first: counters(system, "disk")["records_in"] == first + 50)

    with daq.system(recording(reader, mode="on_command", history="1000s", max_rate="100 kB/s")) as system:
        send(range(1500))
        assert 'Set "ring" of "gen"' in system.status()["alarms"][0]["text"]
        system.send("disk", "record", duration="1000s")
        send(range(1500, 3000))
        assert counters(system, "gen")["dropped"] == 0
        assert counters(system, "disk")["overrun"] > 0
        os.kill(system.status()["modules"]["disk"]["pid"], signal.SIGKILL)  # Its backlog would take a minute.
